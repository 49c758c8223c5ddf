"""Time ``cochsep separate`` on a folder of real mixtures, against SciPy's filterbank alone.

The command runs in a process of its own, so its time includes start-up, decoding and writing. The
same command on one file shows how much of that is start-up. SciPy gets the faster of two ways to
call it, on audio that is already in memory.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.signal import oaconvolve

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.data.audio import read_speech
from cochsep.data.corpus import read_corpus
from cochsep.data.mixing import plan_mixtures
from cochsep.data.premixed import write_premixed
from cochsep.settings import TASKS, MixingSettings


def time_command(source: Path, task: str, device: str, threads: int) -> tuple[float, float]:
    """Give the CPU and wall seconds of one run."""
    with tempfile.TemporaryDirectory() as output:
        keys = [f"input={source}", f"output={output}", f"task={task}", f"device={device}"]
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "cochsep", "separate", *keys],
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            check=True,
            capture_output=True,
        )
        after, wall_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall_s


def time_scipy(waveforms: list[np.ndarray], at_once: bool) -> tuple[float, float]:
    """Give the CPU and wall seconds of filtering with all channels in one call, or one by one."""
    taps = GammatoneBank().taps.numpy()
    cpu, wall = time.process_time(), time.perf_counter()
    for waveform in waveforms:
        if at_once:
            oaconvolve(waveform[None], taps, axes=1)
        else:
            np.stack([oaconvolve(waveform, channel) for channel in taps])
    return time.process_time() - cpu, time.perf_counter() - wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="speaker folders to mix")
    parser.add_argument("--mixtures", type=int, default=120)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        plans = plan_mixtures(read_corpus([args.corpus]), MixingSettings(count=args.mixtures), 0)
        write_premixed(Path(scratch), plans)
        folder = Path(scratch, "mix_clean")
        files = sorted(folder.iterdir())
        waveforms = [read_speech(path).double().numpy() for path in files]
        work = {
            "SciPy, one call": lambda: time_scipy(waveforms, at_once=True),
            "SciPy, a call per channel": lambda: time_scipy(waveforms, at_once=False),
        }
        for task, threads in product(TASKS, args.threads):
            name = f"task={task}, threads: {threads}"
            work[name] = partial(time_command, folder, task, args.device, threads)
        work["of which start-up"] = partial(time_command, files[0], "unvoiced", args.device, 1)
        runs = [{name: run() for name, run in work.items()} for _ in range(args.repeats)]

    audio_s = sum(map(len, waveforms)) / SAMPLE_RATE
    times = {name: [median(run[name][i] for run in runs) for i in (0, 1)] for name in work}
    scipy_s = min(cpu_s for name, (cpu_s, _) in times.items() if name.startswith("SciPy"))
    table = Table("", "CPU s per s of audio", "Against SciPy", "Wall s")
    for name, (cpu_s, wall_s) in times.items():
        table.add_row(name, f"{cpu_s / audio_s:.4f}", f"{cpu_s / scipy_s:.2f}", f"{wall_s:.1f}")
    Console().print(f"{len(files)} mixtures, {audio_s:.0f} s, median of {args.repeats}", table)


if __name__ == "__main__":
    main()
