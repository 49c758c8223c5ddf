"""The manual is true: its commands and examples run, and its references are complete."""

import csv
import doctest
import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
import soundfile

from cochsep.cli.keys import VERBS, defaults
from cochsep.errors import ConfigError
from cochsep.tasks import TASKS
from tests.signals import RATE, talker

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("cochsep/**/*.py"))
    if "    >>> " in path.read_text("utf-8")
]
# Keys that shrink the work, for each of the tutorial's commands that starts so.
SHRINKING = {
    "train -m": "bank.channels=3 mixing.count=6 development_share=0.3 svm.vectors=8 svm.folds=2",
    "evaluate corpus": "mixing.count=2",
    "train task=talkers": "network.adaptation_steps=2 network.batch_size=1 mixing.count=2",
    "mix": "mixing.count=10",
}
WITH_THE_TOY = """
import json, sys
from cochsep import tasks
tasks.__path__.append("cochsep/tasks")
tasks.TASKS += ("toy",)
from cochsep.cli.dispatch import run_command
sys.exit(any(map(run_command, json.loads(sys.argv[1]))))
"""


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def commands(name):
    lines = "".join(blocks(name, "sh")).replace("\\\n", "").splitlines()
    assert all(line.startswith("cochsep ") for line in lines)
    return [line.removeprefix("cochsep ") for line in lines]


def first_column(name):
    """Give all that is written as code in the first column of a page's tables."""
    cells = re.findall(r"^\| (`.*?) \|", page(name), re.MULTILINE)
    return [code for cell in cells for code in re.findall("`(.*?)`", cell)]


def leaves(values, prefix=""):
    for key, value in values.items():
        nested = isinstance(value, dict) and value
        yield from leaves(value, f"{prefix}{key}.") if nested else [prefix + key]


@pytest.fixture
def corpora(corpus, tmp_path):
    (tmp_path / "speech").symlink_to(corpus)
    for seed, speaker in enumerate(("ann", "bea", "cy"), 500):
        (folder := tmp_path / "test-speech" / speaker).mkdir(parents=True)
        soundfile.write(folder / "take.flac", talker(seed, 0.8).numpy(), RATE)


@pytest.mark.usefixtures("corpora")
def test_the_first_walk_runs_and_leaves_the_files_that_it_names(cochsep):
    for command in commands("tutorial"):
        keys = next((more for start, more in SHRINKING.items() if command.startswith(start)), "")
        outcome = cochsep(*shlex.split(f"{command} {keys}"))
        assert outcome.status == 0, (command, outcome.err)

    rows = csv.DictReader(Path("runs/grid/report.csv").read_text().splitlines())
    assert sum(row["status"] == "finished" for row in rows) == 4
    named = re.findall(r"`((?:runs|scores|separated)/\S+?)`", page("tutorial"))
    named.remove("runs/grid/best")  # A name for a job's folder, and not a file.
    assert named
    assert [name for name in named if not Path(name).exists()] == []
    assert list(Path("runs/talkers/training").glob("*.png"))
    assert len(list(Path("runs/grid").glob("*/training/svm.png"))) == 4
    assert {"sdr", "estoi"} <= {
        *json.loads(Path("scores/talkers/scores.json").read_text())["intervals"]
    }


@pytest.mark.usefixtures("corpora")
def test_the_development_pages_toy_task_works(tmp_path):
    (tmp_path / "cochsep/tasks/toy").mkdir(parents=True)
    for code in blocks("development", "python"):
        if code.startswith("# cochsep/"):
            (tmp_path / code.split()[1]).write_text(code)
    listed = json.dumps([shlex.split(command) for command in commands("development")])
    script = f"import sys; sys.path[0] = {str(ROOT)!r}{WITH_THE_TOY}"

    subprocess.run([sys.executable, "-c", script, listed], cwd=tmp_path, check=True)

    # Halving a mixture of two unrelated, equally loud sources gains 3 dB.
    scores = json.loads((tmp_path / "scores/toy/scores.json").read_text())
    assert scores["snr_db"] > scores["mixture_snr_db"] + 1
    assert (tmp_path / "separated/ann/take/target.wav").is_file()
    assert (tmp_path / "demo/target.wav").is_file()


def test_the_reference_has_every_key_and_no_other():
    keys = set()
    for verb in VERBS:
        for task in TASKS:
            with suppress(ConfigError):  # Only one task has a study.
                keys.update(leaves(defaults(verb, task)))
    assert set(first_column("keys")) == keys


@pytest.mark.parametrize("entry", first_column("python"))
def test_a_documented_name_has_those_arguments_and_an_example(entry):
    name, called, listed = entry.rstrip(")").partition("(")
    found = resolve_name(f"cochsep.{name}")
    assert ">>> " in found.__doc__
    if called:
        arguments = [one for one in inspect.signature(found).parameters if one != "self"]
        assert ", ".join(arguments) == listed


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_docstrings_examples_hold(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted
    assert not failed


def test_the_python_pages_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("demo").mkdir()
    soundfile.write("demo/mixture.wav", talker(0, 0.5).numpy(), RATE)
    shutil.copytree(ROOT / "tests/released/stored/7a15495/models/unvoiced_paper", "runs/tandem")
    for code in blocks("python", "python"):
        exec(code, {})
    assert Path("results/mixture/unvoiced.flac").is_file()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
