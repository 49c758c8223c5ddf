"""Mixing, training and evaluating from the command line."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis
from cochsep.corpora.premixed import read_premixed
from cochsep.tasks.unvoiced.measures import find_truth

QUICK = ["mixing.count=6", "svm.C=1", "svm.gamma=0.02", "svm.vectors=16"]


def read_json(*parts):
    return json.loads(Path(*parts).read_text())


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_mix_writes_librimix_and_keeps_what_is_there(cochsep, corpus):
    keys = ["mix", f"corpus={corpus}", "output=set", "mixing.count=3"]
    assert cochsep(*keys, "mixing.snr_db=5").status == 0
    table = read_csv("set/metadata.csv")
    assert len(table) == 3
    for row in table:
        mixture, first, second = (
            soundfile.read(row[f"{name}_path"])[0] for name in ("mixture", "source_1", "source_2")
        )
        np.testing.assert_allclose(mixture, first + second, atol=1e-6)
        assert 10 * np.log10(first.var() / second.var()) == pytest.approx(5, abs=1e-3)
        assert int(row["length"]) == len(mixture)
    assert "other audio" in cochsep(*keys).err
    assert "other mixtures" in cochsep(*keys, "seed=1").err
    assert cochsep(*keys, "mixing.snr_db=5").status == 0


def test_a_corpus_its_premixed_copy_and_separated_files_score_alike(cochsep, corpus):
    keys = [f"corpus={corpus}", "mixing.count=3"]
    cochsep("mix", *keys, "output=set")
    cochsep("separate", "input=set/mix_clean", "output=files")
    cochsep("evaluate", *keys, "output=a")
    cochsep("evaluate", "mixtures=set", "output=b")
    cochsep("evaluate", "mixtures=set", "estimates=files", "output=c")
    scores = [read_json(name, "scores.json") for name in "abc"]
    for key in ("accuracy", "hit_fa", "output_snr_db", "snr_gain_db", "pitch_count_accuracy"):
        assert [other[key] for other in scores[1:]] == pytest.approx([scores[0][key]] * 2, abs=0.02)
    assert "another evaluation" in cochsep("evaluate", *keys, "seed=1", "output=a").err
    assert "another evaluation" in cochsep("demo", "output=a").err
    table = read_csv("a/scores.csv")
    hits, misses = (sum(int(row[key]) for row in table) for key in ("hits", "misses"))
    assert scores[0]["hit"] == pytest.approx(100 * hits / (hits + misses))
    assert {path.name for path in Path("a").glob("[!.]*")} == {
        "run.json",
        "scores.json",
        "scores.csv",
        "scores.tex",
        "index.html",
        "channels.png",
        "snr.png",
    }


def test_audio_estimates_are_scored_and_ids_stay_text(cochsep, corpus):
    cochsep("mix", f"corpus={corpus}", "mixing.count=1", "output=set")
    for path in list(Path("set").glob("*/*.wav")):
        path.rename(path.with_stem("=1+1"))
    bank, mixture = GammatoneBank(), read_premixed(Path("set"))[0].load()
    ideal = Resynthesis(bank)(mixture.waveform, find_truth(bank, mixture.sources).mask)
    Path("theirs").mkdir()
    keys = ["evaluate", "mixtures=set", "estimates=theirs", "output=out"]
    assert "no estimate for mixture =1+1" in cochsep(*keys).err
    soundfile.write("theirs/=1+1.wav", 0.9 * ideal.numpy(), 16_000, "FLOAT")
    assert cochsep(*keys).status == 0
    scores = read_json("out/scores.json")
    assert scores["output_snr_db"] == pytest.approx(20, abs=1e-3)
    assert scores["hit_fa"] > 80
    assert read_csv("out/scores.csv")[0]["id"] == "'=1+1"


def test_paper_recipe_learns_and_records_how(cochsep, paper_model, corpus):
    card = read_json(paper_model, "model.json")
    assert (card["solver"], card["settings"]["features"]["names"]) == ("compact", ["pitch", "gfcc"])
    assert set(card["data"]["training"]["speakers"]).isdisjoint(
        card["data"]["development"]["speakers"]
    )
    assert card["scores"]["hit_fa"] > 50
    keys = [f"corpus={corpus}", f"model={paper_model}", "mixing.count=2", "pitch=reference"]
    refused = cochsep("evaluate", *keys, "output=out")
    assert (refused.status, list(Path().rglob("*.json"))) == (1, [])
    assert "Training and test share speakers (voice" in refused.err
    assert "this is no test" in cochsep("evaluate", *keys, "output=out", "allow_heard=true").err
    assert read_json("out/scores.json")["pitch_count_accuracy"] == 100


def test_default_recipe_is_reproducible_and_does_not_replace_a_model(cochsep, corpus):
    keys = ["train", f"corpus={corpus}", *QUICK, "output=model"]
    assert cochsep(*keys).status == 0
    card = read_json("model/model.json")
    assert card["scores"]["hit_fa"] > 50
    assert "already holds a model" in cochsep(*keys, "seed=1").err
    shutil.move("model", "first")
    cochsep(*keys)
    assert read_json("model/model.json") == card


def test_a_sweep_names_its_jobs_by_their_settings_and_outlives_a_failure(cochsep, corpus):
    cochsep("mix", f"corpus={corpus}", "mixing.count=8", "output=set")
    keys = [
        "mixtures=set",
        "features=pitch",
        "pitch=network",
        "svm.C=1",
        "svm.gamma=0.05",
        "output=sweep",
    ]
    outcome = cochsep("train", *keys, "-m", "svm.solver=typo,libsvm")
    assert outcome.status == 1
    (model,) = Path("sweep").glob("*/model.json")
    assert model.parent.name.startswith("svm.solver=libsvm_")
    assert read_json(model)["solver"] == "libsvm"


def test_a_new_network_is_kept_apart_from_the_svms_speakers(cochsep, corpus):
    keys = ["train", f"corpus={corpus}", *QUICK, "bank.channels=16", "output=model"]
    assert "network.train=true" in cochsep(*keys).err
    network = [
        "network.train=true",
        "network.steps=40",
        "network.batch_size=1",
    ]
    assert cochsep(*keys, *network).status == 0
    groups = [part["speakers"] for part in read_json("model/model.json")["data"].values()]
    assert sorted(speaker for group in groups for speaker in group) == [
        f"voice{i}" for i in range(8)
    ]


def test_missing_praat_is_named_with_its_remedy(cochsep, corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    assert (
        "pip install praat-parselmouth" in cochsep("evaluate", f"corpus={corpus}", "output=o").err
    )


def test_evaluation_sweeps_over_trackers(cochsep, corpus):
    keys = [
        f"corpus={corpus}",
        "mixing.count=1",
        "output=a, b",
        "pitch=network,correlogram,reference",
    ]
    assert cochsep("evaluate", "-m", *keys).status == 0
    scores = {
        read_json(path)["config"]["pitch"]["salience"]: read_json(path)
        for path in Path("a, b").glob("*/scores.json")
    }
    accuracy = {name: values["pitch_count_accuracy"] for name, values in scores.items()}
    assert accuracy["reference"] == 100
    assert len(set(accuracy.values())) == 3
