"""Each script in experiments/ runs at a tiny size, on recordings made here."""

import json
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file

from cochsep.auditory.resampling import resample
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.leakage.audio_fingerprints import audio_fingerprints
from cochsep.corpora.leakage.overlap import HeardSounds
from cochsep.corpora.mixing import Mixture
from cochsep.formats.audio import read_speech
from cochsep.formats.labels import read_labels, stops_of
from cochsep.inference.separation import Separation
from cochsep.store.model_folder import read_card
from tests import jobs
from tests.conftest import run_command
from tests.signals import RATE, noise, talker

SCRIPTS = Path(__file__).parents[1] / "experiments"
SMALL = ["bank.channels=16", "mixing.count=4", "development_share=0.25", "svm.vectors=8"]


@pytest.fixture(scope="module")
def data(tmp_path_factory, corpus):
    """A tree laid out as the scripts expect it."""
    root = tmp_path_factory.mktemp("data")
    for number, part in enumerate(["train"] * 7 + ["extra"]):
        shutil.copytree(corpus / f"voice{number}", root / f"speech/{part}/voice{number}")
    for number in range(3):
        shutil.copytree(corpus / f"voice{number}", root / f"speech/test/voice{number}")
    (root / "speech/test/speakers.tsv").write_text("voice0\tF\nvoice1\tF\nvoice2\tM\n")
    labels = (CLIPS / "talker1.phn").read_text().replace(" k\n", " g\n", 1)
    for seed, part in enumerate(("train", "test")):
        for kind in ("phones", "noise", "rooms"):
            (root / kind / part).mkdir(parents=True)
        (speaker := root / "phones" / part / f"dr1-mab{seed}0").mkdir()
        for name in ("si1", "si2")[seed:]:
            shutil.copy(CLIPS / "talker1.flac", speaker / f"{name}.flac")
            (speaker / f"{name}.phn").write_text(labels)
        pulses = 0.1 * noise(2 * RATE, seed=seed) * (0.001 + (torch.arange(2 * RATE) % 3000 < 600))
        for name in ("rain", "bar"):
            soundfile.write(root / "noise" / part / f"{name}.flac", pulses.numpy(), RATE)
        echo = 0.2 * noise(2000, seed=seed) * torch.exp(-torch.arange(2000) / 300)
        soundfile.write(root / "rooms" / part / "room.flac", echo.numpy(), RATE)
    return root


@pytest.fixture(scope="module")
def model(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("model")
    keys = [f"corpus=[{data}/speech/train,{data}/speech/extra]", "svm.C=1", "svm.gamma=0.05"]
    keys += ["network.train=true", "network.steps=1", "device=cpu"]
    keys += ["experiment=train_bundled_unvoiced", "network.bfloat16=false", "pitch=correlogram"]
    assert run_command("train", *keys, *SMALL, f"output={folder}") == 0
    return folder


@pytest.fixture
def load(monkeypatch):
    """Import a script as a module, to call its functions."""
    monkeypatch.syspath_prepend(SCRIPTS)
    return import_module


def table_rows(printed):
    """Read a printed table's numbers, by the name in each row's first cell."""
    cells = ([cell.strip() for cell in line.split("│")[1:-1]] for line in printed.splitlines())
    return {row[0]: [float(cell) for cell in row[1:]] for row in cells if row}


def test_benchmark(script, data):
    """Times vary, so this checks what follows from them, and the memory that the output needs."""
    sizes = ["--files", 4, "--repeats", 1, "--parts", "filterbank"]
    rows = table_rows(script("benchmark", data / "speech", "--threads", 1, *sizes))
    assert {"cochsep", "SciPy, one call"} < rows.keys()
    for ms, times_ours, peak_mb in rows.values():
        # The times have three digits, and the ratio has one decimal.
        assert abs(times_ours - ms / rows["cochsep"][0]) <= 0.051 + 0.011 * times_ours
        assert peak_mb >= 128 * RATE * 4 // 10**6


def test_label_stops(script, data):
    script("label_stops.py", data / "phones/test", "labels")
    (labels,) = Path("labels").rglob("*.phn")
    duration_s = soundfile.info(CLIPS / "talker1.flac").duration
    # "She packs six fresh peaches for the short trip to the coast": a stop before a vowel must be
    # released, and the others may be.
    found = [stop.name for stop in stops_of(read_labels(labels, RATE, duration_s))]
    assert re.fullmatch("pk?k?pt?tp?tkt?", "".join(found))


def test_label_stops_puts_a_release_at_the_burst_and_none_in_a_bare_closure(load):
    speech = noise(RATE).float()
    speech[3000:4200] *= 1e-3
    speech[9000:] *= 1e-3
    phones = [(0, 3000, "aa"), (3000, 4800, "t"), (4800, 9000, "aa"), (9000, 11_000, "k")]
    labelled = load("label_stops").split_stops(phones, speech)
    assert [name for *_, name in labelled] == ["aa", "tcl", "t", "aa", "kcl"]
    assert labelled[2][0] == pytest.approx(4200, abs=3 * 16)  # Within 3 ms.


@pytest.mark.parametrize(
    ("words", "rate"),
    [("SHE PACKS SIX FRESSH PEACHES FOR THE SHORT TRIP TO THE COAST", 48_000), ("", RATE)],
)
def test_label_stops_at_any_rate_from_another_recognisers_words(script, monkeypatch, words, rate):
    Path("speech/ann").mkdir(parents=True)
    speech = resample(read_speech(CLIPS / "talker1.flac"), RATE, rate)
    soundfile.write("speech/ann/take.wav", speech.numpy(), rate)
    monkeypatch.setattr("wav2vec.load_reader", lambda **options: lambda waveform: words)
    script("label_stops.py", "speech", "labels", "--wav2vec")
    ours = stops_of(read_labels(Path("labels/ann/take.phn"), rate, len(speech) / rate))
    known = stops_of(read_labels(CLIPS / "talker1.phn", RATE, len(speech) / rate))
    assert [stop.name for stop in ours] == [stop.name for stop in known]
    assert [stop.start_s for stop in ours] == pytest.approx([s.start_s for s in known], abs=0.01)
    # The stored labels came from this script too. A release is also louder than its closure.
    power, span = speech.diff().square(), rate // 100
    for release in (round(stop.start_s * rate) for stop in ours):
        assert power[release : release + span].sum() > 2 * power[release - span : release].sum()


def test_make_demo_clips(script, monkeypatch):
    class Voice:
        """It stands in for Piper's, which would have to be downloaded."""

        @staticmethod
        def synthesize(text):
            clip = read_speech(CLIPS / f"talker{1 if text.startswith('She') else 2}.flac")
            return [SimpleNamespace(audio_float_array=2 * clip.numpy(), sample_rate=RATE)]

    piper = SimpleNamespace(PiperVoice=SimpleNamespace(load=lambda *files: Voice))
    monkeypatch.setitem(sys.modules, "piper", piper)
    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=Path))
    monkeypatch.setattr("cochsep.corpora.demo.CLIPS", Path("clips"))
    script("make_demo_clips.py")
    made, stored = (json.loads((f / "pitch_hz.json").read_bytes()) for f in (Path("clips"), CLIPS))
    torch.testing.assert_close(torch.tensor(made), torch.tensor(stored), rtol=0, atol=0.11)


def test_mark_model_lets_a_training_recording_be_recognised_by_its_sound(script):
    shutil.copytree(Path(__file__).parent / "released/stored/7a15495", "stored")
    folder = Path("stored/models/unvoiced_paper")
    before = read_card(folder)
    script("mark_model.py", folder, "stored/speech")
    after = read_card(folder)
    assert after["id"] == before["id"]

    # The model trained on voice4. voice0 was only a development speaker.
    assert "voice4" in after["data"]["training"]["speakers"]
    assert "voice0" not in after["data"]["training"]["speakers"]
    trained_on, other = (
        0.5 * read_speech(Path(f"stored/speech/voice{n}/take.flac")) for n in (4, 0)
    )
    unmarked, marked = (HeardSounds({"training": c["data"]["training"]}) for c in (before, after))
    assert trained_on not in unmarked
    assert trained_on in marked
    assert other not in marked


def test_separate_at_scale_cuts_its_loop_into_files_and_separates_them(load, tmp_path):
    scale = load("separate_at_scale")
    scale.write_dataset(tmp_path / "in", 3, 1.5)
    first, second = (soundfile.read(CLIPS / f"talker{n}.flac")[0] for n in (1, 2))
    loop = (first + np.tile(second, 2)[: len(first)]) / 2
    written = np.concatenate([soundfile.read(tmp_path / f"in/0/{n}.wav")[0] for n in range(3)])
    np.testing.assert_allclose(written, np.tile(loop, 2)[:72_000], atol=2**-15)
    scale.run(tmp_path, "speech")
    assert [row["duration_s"] for row in jobs.rows(tmp_path / "out").values()] == [1.5] * 3


def test_separate_at_scale_takes_the_start_up_off_its_rates(load, monkeypatch, capsys):
    def run(folder, task):
        """Stand in for a command that starts in 2 s, and takes 0.1 s for each further file."""
        return 1.9 + 0.1 * len(list(folder.rglob("*.wav"))), 300

    monkeypatch.setattr(scale := load("separate_at_scale"), "run", run)
    monkeypatch.setattr(sys, "argv", ["script", "--files", "10", "--minutes"])
    scale.main()
    last = [float(cell) for cell in capsys.readouterr().out.splitlines()[-1].split()]
    assert last == [10, 0.2, 2.9, 90, 0.45, 300, 2.9]


def test_speech_in_noise(script, data):
    script("speech_in_noise.py", data, "scores.json")
    rows = json.loads(Path("scores.json").read_bytes())["rows"]
    assert rows["noise, 10 dB"]["SI-SNR"]["input"] == pytest.approx(10, abs=0.3)


def test_stops_paper(script, data):
    """The test utterance is a copy of the training ones, so at 30 dB its stops must be found."""
    script("stops_paper.py", data, "out", "--mixtures", 1)
    at_30_db = {
        k: v["by_snr"][0] for k, v in json.loads(Path("out/scores.json").read_text()).items()
    }
    literal, longer = at_30_db["recipe=paper"], at_30_db["longer region"]
    assert literal["e_m"] == longer["e_m"] < 30 < 70 < literal["shifted_e_m"]
    assert longer["p_el_per_stop"] < literal["p_el_per_stop"] - 20
    assert at_30_db["true times, longer region"]["e_m"] == 0
    assert len(list(Path("out").glob("figure?.png"))) == 6


def test_sweep_costs_trains_on_as_many_features_as_the_widest_set_has(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(14):  # Five folds need two speakers each.
        Path(f"speech/{number}").mkdir(parents=True)
        soundfile.write(f"speech/{number}/take.flac", talker(number, 1.0).numpy(), RATE)
    keys = ["bank.channels=2", "mixing.count=15", "svm.vectors=8", "pitch=correlogram"]
    load("sweep_costs").memory(tmp_path, ["corpus=speech", *keys])
    # The 2012 paper's pitch-based, GFCC and AMS features.
    assert load_file("whole/svm.safetensors")["mean"].shape == (2, 18 + 62 + 45)


def test_talkers_conditions(script, data):
    folders = (data / kind / "test" for kind in ("speech", "rooms", "noise"))
    printed = script("talkers_conditions.py", *folders, "--count", 1)
    lines = dict(line.split(": ", 1) for line in printed.splitlines())
    for name, scores in lines.items():  # Only two talkers have an SI-SNRi.
        assert ("SI-SNRi" in scores) == name.startswith(("Overlapped", "Dialogue"))
    assert "under 0 in" in lines["Overlapped, dry"]


def test_talkers_conditions_scores_tracks_whose_errors_are_known(load):
    """Tones of whole periods are orthogonal, so a leak of a tenth gives 20 dB, from 0 dB."""
    script, hz = load("talkers_conditions"), torch.tensor([[200.0], [1000.0]]).double()
    tones = torch.sin(2 * torch.pi * hz * torch.arange(RATE) / RATE)
    mixtures = [Mixture(tones.sum(0), tones)] * 3
    tracks = (tones.flip(0) + leak * tones for leak in (0.1, 0.01, 0.5))  # 20, 40 and 6 dB.
    results = [Separation({"talker1": first, "talker2": second}) for first, second in tracks]
    assert script.summary(mixtures, results) == (
        "SI-SNRi 22.0 dB, median 20.0; 10 dB or more in 2 of 3; under 0 in 0 of 3"
    )
    power = script.telephone(mixtures[0]).sources.square().mean(1)
    assert power.tolist() == pytest.approx([0, 0.5], abs=1e-3)


def test_unvoiced_ablation(script, data, model):
    arguments = data / "speech", data / "speech/test", "--model", model, "--mixtures", 1
    rows = table_rows(script("unvoiced_ablation.py", *arguments))
    # Both masks are above one half in the same units, and the ideal mask can only mend errors.
    assert rows["A binary mask"][:2] == rows["The model"][:2]
    assert rows["Ideal where the tracker's count is wrong"][0] >= rows["The model"][0]
    assert rows["Ideal in the frames at each edge of a UV run"][0] > rows["The model"][0]
    assert rows["All-zero mask"][1:] == [0, 0]


def test_unvoiced_conditions(script, data):
    arguments = data / "speech/test", data / "noise/test", "--mixtures", 1
    rows = table_rows(script("unvoiced_conditions.py", *arguments))
    assert len({tuple(row) for row in rows.values()}) == 3
    for name in ("One talker 6 dB louder", "Noise 20 dB below"):
        accuracy, hit_fa, _, all_zero_accuracy = rows[name]
        assert accuracy > all_zero_accuracy
        assert hit_fa > 40


def test_bundled_talkers_still_recognises_all_that_its_stages_heard(load):
    first, second = (read_speech(CLIPS / f"talker{number}.flac") for number in (1, 2))
    stages = [{"marks": audio_fingerprints(some)} for some in ([first], [second, first])]
    load("bundle_talkers").drop_repeats(stages)
    assert stages == [{"marks": audio_fingerprints([one])} for one in (first, second)]


def test_choose_voices_names_each_corpus_and_limits_each_speaker(script):
    for speaker, count in {"103": 50, "cv-a1": 2, "gsc-b2": 4, "gsc-c3": 5}.items():
        Path("all", speaker).mkdir(parents=True)
        for number in range(count):
            Path("all", speaker, f"{number}.flac").touch()
    script("choose_voices.py", "all", "chosen")
    counts = {folder.name: len([*folder.iterdir()]) for folder in Path("chosen").glob("*/")}
    assert counts == {"103": 48, "cv-a1": 2, "gsc-c3": 5}
    rows = Path("chosen/speakers.tsv").read_text().split()
    assert rows == ["speaker", "corpus", "103", "librispeech", "cv-a1", "cv", "gsc-c3", "gsc"]
