"""Reports on real jobs of both earlier releases, copied and then changed in one respect."""

import json
import shutil
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from cochsep.errors import ConfigError, ModelError
from cochsep.store.atomic import write_json
from cochsep.store.model_folder import bundled
from cochsep.sweeps.best import chosen_model
from cochsep.sweeps.finding import find_jobs
from cochsep.sweeps.jobs import Job
from cochsep.sweeps.ranking import rank

STORED = Path(__file__).parents[1] / "released/stored"
FIRST, SECOND = STORED / "7a15495", STORED / "9695377"
UNVOICED, STOPS = SECOND / "models/unvoiced_default", SECOND / "models/stops_default"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy(source, folder, changes=(), typed=None):
    """Copy a job without its weights. ``changes`` are dotted keys of its card or its scores."""
    ignored = shutil.ignore_patterns("*.safetensors", "*.png", "training", ".*")
    folder = Path(shutil.copytree(source, folder, ignore=ignored))
    file = folder / ("model.json" if (folder / "model.json").exists() else "scores.json")
    content = json.loads(file.read_bytes())
    for key, value in dict(changes).items():
        *groups, leaf = key.split(".")
        node = content
        for group in groups:
            node = node[group]
        node[leaf] = value
    write_json(file, content)
    if typed is not None:
        with Job(folder.name, folder.name, None, typed, "").recorded(folder.parent):
            pass


def reported(folder, by=None):
    report = rank(find_jobs(Path(folder)), by)
    return report, [row for row in report.rows if row["status"] != "baseline"]


def grid_on_two_networks():
    for cost, network, score in ((0.1, "a", 71.3), (1, "a", 71.8), (10, "b", 74.3)):
        changes = {"settings.network.train": False, "sha256.network": network * 64, "id": str(cost)}
        changes |= {"settings.svm.C": [cost], "scores.hit_fa": score}
        copy(UNVOICED, f"grid/C={cost}", changes, {"svm.C": str(cost)})


def test_another_bundled_network_is_a_column_for_models_and_for_their_evaluations():
    grid_on_two_networks()
    report, rows = reported("grid")
    assert report.keys == ["network weights", "svm.C"]
    assert [row["network weights"][0] for row in rows] == ["b", "a", "a"]
    assert "need not come from their keys" in report.notes[0]
    for cost in ("0.1", "1", "10"):
        copy(SECOND / "scores", f"s/{cost}", {"config.model": f"grid/C={cost}", "model_id": cost})
    assert reported("s")[0].keys == ["model.network weights", "model.svm.C"]


def test_an_edit_to_the_users_code_is_a_column_though_a_key_changed_with_it():
    def add(cost, code):
        copy(UNVOICED, f"grid/{cost}", {"settings.svm.C": [cost], "scores.hit_fa": cost})
        write_json(Path(f"grid/{cost}/run.json"), {"own_code": code})

    for cost, code in ((1, {}), (2, {"mine.first": "a"}), (3, {"mine.second": "b"})):
        add(cost, code)
    assert reported("grid")[0].keys == ["svm.C"]
    add(4, {"mine.first": "c"})
    report, rows = reported("grid")
    assert [row["own code"] for row in rows] == ["c", "-", "a", "-"]
    assert "Your code was edited" in report.notes[0]


def test_settings_that_a_training_copies_from_its_start_are_no_columns():
    for width in (96, 128):
        changes = {"settings.architecture.network.frame_width": width, "start": str(width)}
        copy(bundled("speech"), f"grid/{width}", changes)
    assert reported("grid")[0].keys == ["starting weights"]


def test_a_default_that_changed_between_releases_is_a_column_though_nobody_typed_it():
    for release in (FIRST, SECOND):
        (job,) = release.glob("sweep/*bonus=-20*")
        copy(job, f"grid/{release.name}", typed={"recipe": "paper"})
    report, rows = reported("grid")
    assert {row["set"] for row in rows} == {1}
    # The recipe's tracker changed. The keys that were only added make no column.
    assert report.keys == ["pitch.candidates", "pitch.salience", "pitch.sharpness"]


def test_evaluations_of_two_releases_on_the_same_mixtures_are_one_set():
    for release in (FIRST, SECOND):
        copy(release / "scores", f"s/{release.name}")
    report, rows = reported("s", "test_hit_fa")
    assert [(row["set"], row["job"]) for row in rows] == [(1, "9695377"), (1, "7a15495")]
    assert report.keys == ["model weights"]


def test_a_bundled_and_an_adapted_model_are_ranked_on_the_test_that_they_share():
    bundled = {"config.model": None, "model_id": "b", "development.fingerprint": "other"}
    copy(SECOND / "scores", "s/a", {"hit_fa": 70.0})
    copy(SECOND / "scores", "s/b", bundled | {"hit_fa": 75.0})
    report, rows = reported("s")
    assert (report.by, report.keys) == ("test_hit_fa", ["model"])
    assert [(row["set"], row["rank"], row["model"]) for row in rows] == [
        (1, 1, "bundled"),
        (1, 2, "models/unvoiced_default"),
    ]
    copy(UNVOICED, "s/model")
    assert [row["rank"] for row in reported("s")[1]] == [1, 2, None]


OTHER_FILES = {"data_fingerprint": "other"}
PREMIXED = OTHER_FILES | {"config.corpus": None, "config.mixtures": "set", "config.mixing": None}


@pytest.mark.parametrize(
    ("changes", "is_same"),
    [
        ({"config.corpus": ["./speech/"]}, True),
        ({"config.mixing.noise_snr_db": 3.0}, True),  # There is no noise.
        (OTHER_FILES, True),
        (PREMIXED, True),
        (PREMIXED | {"all_zero_mask.input_snr_db": -9.0}, False),
        ({"config.seed": 1}, False),
        ({"config.mixing.snr_db": 5.0}, False),
        ({"bank.channels": 64}, False),
        ({"mixtures": 3}, False),
    ],
)
def test_a_set_is_told_by_its_mixtures_and_not_by_its_keys(changes, is_same):
    copy(SECOND / "scores", "s/a")
    copy(SECOND / "scores", "s/b", changes)
    assert [row["set"] for row in reported("s")[1]] == [1, 1 if is_same else 2]


def test_mixtures_with_other_ids_are_another_set():
    for name in "ab":
        copy(SECOND / "scores", f"s/{name}")
    table = Path("s/b/scores.csv")
    table.write_text(table.read_text().replace("voice4-take", "voice5-take"))
    assert [row["set"] for row in reported("s")[1]] == [1, 2]


def test_a_sweep_of_the_last_stage_ranks_by_the_score_that_it_changes():
    for steps, si_snr_db, e_m in ((10, 14.2, 8.0), (20, 16.3, 9.0)):
        changes = {
            "settings.refiner.steps": steps,
            "scores.si_snr_db": si_snr_db,
            "scores.e_m": e_m,
        }
        copy(STOPS, f"grid/{steps}", changes)
    report, rows = reported("grid")
    assert (report.by, [row["job"] for row in rows]) == ("dev_si_snr_db", ["20", "10"])
    assert chosen_model(Path("grid/best")) == Path("grid/20")


def test_optuna_raises_that_score(cochsep, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    rates = []

    def train(keys, data, settings):
        rates.append(rate := settings.refiner.learning_rate)
        write_json(keys.output / "model.json", {"scores": {"e_m": 9.0, "si_snr_db": rate}})
        return 9.0

    monkeypatch.setattr("cochsep.cli.train.run", train)
    keys = "task=stops corpus=c output=o refiner.train=true sweeper=optuna sweeper.n_trials=3"
    cochsep("train", "-m", *keys.split(), "refiner.learning_rate=interval(0.001,0.1)")
    assert OmegaConf.load("o/optimization_results.yaml").best_value == max(rates) > min(rates)


def test_a_score_in_which_all_jobs_are_tied_does_not_rank():
    for name, accuracy in (("a", 90.0), ("b", 95.0)):
        copy(UNVOICED, f"grid/{name}", {"scores.accuracy": accuracy})
    report, rows = reported("grid")
    assert (report.by, rows[0]["job"]) == ("dev_accuracy", "b")


@pytest.mark.parametrize(
    ("by", "first"), [("test_si_snr_db", "b"), ("p_outside", "a"), ("-test_stoi_voiced", "a")]
)
def test_any_score_ranks_in_its_own_direction(by, first):
    for name, value in (("a", 1.0), ("b", 2.0)):
        scores = dict.fromkeys(("si_snr_db", "p_outside", "stoi_voiced"), value)
        copy(SECOND / "scores_stops", f"s/{name}", scores)
    assert [row["job"] for row in reported("s", by)[1] if row["rank"] == 1] == [first]
    with pytest.raises(ConfigError, match=r"test_si_snr_db, .*not test_snr\."):
        reported("s", "test_snr")


def test_best_names_a_sweeps_winner_in_any_command(cochsep, monkeypatch):
    shutil.copytree(SECOND / "sweep", "a, b")
    cards = {path.parent: json.loads(path.read_bytes()) for path in Path().glob("*/*/model.json")}
    best, models = max(cards, key=lambda folder: cards[folder]["scores"]["hit_fa"]), []
    monkeypatch.setattr("cochsep.cli.separate.run", lambda keys: models.append(keys.model))
    for flags in ([], ["-m"]):
        assert cochsep("separate", *flags, "model=a, b/best", "input=i", "output=o").status == 0
    assert models == [best, best]
    assert "the best as a, b/best" in cochsep("separate", "model=a, b", "input=i", "output=o").err


def test_best_brings_its_task_and_is_refused_across_sets(cochsep):
    copy(STOPS, "grid/a")
    assert "task: stops" in cochsep("evaluate", "model=grid/best", "--cfg", "job").out
    copy(STOPS, "grid/b", {"data.development.fingerprint": "other"})
    with pytest.raises(ModelError, match="no one best job"):
        chosen_model(Path("grid/best"))


def test_narrowband_pesq_is_not_ranked_against_wideband():
    copy(SECOND / "scores", "s/a", {"metrics": ["pesq"], "pesq": 2.7})
    copy(SECOND / "scores", "s/b", {"metrics": ["pesq"], "pesq": 3.0, "pesq_mode": "narrowband"})
    rows = reported("s", "test_pesq")[1]
    assert [(row["rank"], row["test_pesq_narrowband"]) for row in rows] == [(1, None), (None, 3.0)]


def test_a_swept_recipe_is_one_column():
    for recipe in ("default", "paper"):
        copy(SECOND / f"models/unvoiced_{recipe}", f"grid/{recipe}", typed={"recipe": recipe})
        changes = {"config.model": None, "config.recipe": recipe, "model_id": recipe}
        copy(SECOND / "scores", f"s/{recipe}", changes, {"recipe": recipe})
    assert reported("grid")[0].keys == reported("s")[0].keys == ["recipe"]
