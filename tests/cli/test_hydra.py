"""Hydra as its users know it: flags, experiment files, stored configs and the compose API."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import yaml

from cochsep.cli import notebook
from cochsep.cli.sources import CONF
from cochsep.cli.verbs import resolved
from cochsep.store.model_folder import PRETRAINED
from cochsep.tasks import TASKS
from tests.cli.sweeps import ROOT, read_json

WITHOUT_FILES = {}
GRID = "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '1,2'}}}"


def write(name, text):
    path = Path("mine", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# @package _global_\n{text}")


def seeds(folder):
    return sorted(read_json(path)["seed"] for path in Path(folder).glob("*/run.json"))


@pytest.fixture
def mix(cochsep, corpus):
    """The cheapest verb that writes a run."""
    return lambda *keys: cochsep("mix", f"corpus={corpus}", "mixing.count=1", *keys)


@pytest.fixture
def config(cochsep):
    def composed(*arguments):
        known = {} if "mine" in "".join(arguments) else WITHOUT_FILES
        if arguments not in known:
            outcome = cochsep(*arguments, "--cfg", "job")
            assert outcome.status == 0, outcome.err
            known[arguments] = yaml.safe_load(outcome.out)
        return known[arguments]

    return composed


@pytest.mark.parametrize(
    "keys", ["hydra.mode=MULTIRUN seed=1,2", "-cd mine +experiment=grid", "-cd mine -cn top"]
)
def test_the_mode_makes_a_sweep_whether_typed_or_in_a_file(mix, keys):
    write("experiment/grid", GRID)
    write("hydra/grid", GRID)
    write("top", "defaults: [{hydra: grid}, _self_]")
    assert "2 finished" in mix(*keys.split(), "output=o").out
    assert seeds("o") == [1, 2]


@pytest.mark.parametrize(
    "flags",
    [
        "--config-dir=mine experiment=a",
        "--config-dir mine --config-name experiment/a",
        "--config-path mine --config-name b",
        "--config-path=mine",
        "-cn mine/b.yaml",
    ],
)
def test_a_file_chooses_the_task_and_the_recipe(config, flags):
    for name in ("experiment/a", "b"):
        write(name, "task: stops\nrecipe: paper\nseed: 3")
    write("train", "defaults: [b, _self_]")
    found = config("train", "noise=n", *flags.split(), "bayes.odds=2")
    assert found == config(
        "train", "task=stops", "recipe=paper", "seed=3", "noise=n", "bayes.odds=2"
    )
    assert (found["method"], found["bank"]["channels"]) == ("onsets", 150)


@pytest.mark.parametrize(
    "text",
    [
        "recipe: paper\nfeatures: gfcc",
        "defaults:\n- override /recipe: paper\n- override /features: gfcc",
        "defaults:\n- /train\n- /recipe: paper\n- _self_\nfeatures: {names: [gfcc]}",
    ],
)
def test_a_recipe_in_a_file_brings_its_settings_and_a_typed_one_wins(config, text):
    write("experiment/a", text)
    keys = ["train", "-cd", "mine", "experiment=a"]
    assert config(*keys) == config("train", "recipe=paper", "features=gfcc")
    assert config(*keys, "recipe=default") == config("train", "features=gfcc")


def test_a_verbs_own_file_may_set_keys(config, tmp_path, monkeypatch):
    conf = shutil.copytree(CONF, tmp_path / "conf")
    with (conf / "stops/train.yaml").open("a") as file:
        file.write("seed: 7\n")
    monkeypatch.setattr("cochsep.cli.sources.CONF", conf)
    write("experiment/a", "task: stops")
    assert config("train", "-cd", "mine", "experiment=a")["seed"] == 7


def test_a_users_recipe_is_recorded_under_its_own_name(config):
    write("recipe/wide", "defaults: [default, _self_]\nsvm: {vectors: 64}")
    found = config("train", "-cd", "mine", "recipe=wide")
    assert found == config("train", "svm.vectors=64") | {"recipe": "wide"}


def test_a_model_in_a_file_brings_its_task(config):
    write("experiment/a", f"model: {PRETRAINED / 'talkers'}")
    assert config("evaluate", "-cd", "mine", "experiment=a")["task"] == "talkers"


def test_a_copy_of_a_bundled_experiment_is_found_before_it(config):
    write("experiment/train_paper_stops", "seed: 5")
    assert config("train", "-cd", "mine", "experiment=train_paper_stops")["seed"] == 5


@pytest.mark.parametrize("name", sorted(path.stem for path in CONF.glob("experiment/*.yaml")))
def test_a_bundled_experiment_is_valid(name, tmp_path, monkeypatch):
    verb = name.partition("_")[0]
    monkeypatch.setattr(f"cochsep.cli.{verb}.run", lambda *job: "ran")
    with notebook.initialize():
        values = hydra.compose(verb, [f"experiment={name}", "corpus=c", f"output={tmp_path}"])
    asked = yaml.safe_load((CONF / f"experiment/{name}.yaml").read_text())
    assert {key: values[key] for key in ("task", "recipe") if key in asked}.items() <= asked.items()
    assert notebook.run(verb, values) == "ran"


def test_hydras_folders_serve_as_output(mix):
    assert mix("hydra.run.dir=a, é").status == 0
    assert read_json("a, é/run.json")["config"]["output"] == "a, é"
    write("experiment/a", "hydra: {sweep: {dir: 'at/${now:%f}'}, run: {dir: unused}}")
    assert mix("-cd", "mine", "experiment=a", "-m", "seed=1,2").status == 0
    (folder,) = Path("at").iterdir()
    assert seeds(folder) == [1, 2]
    assert mix("-cd", "mine", "experiment=a", "output=typed/${seed}").status == 0
    assert {path.name for path in Path().iterdir()} == {"a, é", "at", "mine", "typed"}
    assert Path("typed/0/run.json").exists()


def test_a_finished_runs_config_runs_again(cochsep, corpus):
    shutil.copytree(corpus, "c=${x}")
    cochsep("mix", "corpus=c=${x}", "mixing.count=1", "seed=4", "output=first")
    outcome = cochsep("mix", "-cp", "first/.hydra", "-cn", "config", "output=second")
    assert outcome.status == 0, outcome.err
    assert read_json("second/run.json")["request"] == read_json("first/run.json")["request"]


def test_a_sweeps_stored_config_runs_again(cochsep, mix):
    write("experiment/grid", GRID)
    mix("-cd", "mine", "experiment=grid", "mixing.snr_db=0,5", "output=first")
    assert "4 finished" in cochsep("mix", "-cn", "first/multirun.yaml", "output=second").out
    assert seeds("second") == seeds("first") == [1, 1, 2, 2]


def test_another_programs_hydra_files_are_kept(mix):
    files = [Path("o/multirun.yaml"), Path("o/.hydra/config.yaml")]
    files[1].parent.mkdir(parents=True)
    for file in files:
        file.write_text("mine: 1")
    assert "multirun.yaml: was not written by cochsep" in mix("-m", "output=o").err
    assert mix("output=o").status == 0
    assert {file.read_text() for file in files} == {"mine: 1"}


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_sweeps_record_follows_the_sweep_until_it_is_edited(mix, has_ledger):
    record = Path("o/multirun.yaml")
    mix("-m", "seed=1", "output=o")
    if not has_ledger:
        shutil.rmtree("o/.cochsep")
    mix("-m", "seed=2", "output=o")
    assert "seed=2" in record.read_text()
    record.write_text(text := f"{record.read_text()}# Mine.")
    if not has_ledger:
        shutil.rmtree("o/.cochsep")
        for job in Path("o/.jobs").iterdir():
            os.utime(job, (0, 0))
    for _ in range(2):
        assert mix("-m", "seed=3", "output=o").status == 0
        assert record.read_text() == text


def test_a_job_is_known_by_its_config_and_not_its_spelling(cochsep, mix, corpus):
    mix("-m", "mixing.snr_db=5", "output=grid")
    write("experiment/a", f"corpus: [{os.path.relpath(corpus)}/]\nmixing: {{count: 1}}")
    keys = ["-m", "-cd", "mine", "experiment=a", "mixing.snr_db=5.0", "seed=0,1", "output=grid"]
    assert "2 finished" in cochsep("mix", *keys).out
    assert seeds("grid") == [0, 1]


def test_swept_experiments_may_choose_a_task_that_they_share(cochsep, labelled):
    for name, level in (("a", 0), ("b", 5)):
        write(f"experiment/{name}", f"task: stops\nmixing: {{count: 1, snr_db: {level}}}")
    keys = ["-m", "-cd", "mine", "experiment=a,b", *labelled[1:], "output=o"]
    assert "2 finished" in cochsep("mix", *keys).out


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("defaults:\n- override /hydra/launcher: submitit_local", "-m experiment=a,b", "launcher"),
        ("hydra: {sweeper: {params: {seed: '1,2'}}}", "-m experiment=b,a", "change the sweeper"),
        ("task: stops", "-m experiment=b,a", "task cannot be swept"),
        ("task: stop", "experiment=a", "must be one of unvoiced, "),
        ("task: denoise", "experiment=a", "task=speech"),
        ("", "task=enhance", "task=speech"),
        ("sed: 1", "experiment=a", "sed is not a setting"),
        ("seed: [1", "experiment=a", "a.yaml"),
        ("- 1", "experiment=a", "holds a list"),
        ("", "experiment=c", "Choose from: a, b"),
        ("", "-cn absent", "absent"),
        ("", "-cp absent", "absent: is not a folder"),
        ("", "hydra.run.dir=p", "the same setting"),
        ("", "-m hydra.sweep.subdir=x", "named by its settings"),
        ("", "--cgf", "'--cgf' is not of the form"),
    ],
)
def test_a_mistake_in_a_config_gives_one_line_and_runs_nothing(mix, text, keys, cause):
    if "submitit" in text:
        pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    write("experiment/a", text)
    write("experiment/b", "seed: 1")
    (line,) = mix("-cd", "mine", "output=o", *keys.split()).err.splitlines()
    assert cause in line
    assert not list(Path().rglob("run.json"))


@pytest.mark.parametrize("choice", ["recipe=paper", "features=gfcc", "pitch=correlogram"])
def test_a_choice_that_a_stored_config_would_undo_is_refused(cochsep, config, choice):
    write("stored", json.dumps(config("train")))
    assert (
        f"{choice} would have no effect" in cochsep("train", "-cn", "mine/stored.yaml", choice).err
    )


def test_a_launcher_in_a_file_gets_the_preset(cochsep):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    write("experiment/a", "launcher: slurm\nhydra: {launcher: {mem_gb: 3}}")
    shown = cochsep("mix", "-cd", "mine", "experiment=a", "-c", "hydra", "-p", "hydra.launcher")
    launcher = yaml.safe_load(shown.out)
    assert (launcher["mem_gb"], launcher["name"]) == (3, "cochsep")


def test_help_lists_only_a_verbs_own_groups(cochsep):
    def groups(*arguments):
        listed = cochsep(*arguments, "--help").out.partition("GROUP=OPTION:")[2]
        return dict(line.split(": ") for line in listed.splitlines() if ": " in line)

    sweeping = {"launcher", "sweeper"}
    assert groups("cache") == {}
    assert groups("separate").keys() == sweeping
    assert groups("train", "task=stops").keys() == {"recipe", "experiment", *sweeping}
    assert groups("evaluate").keys() == {"pitch", "experiment", *sweeping}
    assert all(name.startswith("study_") for name in groups("study")["experiment"].split(", "))


def test_recipe_is_a_plain_key_where_it_chooses_a_bundled_model(config):
    assert config("separate", "recipe=paper")["recipe"] == "paper"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tr", "train"),
        ("train svm.fo", "svm.folds="),
        ("train corpus=a,b task=stops bay", "bayes."),
        ("train -m -cd mine experiment=my", "experiment=my_own"),
        ("train -cd mine experiment=my_own recipe=p", "recipe=paper"),
        ("separate feat", ""),
        ("train task=nonsense s", ""),
    ],
)
def test_the_shell_completes_verbs_keys_and_options(cochsep, monkeypatch, line, expected):
    write("experiment/my_own", "task: stops")
    monkeypatch.setenv("COMP_LINE", f"cochsep {line}")
    status, out, err = cochsep("-sc", "query=bash")
    assert (status, out.strip(), err) == (0, expected, "")


def test_hydras_information_needs_no_torch():
    """In a process of its own, since Hydra also takes over the logging."""
    code = """if True:
        import sys
        from cochsep.cli.dispatch import run_command
        for line in ("train task=stops --info", "study -h", "mix --hydra-help", "-sc install=bash"):
            assert run_command(line.split()) == 0
        assert "torch" not in sys.modules"""
    out = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert out.returncode == 0, out.stderr
    for text in ("-F hydra_bash_completion cochsep", "--config-dir", "recipe/default", "rivals"):
        assert text in out.stdout


def test_a_notebook_composes_and_runs_what_the_command_would(config, corpus):
    write("experiment/a", "task: stops\nrecipe: paper")
    with notebook.initialize("mine"):
        stops = hydra.compose("train", ["experiment=a"])
        mixing = hydra.compose("mix", [f"corpus={corpus}", "output=a (1)"])
    assert resolved(stops) == config("train", "task=stops", "recipe=paper")
    mixing.mixing.count = 1
    notebook.run("mix", mixing)
    assert len(list(Path("a (1)/s1").iterdir())) == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train network.bfloat16=true", "no effect without network.train=true"),
        ("train recipe=paper network.steps=5", "no effect unless a stage uses the network"),
        ("train tandem.passes=5", "no effect without tandem.train=true"),
        ("train pitch=tandem pitch.sharpness=2", "no effect with pitch.salience=tandem"),
        ("train svm.C=1 svm.gamma=1 svm.folds=3", "no effect with one svm.C"),
        ("train task=stops bayes.odds=2", "no effect with recipe=default"),
        ("train task=stops recipe=paper seed=1", "no effect with recipe=paper"),
        ("train task=talkers method=clustering", "method is the recipe's own"),
        ("train task=talkers clustering.beam=2", "no effect with recipe=default"),
        ("train task=talkers network.steps=2", "no effect without network.train=true"),
        ("train task=talkers recipe=paper network.uses=2", "no effect with recipe=paper"),
        ("evaluate estimates=e allow_heard=true", "no effect with estimates="),
        ("evaluate mixtures=m seed=1", "no effect with mixtures="),
        ("separate input=a save=analysis format=wav16", "no effect unless save="),
        ("study noise=n", "noise is not a setting"),
        ("demo seed=1", "seed is not a setting"),
        ("cache unused_days=3", "no effect without clear=true"),
        ("mix mixing.noise_snr_db=3", "no effect without noise="),
        ("study recipe=default", "recipe is not a setting"),
        ("study +network.steps=2", "network is not a setting"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(cochsep, line, cause):
    verb, *keys = line.split()
    keys += ["output=o"] * (verb != "cache")
    keys += ["corpus=c"] * (verb not in ("cache", "demo", "separate") and "mixtures=m" not in keys)
    assert cause in cochsep(verb, *keys).err


@pytest.mark.parametrize("task", TASKS)
def test_no_recipe_is_refused_for_its_own_settings(cochsep, monkeypatch, task):
    """Nor is the config that it stores, which spells out every key."""
    monkeypatch.setattr("cochsep.cli.train.run", lambda *job: None)
    for recipe in CONF.glob(f"{task}/recipe/*.yaml"):
        cochsep("train", f"task={task}", f"recipe={recipe.stem}", "corpus=c", "output=o")
        again = cochsep("train", "-cn", "o/.hydra/config.yaml", f"recipe={recipe.stem}")
        assert again.status == 0, again.err
        assert yaml.safe_load(Path("o/.hydra/config.yaml").read_text())["recipe"] == recipe.stem
