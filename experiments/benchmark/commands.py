"""Whole commands, each in a process of its own: start-up, decoding and writing included."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import baseline
import torch
from measure import seconds
from rich.table import Table

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.mixing import MixturePlan
from cochsep.corpora.premixed import write_premixed
from cochsep.formats.audio import read_speech
from cochsep.store.folder import Folder
from cochsep.tasks import TASKS

# A child's peak memory starts at its parent's, so a small process stands between the two.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def run_command(*keys: str, threads: int | None = None) -> tuple[float, float, float]:
    """Give a command's CPU seconds, wall seconds and peak MB."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads or torch.get_num_threads())}
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "cochsep", *keys]
    with tempfile.TemporaryDirectory() as output:
        started = time.perf_counter()
        done = subprocess.run(
            [*command, f"output={output}"], env=environment, capture_output=True, text=True
        )
        wall_s = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(done.stderr)
    cpu_s, peak_mb = map(float, done.stdout.split())
    return cpu_s, wall_s, peak_mb


def task_table(plans: Sequence[MixturePlan], device: torch.device, repeats: int) -> Table:
    """Time ``separate`` on a folder, in turn with SciPy's filterbank on that audio in memory."""
    taps, runs, on = GammatoneBank().taps.numpy(), defaultdict(list), f"device={device}"
    with tempfile.TemporaryDirectory() as scratch:
        write_premixed(Folder(Path(scratch), "mix"), plans)
        files = sorted(Path(scratch, "mix_clean").iterdir())
        audio = [read_speech(path).double().numpy() for path in files]

        def scipy() -> None:
            for waveform in audio:
                baseline.filterbank(waveform, taps)

        for _ in range(repeats):
            runs["SciPy's filterbank"].append(
                (*[seconds(scipy, torch.device("cpu"), 1)] * 2, torch.nan)
            )
            for task in TASKS:
                runs[f"task={task}"].append(
                    run_command("separate", f"input={files[0].parent}", f"task={task}", on)
                )
        start_s = median(
            run_command("separate", f"input={files[0]}", on)[0] for _ in range(repeats)
        )
    audio_s = sum(map(len, audio)) / SAMPLE_RATE
    table = Table(
        "",
        "CPU ms per s",
        "Against SciPy",
        "Times real time",
        "Peak MB",
        title=f"{len(files)} files, {audio_s:.0f} s",
        caption=f"Of each command, start-up is {start_s:.1f} CPU s",
    )
    for name, results in runs.items():
        cpu_s, wall_s, peak = map(median, zip(*results, strict=True))
        ratio = cpu_s / median(result[0] for result in runs["SciPy's filterbank"])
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
                for value in run_command("train", f"corpus={corpus}", f"device={device}", *keys)
            ),
        )
    return table
