import logging
import os
import random
import runpy
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import hypothesis
import numpy as np
import pytest
import soundfile
import torch

from cochsep import Separator
from cochsep.cli.main import main
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.mixing import mix
from cochsep.formats.audio import read_speech
from tests.signals import RATE, noise, talker

# Test processes run side by side, and their threads would only fight for the cores.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

# Property tests draw no examples by chance, and a slow machine does not fail them.
hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
    max_examples=60,
)
hypothesis.settings.load_profile("repeatable")

PATIENCE_S = 900
"""How long a test waits for another process. It only ends a hang, so no machine is that slow."""

SCRIPTS = Path(__file__).parents[1] / "experiments"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def complaints(err):
    """Give the lines of standard error, but for those that name the device and the solver."""
    return [line for line in err.splitlines() if not line.startswith(("Running on", "Fitting the"))]


def run_command(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["cochsep", *map(str, arguments)])
        patch.setenv("HYDRA_FULL_ERROR", "0")
        return main()


def _seed():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Seed the fixtures that several tests share, which are made before ``fresh_state``."""
    _seed()


@pytest.fixture(autouse=True)
def fresh_state():
    """Start each test from the same random state, and undo the command's set-up of logging."""
    _seed()
    log = logging.getLogger("cochsep")
    log.setLevel(logging.NOTSET)
    log.handlers, log.propagate = [], True


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep every test, and every process that it starts, away from the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COCHSEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("COCHSEP_TRUST", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def pages_without_examples():
    """Their pictures would double the time of every small evaluation. tests/pages has them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cochsep.pages.page.EXAMPLES_OF_EACH_KIND", 0)
        yield


@pytest.fixture
def cochsep(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Outcome(run_command(*arguments), *capsys.readouterr())


@pytest.fixture
def script(capfd, tmp_path, monkeypatch):
    """Run a script of experiments/ here, in an empty folder, and give what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SCRIPTS)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(SCRIPTS / name), run_name="__main__")
        return capfd.readouterr().out

    return run


@pytest.fixture(scope="session")
def recordings():
    if "COCHSEP_DATA" not in os.environ:
        pytest.skip("COCHSEP_DATA does not name a folder of real recordings")
    return Path(os.environ["COCHSEP_DATA"]).resolve()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Eight synthetic speakers with two utterances each."""
    root = tmp_path_factory.mktemp("corpus")
    for speaker in range(8):
        (root / f"voice{speaker}").mkdir()
        for take in range(2):
            wave = talker(10 * speaker + take, 1.0 + 0.2 * take)
            soundfile.write(root / f"voice{speaker}" / f"take{take}.flac", wave.numpy(), RATE)
    return root


@pytest.fixture(scope="session")
def speech():
    """The demo's mixture."""
    return mix(read_speech(CLIPS / "talker1.flac"), read_speech(CLIPS / "talker2.flac")).waveform


@pytest.fixture(scope="session")
def bundled():
    return Separator.load(device="cpu")


@pytest.fixture(scope="session")
def paper_model(tmp_path_factory, corpus):
    """The paper's recipe, with few channels and mixtures."""
    folder = tmp_path_factory.mktemp("paper")
    keys = ["recipe=paper", "bank.channels=6", "mixing.count=10", "svm.folds=2", "svm.vectors=48"]
    keys += ["development_share=0.25", "device=cpu"]
    assert run_command("train", f"corpus={corpus}", f"output={folder}", *keys) == 0
    return folder


@pytest.fixture(scope="session", params=["default", "paper"])
def separator(request):
    if request.param == "default":
        return request.getfixturevalue("bundled")
    return Separator.load(model=request.getfixturevalue("paper_model"), device="cpu")


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """Keys for a corpus of the demo's labelled clip under two names, and for two noises."""
    root = tmp_path_factory.mktemp("labelled")
    for speaker in ("ann", "bea"):
        (root / "speech" / speaker).mkdir(parents=True)
        for suffix in (".flac", ".phn"):
            shutil.copy(CLIPS / f"talker1{suffix}", root / "speech" / speaker / f"take{suffix}")
    (root / "noise").mkdir()
    for seed in (1, 2):
        pulses = noise(2 * RATE, seed=seed) * (
            0.001 + (torch.arange(2 * RATE) % (2500 + 500 * seed) < 600)
        )
        soundfile.write(root / "noise" / f"pulses{seed}.wav", 0.1 * pulses.numpy(), RATE)
    return ["task=stops", f"corpus={root / 'speech'}", f"noise={root / 'noise'}"]


@pytest.fixture(scope="session")
def noisy_speech():
    return mix(read_speech(CLIPS / "talker1.flac"), noise(RATE).float(), 35.0).waveform


@pytest.fixture(scope="session")
def bundled_stops():
    return Separator.load("stops", device="cpu")


@pytest.fixture(scope="session")
def paper_stops_model(tmp_path_factory, labelled):
    """The paper's recipe, with half of its channels."""
    folder = tmp_path_factory.mktemp("paper_stops")
    keys = ["recipe=paper", "bank.channels=75", "onsets.min_channels=5"]
    assert run_command("train", *labelled, f"output={folder}", *keys, "device=cpu") == 0
    return folder


@pytest.fixture(scope="session", params=["default", "paper"])
def stops_separator(request):
    if request.param == "default":
        return request.getfixturevalue("bundled_stops")
    return Separator.load(model=request.getfixturevalue("paper_stops_model"), device="cpu")


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    """A room whose sound arrives after 20 ms, with one echo of half its size 50 ms later."""
    folder, response = tmp_path_factory.mktemp("rooms"), torch.zeros(1600)
    response[320], response[1120] = 0.5, 0.25
    soundfile.write(folder / "echo.wav", response.numpy(), RATE)
    return folder
