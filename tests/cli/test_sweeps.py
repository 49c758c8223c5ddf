"""Sweeps in one process: resuming, sharing work, dividing channels, and the presets' keys."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from cochsep import Separator
from cochsep.cli import separate
from cochsep.cli.arguments import task_of_model, with_quoted_paths
from cochsep.store import digests
from cochsep.store.model_folder import PRETRAINED
from tests.cli.sweeps import TINY, read_json, read_report, written
from tests.conftest import complaints


@pytest.fixture
def train(cochsep, corpus):
    return lambda *keys: cochsep("train", f"corpus={corpus}", *TINY, *keys)


def test_a_grid_computes_features_once_and_is_ranked_with_its_failures(cochsep, train):
    keys = ["-m", "features=pitch,ams", "svm.C=0.0001,-1,1", "output=a, b=[é]", "cache=~c,d"]
    outcome = train(*keys)
    assert outcome.status == 1
    assert "2 failed, 4 finished" in outcome.out
    runs = [read_json(path) for path in Path("a, b=[é]").glob("*/run.json")]
    warm = {(run["config"]["svm"]["C"][0], not run["computed"]) for run in runs}
    assert warm == {(0.0001, False), (1, True)}
    assert sum(run["computed"].get("truth", 0) for run in runs) == 3
    assert {(run["seed"], "torch" in run["libraries"]) for run in runs} == {(0, True)}

    assert "svm.C must be a positive" in cochsep("report", "input=a, b=[é]").out
    rows = read_report("a, b=[é]")
    assert list(rows[0])[:5] == ["set", "rank", "features", "svm.C", "dev_hit_fa"]
    assert [row["status"] for row in rows] == [*["finished"] * 4, "baseline", "failed", "failed"]
    scores = [read_json("a, b=[é]", row["job"], "model.json")["scores"] for row in rows[:4]]
    assert [float(row["dev_hit_fa"]) for row in rows[:4]] == [one["hit_fa"] for one in scores]
    assert scores == sorted(scores, key=lambda one: -one["hit_fa"])
    assert float(rows[4]["dev_accuracy"]) == scores[0]["all_zero_mask"]["accuracy"]
    assert Path("a, b=[é]/report.png").read_bytes()[:4] == b"\x89PNG"

    Path("~c,d/entries/truth/notes.txt").write_text("mine")
    assert "features-ams" in cochsep("cache", "cache=~c,d", "clear=true", "unused_days=1").out
    assert "features-ams" not in cochsep("cache", "cache=~c,d", "clear=true").out
    assert {p.name for p in Path("~c,d").rglob("*.*")} == {"notes.txt", "CACHEDIR.TAG"}


def test_a_sweeps_models_are_evaluated_once_and_ranked_by_development(cochsep, train, corpus):
    train("-m", "features=pitch", "svm.C=1", "pitch.one_pitch_bonus=-20,0", "output=grid")
    keys = ["evaluate", "-m", f"corpus={corpus}", "model=grid", "mixing.count=1", "output=scores"]
    assert "2 failed" in cochsep(*keys).out
    assert cochsep(*keys, "allow_heard=true").out.count("Wrote scores") == 2
    assert cochsep(*keys, "allow_heard=true").out.count("Already scored") == 2
    cochsep("report", "input=grid")
    cochsep("report", "input=scores")
    for model, scored in zip(read_report("grid"), read_report("scores"), strict=True):
        assert [scored[key] for key in ("rank", "model.pitch.one_pitch_bonus", "dev_hit_fa")] == [
            model[key] for key in ("rank", "pitch.one_pitch_bonus", "dev_hit_fa")
        ]
        assert scored["test_accuracy"]
    assert [row["rank"] for row in read_report("scores")] == ["1", "2", ""]


def test_a_grid_is_extended_however_its_paths_are_spelled(cochsep, corpus):
    shutil.copytree(corpus, "speech")
    keys = ["train", "-m", *TINY, "features=ams", "svm.C=1", "output=grid"]
    cochsep(*keys, "corpus=speech", "mixing.snr_db=-5")
    assert cochsep(*keys, "corpus=./speech/", "mixing.snr_db=-5,0").out.count("Wrote model") == 1
    Path("speech/voice0/take0.flac").unlink()
    assert cochsep(*keys, "corpus=speech", "mixing.snr_db=0").status == 1
    cochsep("report", "input=grid")
    rows = [row for row in read_report("grid") if row["status"] != "baseline"]
    assert "corpus" not in rows[0]
    causes = {float(row["mixing.snr_db"]): row["cause"][:31] for row in rows}
    assert causes == {-5: "", 0: "This result is an earlier run's"}


def test_a_finished_job_is_known_by_its_datas_content(cochsep, corpus):
    keys = ["train", *TINY, "features=ams", "svm.C=1", "output=model", "cache=null"]
    assert "Wrote model" in cochsep(*keys, f"corpus={corpus}").out
    copy = shutil.copytree(corpus, Path("copy"))
    assert "Already trained" in cochsep(*keys, "corpus=copy").out
    damaged = bytearray((copy / "voice0/take0.flac").read_bytes())
    damaged[-50] ^= 1
    (copy / "voice0/take0.flac").write_bytes(damaged)
    assert "overwrite=true" in cochsep(*keys, "corpus=copy").err


def test_channels_divided_among_jobs_merge_into_the_same_model(train):
    keys = ["features=ams", "svm.C=1"]
    train(*keys, "output=whole")
    assert "This shard is done" in train("-m", *keys, "shards=2", "shard=1", "output=parts").out
    assert not written("parts")
    assert train("-m", *keys, "shards=2", "shard=range(2)", "output=parts").status == 0
    (folder,) = written("parts")
    assert read_json("parts", folder, "model.json") == read_json("whole/model.json")
    assert not Path("parts", folder, "checkpoints").exists()


def test_optuna_maximises_the_development_score_and_finds_its_trials_again(cochsep, corpus):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    keys = ["-m", "hydra/sweeper=optuna", "sweeper.n_trials=3", "features=ams", "output=a, é"]
    keys += [f"corpus={corpus}", *TINY, "svm.C=1", "pitch.one_pitch_bonus=interval(-60,30)"]
    assert cochsep("train", *keys).status == 0
    before = written("a, é")
    scores = [read_json("a, é", name, "model.json")["scores"]["hit_fa"] for name in before]
    assert OmegaConf.load("a, é/optimization_results.yaml").best_value == max(scores) > min(scores)
    assert cochsep("train", *keys).out.count("Already trained") == 3
    assert written("a, é") == before


def test_a_custom_feature_runs_on_loading_only_when_it_is_trusted(
    cochsep, train, corpus, monkeypatch
):
    target = "tests.custom_features.Projection"
    custom = [f"+features.custom.mine._target_={target}", "+features.custom.mine.size=2"]
    assert train("features=pitch", *custom, "svm.C=1", "output=model").status == 0
    keys = ["evaluate", f"corpus={corpus}", "model=model", "mixing.count=1", "allow_heard=true"]
    monkeypatch.delitem(sys.modules, "tests.custom_features")
    monkeypatch.setenv("COCHSEP_TRUST", "tests.custom_features")
    assert f"COCHSEP_TRUST={target}" in cochsep(*keys, "output=a").err
    assert "tests.custom_features" not in sys.modules

    monkeypatch.setenv("COCHSEP_TRUST", f"other.Thing,{target}")
    first, second = (Separator.load(model="model").model for _ in range(2))
    assert first.svms.mean.shape == (3, 18 + 2)
    assert first.parts()["features"]["0.call.linear.weight"].equal(
        second.parts()["features"]["0.call.linear.weight"]
    )
    assert cochsep(*keys, "output=a").status == 0


def test_editing_a_custom_feature_or_its_helper_is_noticed(train, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_feature.py").write_text("import my_helper\ndef f(p, hz): return my_helper.g(p, hz)")
    Path("my_helper.py").write_text("from tests.custom_features import log_energy as g")
    keys = ["features=none", "+features.custom.f._target_=my_feature.f", "svm.C=1", "output=m"]
    assert train(*keys).status == 0
    Path("my_helper.py").write_text("from tests.custom_features import log_energy as g  # Edited.")
    digests._scan.cache_clear()  # As in a new process.
    assert "overwrite=true" in train(*keys).err
    train(*keys, "overwrite=true")
    assert set(read_json("m/run.json")["computed"]) == {"features-custom"}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("+features.custom.a._target_=nowhere.f", "PYTHONPATH"),
        ("+features.custom.a.size=1", "features.custom.a._target_ must be a dotted name"),
        ("+features.custom.a._target_=tests.custom_features.watched", "argument: 'name'"),
        ("+features.custom.a._target_=tests.custom_features.misshapen", "and gave (1, 3, "),
        ("+features.custom.a._target_=tests.custom_features.undefined", "gave NaN"),
        ("shards=2", "shard must be from 0 to 1"),
        ("launcher=joblib", "goes with -m"),
        ("-m task=unvoiced,stops", "task cannot be swept"),
        ("-m launcher=ray", "one of joblib, slurm"),
        ("-m launcher.n_jobs=2", "goes with launcher="),
    ],
)
def test_a_mistake_gives_one_line_with_its_cause(train, keys, cause):
    (line,) = complaints(train("features=ams", "svm.C=1", "output=o", *keys.split()).err)
    assert cause in line


def test_a_sweeps_output_may_come_from_a_config_file(cochsep, corpus):
    keys = ["mix", "-m", f"corpus={corpus}", "mixing.count=1", "seed=1,2"]
    assert cochsep(*keys).err == "cochsep: output= is required.\n"
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/a.yaml").write_text("# @package _global_\noutput: ${task}-sets")
    assert "Jobs in unvoiced-sets: 2 finished" in cochsep(*keys, "+experiment=a", "-cd", "mine").out
    assert {read_json(path)["seed"] for path in Path().glob("*-sets/*/run.json")} == {1, 2}
    assert "holds no job of" in cochsep("report", "input=unvoiced-sets").err


@pytest.mark.parametrize(
    ("keys", "folders"),
    [
        ("shards=2 shard=range(2) save=[audio,plot]", ["a,b", "a,b"]),
        ("shards=2 shard=1 chunk_s=5,10", ["chunk_s=5", "chunk_s=10"]),
        ("chunk_s=5", ["job"]),
    ],
)
def test_shards_alone_need_no_folder_of_their_own(cochsep, monkeypatch, keys, folders):
    outputs = []
    monkeypatch.setattr(separate, "run", lambda keys: outputs.append(keys.output.name))
    assert cochsep("separate", "-m", "input=in", "output=a,b", *keys.split()).status == 0
    assert [re.sub("_[0-9a-f]{8}$", "", name) for name in outputs] == folders


def test_a_sweep_may_carry_a_key_that_only_some_of_its_jobs_use(train, monkeypatch):
    monkeypatch.setattr("cochsep.cli.train.run", lambda *job: None)
    assert "2 finished" in train("-m", "svm.solver=libsvm,compact", "output=o").out
    refused = train("-m", "svm.solver=libsvm", "seed=1,2", "output=o")
    assert refused.out.count("svm.vectors has no effect with svm.solver=libsvm") == 2


def test_spellings_of_one_training_are_one_job(train, monkeypatch):
    outputs = set()
    monkeypatch.setattr("cochsep.cli.train.run", lambda keys, *_: outputs.add(keys.output))
    train("-m", "svm.C=1,1.0,[1]", "output=o")
    train("-m", "svm.C=1", "seed=0", "features=[pitch,gfcc]", "device=cpu", "output=o")
    assert len(outputs) == 1
    train("-m", "svm.C=1.0000001", "output=o")
    assert len(outputs) == 2


def test_swept_paths_may_hold_commas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a=1,b=2", "a=1,b=3"):
        Path(name).mkdir()
        shutil.copy(PRETRAINED / "stops/model.json", name)
    assert with_quoted_paths(["model=a=1,b=2,a=1,b=3"], True) == ['model="a=1,b=2","a=1,b=3"']
    assert with_quoted_paths(["corpus=[a=1,b=2, a=1,b=3]"], False) == [
        'corpus=["a=1,b=2","a=1,b=3"]'
    ]
    assert task_of_model("a=1,b=2,a=1,b=3") == task_of_model(".") == "stops"
