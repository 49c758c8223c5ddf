"""Adapting the two networks that separate talkers, one after the other."""

import csv
from pathlib import Path

import pytest
import soundfile
import torch

from cochsep.auditory.resampling import resample
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.leakage.speakers import stages_of
from cochsep.formats.audio import read_speech
from cochsep.store.model_folder import bundled, read_model
from tests.signals import RATE


def speakers(card):
    return {name for stage in stages_of(card["data"]) for name in stage["speakers"]}


@pytest.fixture
def corpus(tmp_path):
    """Four speakers made from the demo's voices, which the bundled model can tell apart."""
    for number, (clip, speed) in enumerate([(1, 9), (1, 11), (2, 9), (2, 11)]):
        voice = resample(read_speech(CLIPS / f"talker{clip}.flac"), speed, 10).roll(7000 * number)
        (folder := tmp_path / "speech" / f"voice{number}").mkdir(parents=True)
        soundfile.write(folder / "take.wav", voice[: 2 * RATE].numpy(), RATE)
    return tmp_path / "speech"


def test_a_harmful_training_gives_back_the_bundled_grouping_and_last_stage(cochsep, corpus):
    keys = ["task=talkers", f"corpus={corpus}", "start=bundled", "mixing.count=1"]
    keys += ["network.train=true", "network.steps=3", "network.batch_size=1"]
    keys += ["network.learning_rate=1"]
    keys += ["refiner.train=true", "refiner.steps=2", "refiner.batch_size=1"]
    outcome = cochsep("train", *keys, "refiner.learning_rate=1", "output=m")
    assert outcome.status == 0, outcome.err

    model, first = read_model(Path("m")), read_model(bundled("talkers"))
    card, start = model.card, first.card
    assert card["scores"]["si_snri_db"] > 3  # So there is something to lose.
    torch.testing.assert_close(model.parts, first.parts, rtol=0, atol=0, check_dtype=False)
    assert speakers(card) > speakers(start)
    for name in ("network", "refiner"):
        assert f"{name.capitalize()}: kept step 0" in outcome.out
        assert card["kept"][name]["score"] == pytest.approx(card["scores"]["si_snri_db"])
        rows = csv.DictReader(Path(f"m/training/{name}.csv").read_text().splitlines())
        assert [row["step"] for row in rows if row["kept"] == "1"] == ["0"]
