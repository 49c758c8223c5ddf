"""Whole commands, each in a process of its own: start-up, decoding and writing included."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import baseline
import torch
from measure import seconds
from rich.table import Table

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.data.audio import read_speech
from cochsep.data.mixing import MixturePlan
from cochsep.data.premixed import write_premixed
from cochsep.settings import TASKS


def _run(*keys: str) -> tuple[float, float, float]:
    """Give a command's CPU seconds, wall seconds and peak MB."""
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with tempfile.TemporaryDirectory() as output, tempfile.TemporaryFile("w+") as log:
        command, started = (
            [sys.executable, "-m", "cochsep", *keys, f"output={output}"],
            time.perf_counter(),
        )
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read())
    return usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss / 1024


def task_table(plans: Sequence[MixturePlan], device: torch.device, repeats: int) -> Table:
    """Time ``separate`` on a folder, in turn with SciPy's filterbank on that audio in memory."""
    taps, runs = GammatoneBank().taps.numpy(), {}
    with tempfile.TemporaryDirectory() as scratch:
        write_premixed(Path(scratch), plans)
        files = sorted(Path(scratch, "mix_clean").iterdir())
        audio = [read_speech(path).double().numpy() for path in files]
        inputs = {f"task={task}": (task, files[0].parent) for task in TASKS}
        for _ in range(repeats):
            scipy_s = seconds(
                lambda: [baseline.filterbank(a, taps).shape for a in audio], torch.device("cpu"), 1
            )
            runs.setdefault("SciPy's filterbank", []).append((scipy_s, scipy_s, torch.nan))
            for name, (task, source) in (
                inputs | {"Start-up and one file": ("unvoiced", files[0])}
            ).items():
                runs.setdefault(name, []).append(
                    _run("separate", f"input={source}", f"task={task}", f"device={device}")
                )
    audio_s, medians = (
        sum(map(len, audio)) / SAMPLE_RATE,
        {n: [*map(median, zip(*r, strict=True))] for n, r in runs.items()},
    )
    table = Table(
        "",
        "CPU ms per s",
        "Against SciPy",
        "Times real time",
        "Peak MB",
        title=f"{len(files)} files, {audio_s:.0f} s",
    )
    for name, (cpu_s, wall_s, peak) in medians.items():
        ratio = cpu_s / medians["SciPy's filterbank"][0]
        table.add_row(
            name,
            f"{1e3 * cpu_s / audio_s:.1f}",
            f"{ratio:.2f}",
            f"{audio_s / wall_s:.0f}",
            f"{peak:.0f}",
        )
    return table


def training_table(corpus: Path, mixtures: int, device: torch.device) -> Table:
    """Time ``train`` with nothing cached, once for each recipe."""
    table = Table("Recipe", "CPU s", "Wall s", "Peak MB", title=f"Training on {mixtures} mixtures")
    for recipe in ("default", "paper"):
        keys = [f"recipe={recipe}", f"mixing.count={mixtures}", "svm.solver=compact", "cache=null"]
        table.add_row(
            recipe,
            *(
                f"{value:.0f}"
                for value in _run("train", f"corpus={corpus}", f"device={device}", *keys)
            ),
        )
    return table
