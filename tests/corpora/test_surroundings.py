import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
import soundfile
import torch

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.mixing import mix
from cochsep.corpora.rooms import read_rooms, reverberate
from cochsep.corpora.surroundings import Surroundings
from cochsep.formats.audio import read_speech
from tests.signals import RATE, noise, talker


def with_echo(wave):
    """What the fixture's room does, up to a gain."""
    return np.convolve(wave - wave.mean(), np.r_[1, np.zeros(799), 0.5])[: len(wave)]


def read_set(folder, *names):
    return [read_speech(next(Path(folder).glob(f"{name}/*.wav"))).numpy() for name in names]


def test_a_room_is_a_convolution_without_delay_and_a_silent_file_is_left_out(rooms, tmp_path):
    (tmp_path / "echo.wav").write_bytes((rooms / "echo.wav").read_bytes())
    soundfile.write(tmp_path / "empty.wav", np.zeros(99), RATE)
    corpus_check, wave = CorpusCheck(), talker(0, 0.2)
    (response,) = read_rooms(tmp_path, corpus_check).values()
    expected = with_echo(wave.numpy()) / 1.25**0.5
    np.testing.assert_allclose(reverberate(wave - wave.mean(), response), expected, atol=1e-6)
    assert [path.name for path in corpus_check.left_out] == ["empty.wav"]


@pytest.mark.parametrize("task", ["unvoiced", "talkers", "stops"])
def test_mix_puts_the_same_mixtures_in_a_room_and_in_noise(cochsep, corpus, labelled, rooms, task):
    keys = ["mix", f"task={task}", "mixing.count=1", "mixing.snr_db=3"]
    keys += labelled[1:] if task == "stops" else [f"corpus={corpus}"]
    more = [] if task == "stops" else [labelled[2], "mixing.noise_snr_db=7"]
    assert cochsep(*keys, "output=dry").status == 0
    assert cochsep(*keys, *more, f"rooms={rooms}", "output=wet").status == 0
    mixture, *sources = read_set("wet", "mix*", "s1", "s2")
    for dry, wet in zip(read_set("dry", "s1", "s2"), sources, strict=True):
        assert np.corrcoef(with_echo(dry), wet)[0, 1] > 0.9999
    assert 20 * np.log10(sources[0].std() / sources[1].std()) == pytest.approx(3, abs=0.01)
    share = (mixture - sum(sources)).std() / sum(sources).std()
    assert share == pytest.approx(0 if task == "stops" else 10 ** (-7 / 20), abs=1e-3)


def test_half_of_a_networks_examples_get_a_room_and_half_get_noise(rooms):
    around = Surroundings({"hiss": noise(RATE).float()}, read_rooms(rooms, CorpusCheck()))
    dry, rng = mix(talker(0, 0.1), talker(1, 0.1)), Random(0)
    varied = [around.vary(dry, rng) for _ in range(40)]
    echoing = [not torch.allclose(one.sources, dry.sources) for one in varied]
    noisy = [(one.waveform - one.sources.sum(0)).std() > 1e-4 for one in varied]
    assert 10 < sum(echoing) < 30
    assert 10 < sum(noisy) < 30


@pytest.mark.parametrize("task", ["unvoiced", "talkers"])
def test_a_model_remembers_the_noises_of_its_training(cochsep, corpus, labelled, rooms, task):
    keys = [f"task={task}", f"corpus={corpus}", labelled[2], f"rooms={rooms}"]
    small = ["network.train=true", "network.steps=1", "network.batch_size=2", "mixing.count=2"]
    if task == "unvoiced":
        small += ["bank.channels=16", "svm.C=1", "svm.gamma=0.01"]
    outcome = cochsep("train", *keys, *small, "output=m")
    assert outcome.status == 0, outcome.err
    heard = json.loads(Path("m/model.json").read_text())["data"]["surroundings"]
    assert heard["rooms"] == ["echo.wav"]
    assert "noises (pulses1.wav" in cochsep("evaluate", *keys, "model=m", "output=s").err


def test_a_premixed_set_takes_no_rooms(cochsep, rooms):
    outcome = cochsep("evaluate", "mixtures=set", f"rooms={rooms}", "output=o")
    assert "rooms= goes with corpus=" in outcome.err
