"""``task=stops`` from the command line."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from cochsep.corpora.demo import CLIPS


def read_json(*parts):
    return json.loads(Path(*parts).read_text())


def test_demo_finds_most_stops_and_cleans_the_speech(cochsep):
    assert "Stops missed" in cochsep("demo", "task=stops", "output=out").out
    scores = read_json("out/scores.json")
    assert scores["e_m"] < 50
    assert scores["stoi"] > scores["stoi_voiced"]
    assert {path.name for path in Path("out").glob("*.wav")} == {
        "mixture.wav",
        "speech.wav",
        "stops.wav",
        "rest.wav",
    }
    stored = np.load("out/analysis.npz")
    assert set(stored) >= {
        "mask_speech",
        "mask_stops",
        "center_hz_speech",
        "center_hz_stops",
        "stop_times_s",
    }


def test_a_corpus_its_premixed_copy_and_separated_files_score_alike(cochsep, labelled):
    keys = [*labelled, "mixing.count=1", "mixing.snr_db=[20,5]"]
    cochsep("mix", *keys, "output=set")
    cochsep("separate", "task=stops", "input=set/mix", "output=files")
    cochsep("evaluate", *keys, "output=a")
    cochsep("evaluate", "task=stops", "mixtures=set", "output=b")
    cochsep("evaluate", "task=stops", "mixtures=set", "estimates=files", "output=c")
    first, *others = (read_json(name, "scores.json")["by_snr"] for name in "abc")
    assert [group["snr_db"] for group in first] == [20, 5]
    for other in others:
        for group, expected in zip(other, first, strict=True):
            apart = {"intervals": None}
            assert group | apart == pytest.approx(expected | apart, abs=0.02)
    next(Path("files").glob("*5dB/speech.wav")).unlink()
    assert (
        "for none"
        in cochsep("evaluate", "task=stops", "mixtures=set", "estimates=files", "output=d").err
    )
    assert cochsep("train", "task=stops", "mixtures=set", "mixing.count=1", "output=m").status == 0


def test_paper_recipe_fits_its_training_stops_and_its_model_names_the_task(
    cochsep, labelled, paper_stops_model
):
    assert 8 < read_json(paper_stops_model, "model.json")["fitted"]["rise_ms"] < 25
    keys = [f"model={paper_stops_model}", "mixing.count=1", "mixing.snr_db=60", "output=out"]
    assert "share speakers" in cochsep("evaluate", *labelled[1:], *keys).err
    assert cochsep("evaluate", *labelled[1:], *keys, "allow_heard=true").status == 0
    assert read_json("out/scores.json")["e_m"] < 40
    assert "task=stops" in cochsep("separate", f"input={CLIPS}", *keys[::3], "task=unvoiced").err


def test_threshold_follows_the_limit_on_false_stops(cochsep, labelled, monkeypatch):
    monkeypatch.setattr("cochsep.tasks.stops.training.shortage", lambda plans, noises: None)
    for limit in (0, 200):
        keys = ["mixing.count=2", "mixing.snr_db=20", f"false_stops_per_minute={limit}"]
        assert cochsep("train", *labelled, *keys, f"output={limit}").status == 0
    strict, loose = (read_json(name, "model.json")["scores"] for name in ("0", "200"))
    assert 0 == strict["false_stops_per_minute"] < loose["false_stops_per_minute"] <= 200


def test_a_new_network_leaves_a_speaker_and_a_noise_for_development(cochsep, labelled):
    keys = ["network.train=true", "network.steps=3", "network.batch_size=2"]
    assert (
        cochsep("train", *labelled, *keys, "mixing.count=1", "mixing.snr_db=9", "output=m").status
        == 0
    )
    data = read_json("m/model.json")["data"]
    network, development = data["network"], data["development"]
    assert sorted(network["speakers"] + development["speakers"]) == ["ann", "bea"]
    assert sorted([*network["noises"], *development["noises"]]) == ["pulses1.wav", "pulses2.wav"]


@pytest.mark.parametrize("verb", ["train", "evaluate", "mix"])
def test_a_corrupt_label_file_costs_only_its_recording(cochsep, labelled, verb):
    shutil.copytree(labelled[1].removeprefix("corpus="), "labels")
    keys = [verb, *labelled, "labels=labels", "mixing.count=1", "mixing.snr_db=20"]
    Path("labels/bea/take.phn").write_text("0 100 h#\n100 oops t\n")
    assert "take.phn, line 2" in cochsep(*keys, "output=out").err
    (left_out,) = read_json("out/run.json")["left_out"]
    assert Path(left_out["file"]).parts[-2:] == ("bea", "take.flac")
    Path("labels/ann/take.phn").unlink()
    err = cochsep(*keys, "output=none").err.splitlines()
    (line,) = (line for line in err if not line.startswith("Running on"))
    assert "has no .phn or .TextGrid" in line


def test_keys_of_the_other_task_are_refused(cochsep, labelled):
    assert "svm.C is not a setting" in cochsep("train", *labelled, "output=o", "svm.C=1").err
    assert "labels is not a setting" in cochsep("train", *labelled[1:], "labels=l", "output=o").err
