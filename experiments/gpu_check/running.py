"""Run each check in a process of its own, since after a CUDA error nothing else would work."""

import faulthandler
import json
import multiprocessing
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

import torch

from cochsep.store.folder import read_lines
from experiments.gpu_check.checks import Bench, Figure

Check = Callable[[Bench], Iterator[Figure]]
_SHOW_STACK = signal.SIGURG  # A program that does not expect it, such as a compiler, ignores it.


class Outcome(NamedTuple):
    """What became of a check: ``passed``, ``FAILED``, ``out of time`` or still ``running``."""

    name: str
    status: str
    seconds: float
    figures: list[Figure]
    log: str


def _run(check: Check, bench: Bench, home: Path, threads: int) -> None:
    os.setpgid(0, 0)  # So that its workers end with it.
    os.chdir(home)
    log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for number in (1, 2):
        os.dup2(log, number)
    sys.stdout = sys.stderr = os.fdopen(log, "w", 1, "utf-8")
    faulthandler.enable(log)
    faulthandler.register(_SHOW_STACK, log)  # Workers that it forks inherit this.
    torch.set_num_threads(threads)
    try:
        with Path("figures").open("w", 1) as file:
            for figure in check(bench):
                print(json.dumps(figure), file=file)
    except BaseException:
        traceback.print_exc()
        sys.exit(1)


class _Job:
    def __init__(self, name: str, check: Check, bench: Bench, threads: int, until: float) -> None:
        self.name, self.until, self._started = name, until, time.monotonic()
        self._home = bench.depends_on.with_name(name.replace(" ", "_"))
        self._home.mkdir()
        (self._home / "log").touch()
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=_run, args=(check, bench, self._home, threads))
        self.process.start()
        self.shown = 0

    def outcome(self, status: str) -> Outcome:
        figures = [Figure(*row) for row in read_lines(self._home / "figures")]
        log = (self._home / "log").read_text("utf-8", "replace")
        status = status if all(figure.passes for figure in figures) else "FAILED"
        return Outcome(self.name, status, time.monotonic() - self._started, figures, log)

    def end(self) -> Outcome:
        late = self.process.is_alive()
        with suppress(ProcessLookupError):
            # The workers' stacks may be mixed up with each other, so its own comes again, last.
            for send in (os.killpg, os.kill) if late else ():
                send(self.process.pid, _SHOW_STACK)
                time.sleep(0.3)
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        failed = self.process.exitcode != 0
        outcome = self.outcome("out of time" if late else "FAILED" if failed else "passed")
        shutil.rmtree(self._home, ignore_errors=True)
        return outcome


def run_all(
    checks: Mapping[str, Check], bench: Bench, at_once: int, threads: int, until: float
) -> Iterator[Outcome]:
    """Yield each job's outcome whenever it has a new figure, and when it ends.

    Jobs that run in turn may each take three times an even share of the time left, and at most
    half of it, so one that hangs leaves time for the others.

    This process must not have used CUDA. ``until`` is by ``time.monotonic``.
    """
    waiting, running = list(checks.items()), []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                (name, check), now = waiting.pop(0), time.monotonic()
                if now >= until:
                    yield Outcome(name, "out of time", 0.0, [], "")
                else:
                    share = min(0.5, 3 / (1 + len(waiting))) if waiting and at_once == 1 else 1
                    running.append(_Job(name, check, bench, threads, now + share * (until - now)))
            wait([job.process.sentinel for job in running], 0.2)
            for job in list(running):
                if not job.process.is_alive() or time.monotonic() >= job.until:
                    running.remove(job)
                    yield job.end()
                elif len((so_far := job.outcome("running")).figures) > job.shown:
                    job.shown = len(so_far.figures)
                    yield so_far
    finally:
        for job in running:
            job.end()
