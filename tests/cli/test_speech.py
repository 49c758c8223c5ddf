"""``task=speech`` in every verb, on plain speech and on pairs of clean and noisy files."""

import shutil
from pathlib import Path

import pytest
import soundfile
import torch
from safetensors.torch import load_file

from cochsep import CochsepError, Separator
from cochsep.corpora.demo import CLIPS
from cochsep.formats.audio import read_speech
from cochsep.scoring.metrics import si_snr_db
from cochsep.store.model_folder import bundled
from tests.cli.sweeps import read_json
from tests.signals import RATE, noise, talker

SPEECH = ["task=speech", "device=cpu"]
LAYOUTS = {
    "voicebank": ("clean_testset_wav/p90{n}_001.wav", "noisy_testset_wav/p90{n}_001.wav"),
    "dns": ("clean/clean_fileid_{n}.wav", "noisy/clnsp1{n}_hiss_snr6_tl-21_fileid_{n}.wav"),
    "spelling": ("Clean/a/TAKE{n}.flac", "NOISY/a/take{n}.wav"),
    "wham": ("s1/take{n}.wav", "mix_single/take{n}.wav"),
}


@pytest.fixture(scope="module")
def denoiser():
    return Separator.load("speech", device="cpu")


@pytest.fixture(scope="module")
def voice():
    return read_speech(CLIPS / "talker1.flac")[: 3 * RATE // 2]


def put(path, waveform):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, waveform.numpy(), RATE)


def write_pairs(layout, folder="set", count=2):
    """Write pairs whose noise is 6 dB below the speech."""
    for n in range(count):
        clean, hiss = 0.3 * talker(n, 0.8), noise(int(0.8 * RATE), seed=n).float()
        hiss = hiss * 0.5 * clean.std() / hiss.std()
        for name, waveform in zip(LAYOUTS[layout], (clean, clean + hiss), strict=True):
            put(f"{folder}/{name.format(n=n)}", waveform)
        if layout == "wham":
            put(f"{folder}/noise/take{n}.wav", hiss)


def test_the_demo_cleans_its_mixture(cochsep):
    assert cochsep("demo", *SPEECH, "output=out").status == 0
    scores = read_json("out/scores.json")
    assert scores["mixture_si_snr_db"] == pytest.approx(5, abs=0.2)
    assert scores["si_snr_db"] > 12
    speech, rest, mixture = (
        read_speech(Path(f"out/{n}.wav")) for n in ("speech", "rest", "mixture")
    )
    torch.testing.assert_close(speech + rest, mixture, atol=1e-5, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("inside", [False, True])
def test_pairs_are_matched_as_public_sets_ship_them(cochsep, layout, inside):
    write_pairs(layout)
    noisy = "set/" + LAYOUTS[layout][1].partition("/")[0]
    keys = f"mixtures={noisy if inside else 'set'}", f"estimates={noisy}", "output=out"
    outcome = cochsep("evaluate", *SPEECH, *keys)
    assert outcome.status == 0, outcome.err
    scores = read_json("out/scores.json")
    assert scores["mixtures"] == 2
    # A pair of two different recordings would score far below 0 dB.
    assert scores["si_snr_db"] == scores["mixture_si_snr_db"] == pytest.approx(6.02, abs=0.2)


@pytest.mark.parametrize("paired", [False, True])
def test_without_labels_the_stops_task_is_scored_on_its_speech(cochsep, paired, monkeypatch):
    write_pairs("voicebank")
    monkeypatch.setattr("cochsep.pages.page.EXAMPLES_OF_EACH_KIND", int(paired))
    mixed = ["corpus=set/clean_testset_wav", "mixing.synthetic_noise=true", "mixing.snr_db=5"]
    data = [*(["mixtures=set"] if paired else mixed), "metrics=[estoi]"]
    assert "stops are not scored" in cochsep("evaluate", "task=stops", *data, "output=stops").err
    cochsep("evaluate", *SPEECH, *data, "output=speech")
    stops, speech = (read_json(f"{name}/scores.json") for name in ("stops", "speech"))
    assert stops["si_snr_db"] == pytest.approx(speech["si_snr_db"], abs=0.05)
    assert stops["estoi"] == pytest.approx(speech["estoi"], abs=0.005)
    assert "e_m" not in stops
    assert cochsep("report", "input=stops").status == 0


def test_several_sets_in_one_folder_are_refused_by_name(cochsep):
    write_pairs("voicebank")
    for kind in ("clean", "noisy"):
        shutil.copytree(f"set/{kind}_testset_wav", f"set/{kind}_trainset_wav")
    outcome = cochsep("evaluate", *SPEECH, "mixtures=set", "output=out")
    assert "noisy_testset_wav, noisy_trainset_wav" in outcome.err


def test_a_noisy_file_without_its_clean_one_is_named_and_left_out(cochsep):
    write_pairs("voicebank")
    Path("set/clean_testset_wav/p901_001.wav").unlink()
    outcome = cochsep("evaluate", *SPEECH, "mixtures=set", "output=out")
    assert "p901_001.wav" in outcome.err
    assert read_json("out/scores.json")["mixtures"] == 1


def test_two_talkers_are_not_taken_for_speech_in_noise(cochsep):
    for folder in ("s1", "s2", "mix_clean"):
        put(f"set/{folder}/a.wav", talker(0, 0.5))
    assert "task=talkers" in cochsep("evaluate", *SPEECH, "mixtures=set", "output=out").err


def test_a_mixed_set_scores_as_the_corpus_does(cochsep, corpus):
    keys = f"corpus={corpus}", "mixing.synthetic_noise=true", "mixing.count=2", "mixing.snr_db=10"
    assert cochsep("mix", "task=speech", *keys, "output=set").status == 0
    cochsep("evaluate", *SPEECH, *keys, "output=planned")
    cochsep("evaluate", *SPEECH, "mixtures=set", "output=stored")
    planned, stored = (read_json(f"{name}/scores.json") for name in ("planned", "stored"))
    assert stored["si_snr_db"] == pytest.approx(planned["si_snr_db"], abs=1e-3)


@pytest.mark.parametrize("paired", [False, True])
def test_training_needs_no_labels_and_remembers_what_it_heard(cochsep, corpus, paired):
    write_pairs("voicebank", count=3)
    data = ["mixtures=set"] if paired else [f"corpus={corpus}", "noise=set/noisy_testset_wav"]
    size = "network.steps=2", "network.batch_size=1", "mixing.count=1", "mixing.snr_db=5"
    outcome = cochsep("train", *SPEECH, *data, *size, "output=model")
    assert outcome.status == 0, outcome.err
    assert read_json("model/model.json")["scores"]["mixtures"] == 1
    (checkpoint,) = map(load_file, Path("model/checkpoints").glob("*.safetensors"))
    for name, start in load_file(bundled("speech") / "refiner.safetensors").items():
        if "norms" in name:  # They learn their gains, but keep their statistics.
            kept = torch.equal(checkpoint[f"network.{name}"].float(), start.float())
            assert kept == (not name.endswith(("weight", "bias"))), name
    outcome = cochsep("evaluate", "model=model", "device=cpu", *data, "output=out")
    assert "Training and test share" in outcome.err


@pytest.mark.parametrize("name", ["denoise", "Enhance", "noise_suppression"])
def test_a_task_that_sounds_like_denoising_is_pointed_to_it(name):
    with pytest.raises(CochsepError, match="use task=speech"):
        Separator.load(name)


@pytest.mark.parametrize("right", [0.25, -1.0])
def test_stereo_stays_stereo_with_one_set_of_gains(denoiser, voice, right):
    noisy = voice + 0.3 * voice.std() * noise(len(voice)).float()
    alone = denoiser(noisy, RATE).sources["speech"]
    both = denoiser(torch.stack([noisy, right * noisy]), RATE, channels=True).sources["speech"]
    torch.testing.assert_close(both, torch.stack([alone, right * alone]), atol=1e-4, rtol=0)


def test_speech_over_rumble_of_its_own_level_comes_through(denoiser, voice):
    spectrum = torch.fft.rfft(noise(len(voice)))
    low = torch.fft.irfft(spectrum * (torch.fft.rfftfreq(len(voice), 1 / RATE) < 35)).float()
    speech = denoiser(voice + low * voice.std() / low.std(), RATE).sources["speech"]
    assert si_snr_db(voice, speech) > 20
