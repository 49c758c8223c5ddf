"""A user's own network, loss and optimizer, from the examples and from this file."""

import csv
import re
import shutil
from pathlib import Path

import pytest
import soundfile
import torch
from safetensors.torch import load_file, save_file

from cochsep import CochsepError, Separator
from cochsep.store.atomic import write_json
from cochsep.store.digests import code_digest
from cochsep.store.model_folder import bundled
from cochsep.store.own_code import custom_code
from cochsep.sweeps.finding import find_jobs
from cochsep.sweeps.ranking import rank
from cochsep.tasks.speech.model import CustomSpeech
from cochsep.tasks.speech.settings import SpeechSettings
from cochsep.tasks.stops.settings import StopsSettings
from tests.cli.sweeps import read_json
from tests.signals import RATE, noise, talker

HERE, ROOT = __name__, Path(__file__).parents[2]
TASNET = ["+custom.width=8", "+custom.layers=1", "+custom.stacks=1"]


class Filters(torch.nn.Module):
    """One filter for each source, after taking off the mean, which padding would change."""

    def __init__(self, sources, weights=None):
        super().__init__()
        self.filters = torch.nn.Conv1d(1, sources, 9, padding=4, bias=False)
        if weights:
            self.load_state_dict(load_file(weights))

    def forward(self, waveform):
        return self.filters((waveform - waveform.mean(1, keepdim=True))[:, None])


class Halves(torch.nn.Module):
    """Gives the low and the high frequencies, in an order that changes with every recording."""

    calls = 0

    def forward(self, waveform):
        low = torch.nn.functional.avg_pool1d(waveform[:, None], 9, 1, 4)[:, 0]
        pairs = torch.stack([low, waveform - low], 1)
        self.calls += len(pairs)
        return torch.stack([one.roll(self.calls + n, 0) for n, one in enumerate(pairs)])


class Spectral(torch.nn.Module):
    """Gives back its input, by way of its level and a window, as many networks go."""

    def forward(self, waveform):
        level, window = waveform.std(1, keepdim=True), torch.hann_window(512)
        spectrum = torch.stft(waveform / level, 512, window=window, return_complex=True)
        again = torch.istft(spectrum, 512, window=window, length=waveform.shape[1])
        return (level * again)[:, None]


class Lazy(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.LazyConv1d(1, 1))


def wrong_loss(estimates, targets):
    """Asks for the speech's first difference, which is far from the speech."""
    return {"wrong": (estimates[..., 1:] - targets.diff()).square().mean() * 1e3}


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


@pytest.fixture
def denoising(corpus, tmp_path):
    (tmp_path / "noise").mkdir()
    for seed in range(3):
        soundfile.write(tmp_path / f"noise/{seed}.wav", 0.1 * noise(RATE, seed=seed).numpy(), RATE)
    return [
        "train",
        "task=speech",
        f"corpus={corpus}",
        "noise=noise",
        "mixing.count=1",
        "mixing.snr_db=0",
    ]


def ranked(cochsep, sweep):
    assert cochsep("report", f"input={sweep}").status == 0
    rows = list(csv.DictReader(Path(sweep, "report.csv").read_text().splitlines()))
    assert len({row["set"] for row in rows}) == 1
    return [row for row in rows if row["rank"]]  # The last is the baseline.


def test_the_manuals_sweep_ranks_a_network_and_a_loss_beside_ours(cochsep, denoising):
    pytest.importorskip("torchaudio")
    manual = (ROOT / "docs/training.md").read_text("utf-8").replace("\\\n", "")
    keys = re.search("^cochsep train (-m task=speech .*)", manual, re.MULTILINE)[1].split()
    keys += [*denoising[1:], *TASNET[1:], "network.steps=1", "network.batch_size=1"]
    outcome = cochsep("train", *keys, "+optimizer._target_=torch.optim.AdamW")
    assert outcome.status == 0, outcome.err
    rows = ranked(cochsep, "runs/mine")
    # One step from random weights cannot match the bundled denoiser.
    assert [row["custom._target_"] for row in rows] == ["none"] * 2 + ["my_models.ConvTasNet"] * 2
    assert [*rows[0]][2:5] == ["custom._target_", "loss._target_", "dev_si_snr_db"]
    for row in rows:
        (table,) = Path("runs/mine", row["job"]).glob("training/*.csv")
        assert ("own_loss" in table.read_text()) == (row["loss._target_"] != "none")


def test_the_loss_decides_what_is_learned(cochsep, denoising):
    keys = [f"+custom._target_={HERE}.Filters", "network.steps=20", "network.batch_size=1"]
    keys += ["network.learning_rate=0.1", f"+loss._target_=null,{HERE}.wrong_loss"]
    outcome = cochsep(*denoising, "-m", *keys, "output=sweep")
    assert outcome.status == 0, outcome.err
    best, other = ranked(cochsep, "sweep")
    assert best["loss._target_"] == "none"
    card = read_json("sweep", best["job"], "model.json")
    kept = card["kept"]["network"]
    assert kept["score"] == pytest.approx(card["scores"]["si_snr_db"])
    assert kept["score"] > read_json("sweep", other["job"], "model.json")["scores"]["si_snr_db"] + 1


def test_without_steps_a_trained_network_is_wrapped_exactly_and_only_on_trust(
    cochsep, denoising, monkeypatch
):
    trained = Filters(1)
    save_file(trained.state_dict(), "weights.safetensors")
    keys = [f"+custom._target_={HERE}.Filters", "+custom.weights=weights.safetensors"]
    keys = [*denoising, *keys, "network.steps=0", "output=m"]
    assert cochsep(*keys).status == 0
    assert list(read_json("m/model.json")["data"]) == ["development"]
    with pytest.raises(CochsepError, match=f"COCHSEP_TRUST={HERE}.Filters"):
        Separator.load(model="m")
    assert "COCHSEP_TRUST" in cochsep(*denoising, "start=m", "output=n").err

    monkeypatch.setenv("COCHSEP_TRUST", f"{HERE}.Filters")
    batch, lengths = torch.stack([talker(0, 0.5), talker(1, 0.5)]) + 0.1, torch.tensor([8000, 5000])
    found = Separator.load(model="m", device="cpu")(batch, RATE, lengths=lengths).sources["speech"]
    for row, length in enumerate(lengths):
        torch.testing.assert_close(found[row, :length], trained(batch[None, row, :length])[0, 0])
    save_file(Filters(1).state_dict(), "weights.safetensors")
    assert "already holds" in cochsep(*keys).err
    name = f"{HERE}.Filters"
    assert read_json("m/run.json")["own_code"] == {name: code_digest(name)[:16]}


def test_a_short_recording_or_a_silent_channel_does_not_stop_a_network():
    model = CustomSpeech(SpeechSettings(custom={"_target_": f"{HERE}.Spectral"}))
    batch = noise(3, 2, 5000).float()
    batch[0, :, 100:] = batch[1, 0] = batch[2] = 0
    found = model(batch, torch.tensor([100, 5000, 5000]), None)
    torch.testing.assert_close(found.sources["speech"], batch)


def test_no_spelling_of_a_target_in_a_start_escapes_trust(cochsep):
    settings = {"task": "unvoiced", "recipe": "paper"}
    settings["features"] = {"custom": {"mine[_target_]": "absent.feature"}}
    Path("m").mkdir()
    write_json(Path("m/model.json"), {"settings": settings})
    outcome = cochsep("train", "recipe=paper", "start=m", "--cfg", "job")
    assert "COCHSEP_TRUST=absent.feature" in outcome.err


def test_a_target_that_a_task_never_runs_is_not_imported_without_trust():
    with pytest.raises(CochsepError, match=r"COCHSEP_TRUST=absent\.Net"):
        custom_code(StopsSettings(custom={"_target_": "absent.Net"}))


def test_two_talkers_keep_their_tracks_from_chunk_to_chunk(cochsep, corpus, monkeypatch):
    keys = ["task=talkers", f"corpus={corpus}", f"+custom._target_={HERE}.Halves", "mixing.count=1"]
    assert "no weights to train" in cochsep("train", *keys, "output=m").err
    outcome = cochsep("train", *keys, "network.steps=0", "output=m")
    assert outcome.status == 0, outcome.err
    # The front end that ours stands on is no difference between the two.
    shutil.copytree(bundled("talkers"), "m/ours", ignore=shutil.ignore_patterns("*.safetensors"))
    assert not [key for key in rank(find_jobs(Path("m"))).keys if key.startswith("unvoiced")]
    monkeypatch.setenv("COCHSEP_TRUST", f"{HERE}.Halves")
    soundfile.write("long.wav", talker(3, 9.0).numpy(), RATE, "FLOAT")
    assert cochsep("separate", "model=m", "input=long.wav", "chunk_s=2", "output=out").status == 0
    tracks = [
        torch.from_numpy(soundfile.read(f"out/long/talker{n}.wav")[0]).float() for n in (1, 2)
    ]
    expected = Halves()(talker(3, 9.0)[None].float())[0]
    assert (
        min((torch.stack(tracks) - one).abs().max() for one in (expected, expected.flip(0))) < 1e-4
    )


def test_conv_tasnet_learns_two_talkers(cochsep, corpus):
    pytest.importorskip("torchaudio")
    keys = ["task=talkers", f"corpus={corpus}", "+custom._target_=my_models.ConvTasNet", *TASNET]
    keys += ["network.steps=15", "network.learning_rate=0.05", "network.batch_size=1"]
    outcome = cochsep("train", *keys, "mixing.count=1", "output=m")
    assert outcome.status == 0, outcome.err
    assert read_json("m/model.json")["kept"]["network"]["gain"] > 1
    further = cochsep("train", *keys, "mixing.count=1", "network.steps=0", "start=m", "output=n")
    assert ["too high" in one.err for one in (outcome, further)] == [False, True]


def test_a_perceptron_is_ranked_beside_the_svms(cochsep, corpus, monkeypatch):
    keys = ["recipe=paper", "pitch=correlogram", "features=pitch", "bank.channels=3", "svm.folds=2"]
    keys += ["mixing.count=6", "development_share=0.3", "svm.vectors=8", "network.steps=20"]
    keys += ["network.learning_rate=0.05", "+custom._target_=null,my_models.Perceptron"]
    outcome = cochsep("train", "-m", f"corpus={corpus}", *keys, "output=sweep")
    assert outcome.status == 0, outcome.err
    (job,) = (row["job"] for row in ranked(cochsep, "sweep") if row["custom._target_"] != "none")
    card = read_json("sweep", job, "model.json")
    assert card["kept"]["classifier"]["score"] == pytest.approx(card["scores"]["hit_fa"])
    rows = list(
        csv.DictReader(Path("sweep", job, "training/classifier.csv").read_text().splitlines())
    )
    assert float(rows[-1]["development_loss"]) < float(rows[0]["development_loss"])
    monkeypatch.setenv("COCHSEP_TRUST", "my_models.Perceptron")
    assert cochsep("demo", f"model=sweep/{job}", "output=demo").status == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("+custom.width=3", "custom._target_ must be a dotted name"),
        ("+custom._target_=absent.Net", "custom (absent.Net): cannot be imported"),
        (f"+custom._target_={HERE}.Filters +custom.depth=3", "argument 'depth'"),
        ("+custom._target_=torch.nn.Identity network.steps=0", "(batch, sources, samples)"),
        (f"+custom._target_={HERE}.Lazy", "has lazy layers"),
        (f"+custom._target_={HERE}.Filters least_gain=0.5", "no effect with a custom network"),
        ("+optimizer._target_=torch.optim.SGD +optimizer.lr=1", "network.learning_rate sets it"),
    ],
)
def test_a_mistake_is_named(cochsep, denoising, keys, message):
    assert message in cochsep(*denoising, *keys.split(), "output=m").err
