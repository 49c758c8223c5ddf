"""Measure how the time and the peak memory of ``cochsep separate`` grow with a dataset.

The audio is the demo's two voices, mixed and looped. Each run is a process of its own on one CPU
thread, and a run on a single file gives the start-up time, which is taken off the rates.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import soundfile

RATE = 16_000


def write_dataset(folder: Path, count: int, seconds: float) -> None:
    """Write consecutive stretches of the loop, a thousand to a folder."""
    clips = [files("cochsep") / f"pretrained/demo/talker{n}.flac" for n in (1, 2)]
    first, second = (soundfile.read(clip)[0] for clip in clips)
    loop, samples = (first + np.resize(second, len(first))) / 2, round(seconds * RATE)
    for index in range(count):
        path = folder / str(index // 1000) / f"{index}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        with soundfile.SoundFile(path, "w", RATE, 1) as file:
            # In blocks, since a child's peak memory counts its parent's.
            for block in range(0, samples, RATE):
                places = index * samples + np.arange(block, min(samples, block + RATE))
                file.write(loop.take(places % len(loop)))


def run(folder: Path, task: str) -> tuple[float, float]:
    """Give the CPU seconds and the peak resident megabytes of one run."""
    keys = [f"input={folder / 'in'}", f"output={folder / 'out'}", f"task={task}", "device=cpu"]
    with subprocess.Popen(
        [sys.executable, "-m", "cochsep", "separate", *keys],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdout=sys.stderr,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="unvoiced")
    parser.add_argument("--files", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--file-seconds", type=float, default=0.2)
    parser.add_argument("--minutes", type=float, nargs="*", default=[3, 30])
    args = parser.parse_args()

    datasets = [(count, args.file_seconds) for count in (1, *args.files)]
    datasets += [(1, 60 * minutes) for minutes in args.minutes]
    print("files  s each   CPU s  ms a file  CPU s per s  peak MB  CPU s to run again")
    start_up_s = None
    for count, seconds in datasets:
        with tempfile.TemporaryDirectory() as scratch:
            write_dataset(Path(scratch, "in"), count, seconds)
            (cpu_s, peak_mb), (again_s, _) = (run(Path(scratch), args.task) for _ in range(2))
        start_up_s = start_up_s or cpu_s
        each_s = (cpu_s - start_up_s) / count
        print(
            f"{count:5} {seconds:7g} {cpu_s:7.1f} {1000 * each_s:10.1f} {each_s / seconds:12.4f} "
            f"{peak_mb:8.0f} {again_s:19.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
