"""The bundled unvoiced and talkers models of recipe=paper."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import soundfile

from cochsep import CochsepError, Separator
from cochsep.network.network import Network
from cochsep.store.model_folder import CARD, bundled, read_card, read_model
from tests.signals import RATE

SOURCES = {"unvoiced": ["unvoiced"], "talkers": ["talker1", "talker2"]}
each_task = pytest.mark.parametrize("task", SOURCES)


def read_json(*parts):
    return json.loads(Path(*parts).read_text())


@each_task
def test_separate_gives_what_the_separator_gives_without_praat(cochsep, monkeypatch, speech, task):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    wave = speech[0:8000]  # Both talk here.
    soundfile.write("a.wav", wave.numpy(), RATE, "FLOAT")
    keys = [f"task={task}", "recipe=paper", "input=a.wav", "output=out", "device=cpu"]
    assert cochsep("separate", *keys).status == 0
    separator = Separator.load(task, recipe="paper", device="cpu")
    assert "network" not in separator.model.parts()
    result = separator(wave, RATE)
    for name in SOURCES[task]:
        written, _ = soundfile.read(f"out/a/{name}.wav")
        assert abs(written).max() > 1e-3
        assert written == pytest.approx(result.sources[name].numpy(), abs=1e-4)


@each_task
def test_the_demo_beats_doing_nothing_without_praat(cochsep, monkeypatch, task):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    outcome = cochsep("demo", f"task={task}", "recipe=paper", "output=out", "device=cpu")
    assert outcome.status == 0, outcome.err
    # Silence scores 0 dB on the first measure, and the mixture on the second.
    score = {"unvoiced": "output_snr_db", "talkers": "si_snri_db"}[task]
    assert read_json("out/scores.json")[score] > 1


@each_task
def test_evaluate_scores_the_model_of_the_recipe(cochsep, corpus, task):
    keys = [f"task={task}", "recipe=paper", f"corpus={corpus}", "mixing.count=1", "device=cpu"]
    outcome = cochsep("evaluate", *keys, "output=out")
    assert outcome.status == 0, outcome.err
    assert read_json("out/scores.json")["model_id"] == read_card(bundled(task, "paper"))["id"]


def test_the_unvoiced_model_has_the_papers_80_features_and_no_network():
    model = Separator.load("unvoiced", recipe="paper", device="cpu").model
    assert model.svms.mean.shape == (128, 18 + 62)
    assert not any(isinstance(module, Network) for module in model.modules())


def test_a_part_that_no_bundled_model_has_is_missing(tmp_path, monkeypatch):
    folder = shutil.copytree(bundled("talkers", "paper"), tmp_path / "copy")
    assert [path.name for path in folder.iterdir()] == [CARD]
    assert read_model(folder).parts.keys() == {"svm", "tracker"}
    monkeypatch.setattr("cochsep.store.model_folder.PRETRAINED", tmp_path / "none")
    with pytest.raises(CochsepError, match=r"svm\.safetensors: is missing"):
        read_model(folder)
