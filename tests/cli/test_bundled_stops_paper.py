"""The bundled model of the 2003 paper, which every entry takes as ``recipe=paper``."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cochsep import Separator
from tests.signals import RATE

PAPER = ["task=stops", "recipe=paper", "device=cpu", "output=out"]


@pytest.fixture(scope="module")
def separator():
    return Separator.load("stops", recipe="paper", device="cpu")


@pytest.fixture(autouse=True)
def without_praat(monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)


def test_it_is_the_papers_method_and_has_heard_only_librispeech(separator):
    assert separator.card["settings"]["method"] == "onsets"
    assert all(name.isdecimal() for name in separator.card["data"]["training"]["speakers"])


def test_separate_finds_what_the_separator_does(cochsep, separator, noisy_speech):
    wave = noisy_speech[: 3 * RATE // 2]
    soundfile.write("clip.wav", wave.numpy(), RATE, "FLOAT")
    assert cochsep("separate", "input=clip.wav", *PAPER).status == 0
    (written,) = Path("out").rglob("speech.wav")
    expected = separator(wave, RATE).sources["speech"]
    assert expected.std() > 0.1 * wave.std()  # Or silence would pass.
    np.testing.assert_allclose(soundfile.read(written)[0], expected, atol=1e-3)


def test_demo_runs_it(cochsep):
    assert cochsep("demo", *PAPER).status == 0
    assert len(np.load("out/analysis.npz")["center_hz_stops"]) == 150  # The default has 128.
    scores = json.loads(Path("out/scores.json").read_text())
    assert scores["e_m"] < scores["shifted_e_m"]


def test_evaluate_scores_it_and_it_finds_stops_in_light_noise(cochsep, separator, labelled):
    keys = [*labelled[1:], "mixing.count=1", "mixing.snr_db=30"]
    assert cochsep("evaluate", *PAPER, *keys).status == 0
    scores = json.loads(Path("out/scores.json").read_text())
    assert scores["model_id"] == separator.card["id"]
    assert scores["e_m"] < 70
