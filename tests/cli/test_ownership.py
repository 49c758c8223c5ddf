"""No verb replaces a file that it did not write, or one that was changed since, unless asked."""

import os
import shutil
import time
from pathlib import Path

import pytest

from cochsep.tasks.unvoiced import scoring
from tests.cli.sweeps import TINY
from tests.conftest import run_command

QUICK = [*TINY, "features=ams", "svm.C=1"]
FILES = {
    "demo": "mixture.wav",
    "mix": "metadata.csv",
    "train": "svm.safetensors",
    "evaluate": "scores.csv",
    "report": "report.csv",
}
AS_FIRST_RELEASED = shutil.ignore_patterns(".*", "*.html", "*.tex")


@pytest.fixture(scope="module")
def made(tmp_path_factory, corpus):
    """Each verb's command, and the folder that it wrote."""
    root, data = tmp_path_factory.mktemp("made"), f"corpus={corpus}"
    model = f"model={root / 'train'}"
    commands = {
        "train": [data, *QUICK],
        "mix": [data, "mixing.count=2"],
        "evaluate": [data, model, "mixing.count=2", "allow_heard=true"],
        "report": [f"input={root / 'train'}"],
        "demo": [],
    }
    for verb, keys in commands.items():
        assert run_command(verb, *keys, f"output={root / verb}") == 0
    return {verb: ([verb, *keys, "output=out"], root / verb) for verb, keys in commands.items()}


def visible():
    hidden = (".cochsep", "checkpoints")
    paths = (path for path in Path("out").rglob("[!.]*") if path.parts[1] not in hidden)
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize("verb", FILES)
def test_a_users_file_is_replaced_only_when_asked(cochsep, made, verb):
    command, mine = made[verb][0], Path("out", FILES[verb])
    mine.parent.mkdir()
    mine.write_text("mine")
    outcome = cochsep(*command)
    assert (outcome.status, visible()) == (1, {mine: b"mine"})
    assert f"{mine}: would be lost" in outcome.err
    assert cochsep(*command, "overwrite=true").status == 0
    assert mine.read_bytes() != b"mine"


@pytest.mark.parametrize("ledger", [True, False])
@pytest.mark.parametrize(
    ("verb", "name"),
    [
        ("mix", "metadata.csv"),
        ("train", "svm.safetensors"),
        ("evaluate", "scores.csv"),
        ("evaluate", "scores.json"),
        ("report", "report.csv"),
    ],
)
def test_a_changed_file_stays(cochsep, made, verb, name, ledger):
    command, folder = made[verb]
    shutil.copytree(folder, "out", ignore=None if ledger else AS_FIRST_RELEASED)
    with Path("out", name).open("ab") as file:
        file.write(b"\n")
    os.utime(Path("out", name), (time.time() + 60,) * 2)
    if name == "scores.csv":
        Path("out/scores.json").unlink()  # Or else there is nothing to do.
    before, outcome = visible(), cochsep(*command)
    assert (outcome.status, visible()) == (1, before)
    assert f"{name}: would be lost" in outcome.err


@pytest.mark.parametrize(
    ("verb", "ledger"), [("mix", True), ("mix", False), ("report", False), ("demo", False)]
)
def test_a_verb_replaces_its_own_files(cochsep, made, verb, ledger):
    command, folder = made[verb]
    shutil.copytree(folder, "out", ignore=None if ledger else AS_FIRST_RELEASED)
    other = {"mix": [], "report": [f"input={made['evaluate'][1]}"], "demo": ["task=stops"]}[verb]
    before, outcome = visible(), cochsep(*command, *other)
    assert outcome.status == 0, outcome.err
    assert visible()[Path("out", FILES[verb])] != before[Path("out", FILES[verb])]


def test_a_failure_at_the_end_leaves_the_earlier_scores_whole(cochsep, made, monkeypatch):
    def draw(*_):
        raise OSError(28, "No space left on device")

    command, folder = made["evaluate"]
    shutil.copytree(folder, "out")
    monkeypatch.setattr(scoring, "draw", draw)
    before = visible()
    assert cochsep(*command, "seed=1", "overwrite=true").status == 1
    assert visible() == before


def test_overwriting_a_set_leaves_none_of_its_mixtures(cochsep, made):
    command, folder = made["mix"]
    shutil.copytree(folder, "out")
    assert cochsep(*command, "seed=1", "overwrite=true").status == 0
    rows = Path("out/metadata.csv").read_text().splitlines()[1:]
    assert {path.stem for path in Path("out").rglob("*.wav")} == {r.split(",")[0] for r in rows}


def test_an_edited_config_stays_and_an_untouched_one_follows_the_run(cochsep, made):
    command, config = made["mix"][0], Path("out/.hydra/config.yaml")
    cochsep(*command), cochsep(*command, "cache=elsewhere")
    assert "elsewhere" in config.read_text()
    config.write_text(mine := config.read_text() + "# My notes.\n")
    assert (cochsep(*command).status, config.read_text()) == (0, mine)


def test_scores_follow_a_table_of_sexes_that_was_found_unasked(cochsep, made, corpus):
    shutil.copytree(corpus, "corpus")
    command = [*made["evaluate"][0], "corpus=corpus"]
    Path("SPEAKERS.TXT").write_text("voice0 F")
    assert ["Already" in cochsep(*command).out for _ in range(2)] == [False, True]
    Path("SPEAKERS.TXT").write_text("voice0 M")
    assert "Wrote scores" in cochsep(*command).out
