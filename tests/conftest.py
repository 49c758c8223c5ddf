import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import soundfile

from cochsep import Separator
from cochsep.cli.demo import CLIPS
from cochsep.cli.main import main
from cochsep.data.audio import read_speech
from cochsep.data.mixing import mix
from tests.signals import RATE, talker


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_command(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["cochsep", *map(str, arguments)])
        patch.setenv("HYDRA_FULL_ERROR", "0")
        return main()


@pytest.fixture
def cochsep(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Outcome(run_command(*arguments), *capsys.readouterr())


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
