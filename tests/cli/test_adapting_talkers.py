"""Adapting the two networks that separate talkers, one after the other."""

import csv
from pathlib import Path

import pytest
import torch

from cochsep.corpora.leakage.speakers import stages_of
from cochsep.store.model_folder import bundled, read_model


def speakers(card):
    return {name for stage in stages_of(card["data"]) for name in stage["speakers"]}


def test_a_harmful_training_gives_back_the_bundled_grouping_and_last_stage(cochsep, corpus):
    keys = ["task=talkers", f"corpus={corpus}", "start=bundled", "mixing.count=1"]
    keys += ["network.adaptation_steps=3", "network.batch_size=1", "network.learning_rate=1"]
    keys += ["refiner.train=true", "refiner.steps=2", "refiner.batch_size=1"]
    outcome = cochsep("train", *keys, "refiner.learning_rate=1", "output=m")
    assert outcome.status == 0, outcome.err

    model, first = read_model(Path("m")), read_model(bundled("talkers"))
    card, start = model.card, first.card
    torch.testing.assert_close(model.parts, first.parts, rtol=0, atol=0, check_dtype=False)
    assert speakers(card) > speakers(start)
    for name in ("network", "refiner"):
        assert f"{name.capitalize()}: kept step 0" in outcome.out
        assert card["kept"][name]["score"] == pytest.approx(card["scores"]["si_snri_db"])
        rows = csv.DictReader(Path(f"m/training/{name}.csv").read_text().splitlines())
        assert [row["step"] for row in rows if row["kept"] == "1"] == ["0"]
