"""What the tests of sweeps share."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.conftest import PATIENCE_S

ROOT = Path(__file__).parents[2]
TINY = ["recipe=paper", "bank.channels=3", "mixing.count=3", "svm.gamma=0.05", "svm.vectors=16"]
TINY += ["pitch=correlogram"]  # The recipe's own tracker would have to be fitted first.
WATCHED = ["features=none", "+features.custom.w._target_=tests.custom_features.watched", "svm.C=1"]


def read_json(*parts):
    return json.loads(Path(*parts).read_text())


def read_report(folder):
    return list(csv.DictReader(Path(folder, "report.csv").read_text().splitlines()))


def written(folder):
    """Give the time at which each of a sweep's models was written."""
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(folder).glob("*/model.json")}


@contextmanager
def started(*arguments, **variables):
    """Run the command in a process group of its own, which is killed afterwards."""
    paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    with subprocess.Popen(
        [sys.executable, "-m", "cochsep", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": paths} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(what, process):
    """Wait for a file, or for a function to give true."""
    deadline = time.monotonic() + PATIENCE_S
    while not (what() if callable(what) else Path(what).exists()):
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def held(lock):
    """Hold a lock in another process, until the block ends or the process is killed."""
    code = "import sys, pathlib; from cochsep.store.locks import locked\n"
    code += "with locked(pathlib.Path(sys.argv[1])): print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, lock], cwd=ROOT, **pipes) as process:
        process.stdout.readline()
        yield process
