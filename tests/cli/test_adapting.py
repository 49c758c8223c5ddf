"""Training from a model: what it inherits, and that it cannot end up worse."""

import csv
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from cochsep.store.model_folder import bundled, read_card
from tests.cli.sweeps import read_json
from tests.signals import RATE, noise

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/released/stored/9695377/models"


@pytest.fixture
def config(cochsep):
    return lambda *keys: yaml.safe_load(cochsep("train", *keys, "--cfg", "job").out)


def test_settings_come_from_the_start_unless_they_are_given_or_only_concern_a_run(config):
    usual = config("task=stops", "network.train=true")
    own = read_card(bundled("stops"))["settings"]["release_probability"]
    assert own != usual["release_probability"]
    assert config("task=stops")["release_probability"] == own
    assert config("task=stops", "network.train=true", "start=bundled")["release_probability"] == own

    keys = "task=stops", "refiner.train=true", f"start={STORED / 'stops_default'}"
    small = config(*keys, "refiner.frame_width=128")
    assert (small["bank"]["channels"], small["refiner"]["band_width"]) == (32, 4)
    assert small["refiner"]["frame_width"] == usual["refiner"]["frame_width"] == 128
    assert small["refiner"]["steps"] == usual["refiner"]["steps"]
    assert not small["network"]["train"]
    Path("mine.yaml").write_text("refiner: {band_width: 32}")
    assert config(*keys, "--config-name", "mine.yaml")["refiner"]["band_width"] == 32


def test_a_harmful_training_gives_back_the_start_and_everything_says_so(cochsep, labelled):
    keys = ["task=speech", *labelled[1:], "start=bundled", "mixing.count=1", "mixing.snr_db=5"]
    keys += ["network.steps=2", "network.batch_size=1", "network.learning_rate=1"]
    outcome = cochsep("train", *keys, "output=m")
    assert "kept step 0 of 2" in outcome.out
    card, start = read_json("m/model.json"), read_card(bundled("speech"))
    assert (card["sha256"], card["start"]) == (start["sha256"], start["id"])
    first, *_, last = csv.DictReader(Path("m/training/refiner.csv").read_text().splitlines())
    assert (first["kept"], last["kept"]) == ("1", "0")
    before, after = (float(row["development_si_snr_db"]) for row in (first, last))
    assert after < before == pytest.approx(card["scores"]["si_snr_db"], abs=1e-3)


def test_a_threshold_is_not_refitted_on_too_little_data(cochsep, labelled):
    keys = ["train", *labelled, "mixing.count=8", "mixing.snr_db=5"]
    for change in (["false_stops_per_minute=10"], ["network.train=true", "start=bundled"]):
        outcome = cochsep(*keys, *change, "output=m")
        assert outcome.status == 1
        assert "A threshold needs 120 s of development speech" in outcome.err
    assert "not refitted" in cochsep(*keys, "mixing.count=1", "output=m").err
    assert read_json("m/model.json")["fitted"] == read_card(bundled("stops"))["fitted"]


def test_unvoiced_keeps_its_start_unless_the_whole_new_model_is_better(cochsep, corpus):
    keys = [f"corpus={corpus}", f"start={STORED / 'unvoiced_default'}", "mixing.count=4"]
    keys += ["network.train=true", "network.steps=1", "network.batch_size=1"]
    outcome = cochsep("train", *keys, "output=m")
    assert outcome.status == 0, outcome.err
    card, start = read_json("m/model.json"), read_card(STORED / "unvoiced_default")
    kept = card["kept"]["network"]
    assert kept["starting_score"] <= kept["score"] == pytest.approx(card["scores"]["hit_fa"])
    assert (card["sha256"] == start["sha256"]) == (kept["gain"] == 0)
    rows = csv.DictReader(Path("m/training/network.csv").read_text().splitlines())
    assert [int(row["step"]) for row in rows if row["kept"] == "1"] == [kept["step"]]


def test_the_telephone_experiment_scores_both_models_on_narrow_speech(
    corpus, tmp_path, monkeypatch
):
    for part, voices in (("train", (0, 1)), ("test", (2,))):
        for n in voices:
            shutil.copytree(corpus / f"voice{n}", tmp_path / part / f"voice{n}")
            (folder := tmp_path / f"{part}-noise").mkdir(exist_ok=True)
            soundfile.write(folder / f"{n}.flac", 0.1 * noise(RATE, seed=n).numpy(), RATE)
    monkeypatch.chdir(tmp_path)
    keys = "train train-noise out --test test test-noise --count 1 network.steps=0 mixing.count=1"
    monkeypatch.setattr(sys, "argv", ["script", *keys.split()])

    assert runpy.run_path(ROOT / "experiments/adapt_to_telephone.py")["main"]() == 0

    hiss, rate = soundfile.read("out/test/noise/2.wav")
    power = abs(np.fft.rfft(hiss, rate)) ** 2  # 1 Hz a bin.
    assert rate == 8000
    assert power[3750:].mean() < 0.1 * power[500:3000].mean()
    before, same = (read_json("out/scores", name, "scores.json") for name in ("bundled", "adapted"))
    assert before["si_snr_db"] == same["si_snr_db"]
