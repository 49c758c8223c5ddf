"""Whole commands, each in a process of its own: start-up, decoding and writing included."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import baseline
import numpy as np
import soundfile
import torch
from measure import seconds
from rich.table import Table

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.mixing import MixturePlan
from cochsep.corpora.premixed import write_premixed
from cochsep.formats.audio import read_speech
from cochsep.store.folder import Folder

# A child's peak memory starts at its parent's, so a small process stands between the two.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def run_command(*keys: str, threads: int | None = None) -> tuple[float, float, float]:
    """Run a verb into a folder that is thrown away."""
    with tempfile.TemporaryDirectory() as output:
        return run_python("-m", "cochsep", *keys, f"output={output}", threads=threads)


def run_python(*arguments: str, threads: int | None = None) -> tuple[float, float, float]:
    """Give a program's CPU seconds, wall seconds and peak MB."""
    count = str(threads or torch.get_num_threads())
    environment = os.environ | {"OMP_NUM_THREADS": count, "MKL_NUM_THREADS": count}
    command = [sys.executable, "-c", _METER, sys.executable, *arguments]
    started = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    wall_s = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(done.stderr)
    cpu_s, peak_mb = map(float, done.stdout.split())
    return cpu_s, wall_s, peak_mb


def _mixtures(folder: Path, plans: Sequence[MixturePlan]) -> tuple[list[Path], list[np.ndarray]]:
    write_premixed(Folder(folder, "mix"), plans)
    files = sorted((folder / "mix_clean").iterdir())
    return files, [read_speech(path).double().numpy() for path in files]


def _scipy_s(audio: Sequence[np.ndarray]) -> float:
    """Time the yardstick: SciPy's filterbank alone, in float64, on audio in memory."""
    taps = GammatoneBank().taps.numpy()
    return sum(
        seconds(partial(baseline.filterbank, waveform, taps), torch.device("cpu"), 1)
        for waveform in audio
    )


def paper_table(plans: Sequence[MixturePlan], device: torch.device) -> Table:
    """Time the 2012 system on a folder, and on that audio as one file. SciPy runs between them."""
    on, paper = f"device={device}", "recipe=paper"
    with tempfile.TemporaryDirectory() as scratch:
        files, audio = _mixtures(Path(scratch), plans)
        audio_s, long = sum(map(len, audio)) / SAMPLE_RATE, Path(scratch, "long.wav")
        soundfile.write(long, np.concatenate(audio), SAMPLE_RATE, "FLOAT")
        soundfile.write(
            start := Path(scratch, "start.wav"), np.resize(audio[0], 180_000), SAMPLE_RATE
        )
        run_command(
            "separate", f"input={start}", paper, on
        )  # Long enough to fill the compiler's cache.
        commands = {
            f"separate {paper}, {len(files)} files": (
                "separate",
                f"input={files[0].parent}",
                paper,
            ),
            f"separate {paper}, one file": ("separate", f"input={long}", paper),
            f"features, {len(files)} files": ("features", f"input={files[0].parent}"),
        }
        columns = "", "CPU ms per s", "SciPy's", "Against SciPy", "Peak MB"
        table, before_s = (
            Table(*columns, title=f"{audio_s:.0f} s, start-up included"),
            _scipy_s(audio),
        )
        for name, keys in commands.items():
            (cpu_s, _, peak), after_s = run_command(*keys, on), _scipy_s(audio)
            scipy_s, before_s = (before_s + after_s) / 2, after_s
            times = (f"{1e3 * time_s / audio_s:.0f}" for time_s in (cpu_s, scipy_s))
            table.add_row(name, *times, f"{cpu_s / scipy_s:.1f}", f"{peak:.0f}")
    return table


def task_table(
    plans: Sequence[MixturePlan],
    tasks: Sequence[str],
    device: torch.device,
    repeats: int,
    *,
    joined: bool = False,
) -> Table:
    """Time ``separate`` on a folder or as one file, in turn with SciPy's filterbank in memory."""
    runs, on = defaultdict(list), f"device={device}"
    with tempfile.TemporaryDirectory() as scratch:
        files, audio = _mixtures(Path(scratch), plans)
        given = Path(scratch, "long.wav") if joined else files[0].parent
        if joined:
            soundfile.write(given, whole := np.concatenate(audio), SAMPLE_RATE, "FLOAT")
            # SciPy holds every channel's whole response, so it too gets chunks of 30 s.
            audio = np.split(whole, range(30 * SAMPLE_RATE, len(whole), 30 * SAMPLE_RATE))
        for _ in range(repeats):
            runs["SciPy's filterbank"].append((*[_scipy_s(audio)] * 2, torch.nan))
            for task in tasks:
                runs[f"task={task}"].append(
                    run_command("separate", f"input={given}", f"task={task}", on)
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
        title=f"{'One file' if joined else f'{len(files)} files'}, {audio_s:.0f} s",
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
