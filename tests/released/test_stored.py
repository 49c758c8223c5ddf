"""What users stored with each release opens whole, and its models give the same results."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

from cochsep import Separator
from cochsep.sweeps.finding import find_jobs
from cochsep.sweeps.ranking import rank
from tests.cli.sweeps import read_json, read_report
from tests.released import make

STORED = Path(__file__).with_name("stored")
FIRST, SECOND = make.RELEASES
_STOPS_PAPER = (
    "onsets.align=true onsets.align_voiced=false onsets.input_rms=10000 "
    "onsets.candidates=centred bayes.densities=fitted"
)
UPGRADES = {
    FIRST: {
        "stops_paper": _STOPS_PAPER,
        "unvoiced_paper": "pitch=correlogram tandem.compete=false tandem.segments=false",
        "stops_default": "refiner.enabled=false removes_rumble=false",
        "talkers_default": "refiner.enabled=false voices.enabled=false full_band=false",
    },
    SECOND: {"stops_paper": _STOPS_PAPER, "stops_default": "removes_rumble=false"},
}
"""The changelog's steps for the commands whose recipes have changed since a release."""
RETIRED = ("network.variants=",)
"""The keys that the changelog says to leave out."""


@pytest.fixture(params=make.RELEASES)
def release(request):
    return request.param


def stored_id(release, name):
    return read_json(STORED / release, "expected/ids.json")[name]


@pytest.fixture
def run_again(release, cochsep, tmp_path):
    """Work in a copy of the stored folders, and give a way to repeat the command that made one."""
    shutil.copytree(STORED / release, tmp_path, dirs_exist_ok=True)
    make.add_labelled_speech(tmp_path)
    make.replace_in_files(tmp_path, make.HERE, str(tmp_path))
    # Without a ledger, times tell which files were edited, and a checkout's times are arbitrary.
    same_ns = tmp_path.stat().st_mtime_ns
    for path in tmp_path.rglob("*"):
        os.utime(path, ns=(same_ns, same_ns))

    def run(name, *keys):
        typed = [one for one in make.arguments(release, name) if not one.startswith(RETIRED)]
        return cochsep(*typed, *UPGRADES[release].get(name, "").split(), *keys)

    return run


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in Path(folder).rglob(pattern) if path.is_file()}


def assert_same(name, found, expected):
    """Allow for rounding, and for the few units and frames that it tips over a threshold."""
    assert found.shape == expected.shape, name
    if name.startswith("times"):
        np.testing.assert_allclose(found, expected, atol=1e-3, err_msg=name)
        return
    # The share is of the values that say something, or an empty mask would pass for a sparse one.
    telling = np.count_nonzero(np.nan_to_num(expected))
    atol = 0.01 * np.nanstd(expected)
    moved = ~np.isclose(found, expected, rtol=1e-3, atol=atol, equal_nan=True)
    assert moved.sum() <= 0.02 * telling, f"{name}: {moved.sum()} of {telling} values moved"


@pytest.mark.parametrize("name", make.MODELS)
def test_a_model_keeps_its_id_and_gives_the_same_results(release, name):
    # The release counted one person in this mixture. Counting has changed, and separating has not.
    count = 1 if (release, name) == (SECOND, "talkers_default") else None
    folder = STORED / release / "models" / name
    separator = Separator.load(model=folder, device="cpu", talkers=count)
    assert separator.card["id"] == stored_id(release, name)
    found = make.outputs(separator)
    with np.load(STORED / release / "expected" / f"{name}.npz") as expected:
        for key, values in expected.items():
            if count and key == "pitch_hz":  # Which of two pitches one person gets has changed too.
                assert_same(key, np.sign(found[key]), np.sign(values))
            else:
                assert_same(key, found[key], values)


@pytest.mark.parametrize("name", make.MODELS)
def test_every_stored_weight_is_loaded(release, name):
    parts = Separator.load(model=STORED / release / "models" / name, device="cpu").model.parts()
    files = {
        path.stem: load_file(path) for path in STORED.glob(f"{release}/models/{name}/*.safetensors")
    }
    assert files.keys() == parts.keys()
    for part, tensors in files.items():
        assert [key for key, one in tensors.items() if not one.equal(parts[part][key])] == []


@pytest.mark.parametrize("name", make.MODELS)
def test_a_model_counts_as_already_trained(release, run_again, name):
    outcome = run_again(name)
    assert f"Already trained: model {stored_id(release, name)}" in outcome.out, outcome.err


def test_separated_files_count_as_already_done(run_again):
    results, (row,) = contents("separated/take"), contents("separated", "results.jsonl").values()
    outcome = run_again("separate")
    assert "1 already done" in outcome.out, outcome.err
    assert contents("separated/take") == results
    # The copy has other times, so the stamp is renewed.
    kept = {key: value for key, value in json.loads(row).items() if key != "stamp"}
    assert kept.items() <= read_json("separated/results.jsonl").items()


@pytest.mark.parametrize("release", [SECOND])
def test_separated_talkers_count_as_already_done(run_again):
    results = contents("turns/take")
    outcome = run_again("turns")
    assert "1 already done" in outcome.out, outcome.err
    assert contents("turns/take") == results


@pytest.mark.parametrize("release", [SECOND])
def test_an_evaluation_of_stops_comes_out_the_same_again(run_again, cochsep):
    stored = read_json("scores_stops/scores.json")
    assert cochsep("report", "input=scores_stops").status == 0
    assert float(read_report("scores_stops")[0]["test_e_m"]) == stored["e_m"]
    outcome = run_again("evaluate_stops")
    assert outcome.status == 0, outcome.err
    again = read_json("scores_stops/scores.json")
    assert again.keys() >= stored.keys()
    for key in ("e_m", "false_stops_per_minute"):
        assert again[key] == pytest.approx(stored[key])


def test_an_evaluation_is_reported_and_comes_out_the_same_again(run_again, cochsep):
    shutil.copytree("scores", "both/stored")
    stored = read_json("scores/scores.json")
    assert cochsep("report", "input=scores").status == 0
    assert float(read_report("scores")[0]["test_hit_fa"]) == stored["hit_fa"]
    outcome = run_again("evaluate")
    assert outcome.status == 0, outcome.err
    again = read_json("scores/scores.json")
    assert again.keys() >= stored.keys()
    assert again["data_fingerprint"] == stored["data_fingerprint"]
    for key in ("hit", "fa", "accuracy", "output_snr_db"):
        assert again[key] == pytest.approx(stored[key], abs=0.2)  # About one unit.
    shutil.copytree("scores", "both/again")
    assert {row["set"] for row in rank(find_jobs(Path("both"))).rows} == {1}


def test_a_sweep_is_ranked(run_again, cochsep):
    cards = [read_json(path) for path in Path("sweep").glob("*/model.json")]
    cards.sort(key=lambda card: -card["scores"]["hit_fa"])
    assert cochsep("report", "input=sweep").status == 0
    *jobs, baseline = read_report("sweep")
    assert [(row["rank"], row["status"]) for row in jobs] == [("1", "finished"), ("2", "finished")]
    assert baseline["status"] == "baseline"
    for row, card in zip(jobs, cards, strict=True):
        assert (row["model_id"], float(row["dev_hit_fa"])) == (card["id"], card["scores"]["hit_fa"])
        assert float(row["pitch.one_pitch_bonus"]) == card["settings"]["pitch"]["one_pitch_bonus"]


@pytest.mark.parametrize("spelling", [[], ["svm.C=1.0", "seed=0"]])
def test_a_sweeps_jobs_are_found_under_their_old_names(release, run_again, spelling):
    before = sorted(Path("sweep").glob("[!.]*"))
    outcome = run_again("sweep", *["pitch=correlogram"] * (release == FIRST), *spelling)
    assert outcome.out.count("Already trained") == 2, outcome.err
    assert sorted(Path("sweep").glob("[!.]*")) == before


@pytest.mark.parametrize("release", [FIRST])  # Later names depend on where the corpus lies.
def test_an_unfinished_job_goes_on_under_its_old_name(run_again, monkeypatch):
    folders, outputs = sorted(Path("sweep").glob("*,*")), []
    for folder in folders:
        (folder / "run.json").unlink()
    monkeypatch.setattr("cochsep.cli.train.run", lambda keys, *_: outputs.append(keys.output))
    run_again("sweep")
    assert sorted(outputs) == folders


@pytest.mark.parametrize("release", [SECOND])
@pytest.mark.parametrize("name", ["stops_default", "unvoiced_default"])
def test_a_stored_config_that_lists_retired_keys_still_runs(release, run_again, cochsep, name):
    keys = UPGRADES[release].get(name, "").split()
    outcome = cochsep("train", "--config-name", f"models/{name}/.hydra/config.yaml", *keys)
    assert f"Already trained: model {stored_id(release, name)}" in outcome.out, outcome.err
