"""How fast the device is at full size, and where its time goes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch.profiler import profile

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.tasks import TASKS
from experiments.gpu_check.checks import Bench, Figure
from experiments.gpu_check.material import write_recordings, write_speakers

_ROOT = Path(__file__).parents[2]


def _timed(work: Callable[[], object], device: str) -> float:
    started = time.perf_counter()
    work()
    if device != "cpu":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started


def _sized(bench: Bench, on_gpu: int, on_cpu: int) -> int:
    """A rehearsal on the CPU gets very little to do."""
    return on_cpu if bench.device == "cpu" else on_gpu


def _model_speed(bench: Bench, separator: Separator) -> Iterator[Figure]:
    rows = _sized(bench, 40 if separator.model.heavy else 320, 1)
    batch = bench.speech.repeat(3)[: 3 * SAMPLE_RATE].expand(rows, -1).to(bench.device)
    work = partial(separator, batch, SAMPLE_RATE)
    first_s, *later_s = (_timed(work, bench.device) for _ in range(_sized(bench, 5, 2)))
    yield Figure("first call, s", first_s, None)
    yield Figure("times real time, from memory", 3 * rows / min(later_s), None)
    with profile() as profiler:
        _timed(work, bench.device)
    order = f"self_{'cpu' if bench.device == 'cpu' else 'device'}_time_total"
    print(profiler.key_averages().table(order, row_limit=15))


def _files_speed(bench: Bench, keys: str, count: int) -> Iterator[Figure]:
    write_recordings(Path("in"), count)
    seconds = _timed(lambda: bench.run(f"separate input=in {keys}", bench.device, "out"), "cpu")
    yield Figure(f"times real time, {count} files of 3 s", 3 * count / seconds, None)


def bundled(task: str, bench: Bench) -> Iterator[Figure]:
    """A default model, from memory with a profile, and from files to files."""
    yield from _model_speed(bench, Separator.load(task, device=bench.device))
    yield from _files_speed(bench, f"task={task}", _sized(bench, 2400, 2))


def paper(bench: Bench) -> Iterator[Figure]:
    """The 2012 paper's training at its own size, and then that model's speed."""
    write_speakers(Path("speech"), 20, _sized(bench, 10, 1), _sized(bench, 3, 1))
    count, keys = _sized(bench, 500, 4), "recipe=paper svm.solver=compact cache=null"
    keys += " bank.channels=4 svm.C=1 svm.gamma=0.02" * (bench.device == "cpu")
    train = partial(bench.run, f"train corpus=speech mixing.count={count} {keys}", bench.device)
    yield Figure(f"training on {count} mixtures, s", _timed(lambda: train("model"), "cpu"), None)
    yield from _model_speed(bench, Separator.load(model="model", device=bench.device))
    yield from _files_speed(bench, "model=model", _sized(bench, 600, 2))


def stage_table(bench: Bench) -> Iterator[Figure]:
    """The benchmark's table of stages against the device's ceilings."""
    command = [sys.executable, _ROOT / "experiments/benchmark", bench.depends_on / "split"]
    command += ["--device", bench.device, "--parts", "stages"]
    command += ["--files", str(_sized(bench, 100, 2)), "--repeats", str(_sized(bench, 3, 1))]
    paths = os.pathsep.join([str(_ROOT), *sys.path])
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=False)
    yield Figure("exit status", abs(done.returncode), 0)


def all_speeds() -> dict[str, Callable[[Bench], Iterator[Figure]]]:
    """Name every measurement. The longest is last, so that it gets whatever time is left."""
    speeds = {f"speed {task}": partial(bundled, task) for task in TASKS}
    return speeds | {"speed stages": stage_table, "speed paper": paper}
