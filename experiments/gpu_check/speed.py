"""How fast the device is at full size, and where its time goes.

Speeds are seconds of audio for each second of wall time. On the CPU, everything is tiny: that
rehearses the code, and measures nothing.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import torch
from torch import Tensor
from torch.profiler import profile

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE, frame_count
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.features.gfcc import UnitGfcc
from cochsep.features.pitch_based import pitch_features, plain_pitch_features
from cochsep.inference.chunks import batch_samples
from cochsep.runtime.compute import true_float32
from experiments.gpu_check.checks import Bench, Figure, bundled_models, kernel_warnings
from experiments.gpu_check.material import write_recordings, write_speakers
from experiments.gpu_check.running import Check

_ROOT = Path(__file__).parents[2]
_HEADLINE = (("unvoiced", "paper"), ("talkers", "default"))
_WARM_UP_S = 320  # Of audio. The hair cell is compiled only after five minutes of it.
_REPEAT_FOR_S = 0.5
_FILES_FOR_S = 2.5  # A set of files is as much as the model alone would separate in this time.
_FASTEST_FROM_FILES = 2500  # Sets grow no further, since their results already fill gigabytes.
_AWKWARD_S = 1200  # Of audio at 48 kHz, or in one file.


def _sized(bench: Bench, on_gpu: float, on_cpu: float) -> float:
    """A rehearsal on the CPU gets very little to do."""
    return on_cpu if bench.device == "cpu" else on_gpu


def _timed(work: Callable[[], object], bench: Bench) -> float:
    """Give the wall time until the device has finished."""
    started = time.perf_counter()
    work()
    if bench.device != "cpu":
        torch.cuda.synchronize(bench.device)
    return time.perf_counter() - started


def _speed(work: Callable[[], object], audio: Tensor, bench: Bench) -> float:
    """Give the median speed on ``audio``, after a call that makes FFT plans and loads kernels."""
    _timed(work, bench)
    times_s = [_timed(work, bench)]
    while sum(times_s) < _sized(bench, _REPEAT_FOR_S, 0):
        times_s.append(_timed(work, bench))
    return audio.numel() / SAMPLE_RATE / median(times_s)


def _recordings(bench: Bench, samples: int) -> Tensor:
    """Fill so many samples with recordings of 3 s, on the device."""
    length = round(_sized(bench, 3, 0.5) * SAMPLE_RATE)
    rows = _sized(bench, max(1, samples // length), 1)
    speech = bench.speech.repeat(1 + rows * length // len(bench.speech))
    return speech[: rows * length].view(rows, length).to(bench.device)


def _one_batch(separator: Separator, bench: Bench) -> tuple[Callable[[], object], Tensor]:
    """Give a call of the model alone on a batch of the engine's size, and that batch."""
    model = separator.model
    audio = _recordings(bench, batch_samples(separator.device, model.heavy))
    lengths = torch.full((len(audio),), audio.shape[1], device=audio.device)
    heard = audio[:, None] if model.hears_channels else audio

    def work() -> None:
        with torch.no_grad(), true_float32(audio.device):
            model(heard, lengths, None)

    return work, audio


def _warm_up(work: Callable[[], object], audio: Tensor, bench: Bench) -> float:
    """Run a model until it has compiled all that it will, and give the time that this took."""
    calls = _sized(bench, 1 + _WARM_UP_S * SAMPLE_RATE // audio.numel(), 1)
    return sum(_timed(work, bench) for _ in range(calls))


def _from_files(
    name: str, keys: str, bench: Bench, total_s: float, each_s: float, rate: int = SAMPLE_RATE
) -> Figure:
    """Time ``cochsep separate`` in this process, with the loading of its model."""
    count = _sized(bench, max(1, round(total_s / each_s)), 1 + (total_s > each_s))
    audio_s = write_recordings(Path("in"), count, _sized(bench, each_s, 0.5), rate)
    wall_s = _timed(lambda: bench.run(f"separate input=in {keys}", bench.device, "out"), bench)
    for folder in ("in", "out"):
        shutil.rmtree(folder)
    return Figure(f"{name} ({audio_s:.0f} s of audio in {wall_s:.1f} s)", audio_s / wall_s, None)


def first_call(task: str, recipe: str, bench: Bench) -> Iterator[Figure]:
    """Compile a model's kernels, beside the other models', so that no timing waits for that."""
    work, audio = _one_batch(Separator.load(task, device=bench.device, recipe=recipe), bench)
    with kernel_warnings() as warning:
        yield Figure("with compiling, s", _warm_up(work, audio, bench), None)
    yield Figure("kernels that gave way", warning.call_count, 0)


def bundled(task: str, recipe: str, bench: Bench) -> Iterator[Figure]:
    """A bundled model alone, through ``Separator``, and from files to files."""
    separator = Separator.load(task, device=bench.device, recipe=recipe)
    work, audio = _one_batch(separator, bench)
    _warm_up(work, audio, bench)
    yield Figure("the model alone", alone := _speed(work, audio, bench), None)
    if bench.device != "cpu":
        yield Figure("its peak GB", torch.cuda.max_memory_allocated(bench.device) / 1e9, None)
    yield Figure("Separator", _speed(partial(separator, audio, SAMPLE_RATE), audio, bench), None)
    keys, total_s = f"task={task} recipe={recipe}", _FILES_FOR_S * min(alone, _FASTEST_FROM_FILES)
    yield _from_files("one file, which shows the cost of starting", keys, bench, 3.0, 3.0)
    yield _from_files("short files", keys, bench, max(6.0, total_s), 3.0)


def awkward_files(bench: Bench) -> Iterator[Figure]:
    """Files that need resampling, and one long file."""
    for task, recipe in _HEADLINE:
        name, keys = f"{task} {recipe}", f"task={task} recipe={recipe}"
        _from_files(name, keys, bench, 3.0, 3.0)  # This loads the kernels.
        yield _from_files(f"{name}, 48 kHz", keys, bench, _AWKWARD_S, 3.0, 48_000)
        yield _from_files(f"{name}, one long file", keys, bench, _AWKWARD_S, _AWKWARD_S)


@torch.no_grad()
def yardsticks(bench: Bench) -> Iterator[Figure]:
    """Conv-TasNet with random weights, and the 2012 paper's features in plain torch and in ours."""
    from torchaudio.models import conv_tasnet_base  # Here, a broken install fails only this job.

    audio, network = _recordings(bench, 60 * SAMPLE_RATE), conv_tasnet_base().eval()
    work = partial(network.to(bench.device), audio[:, None])
    yield Figure("Conv-TasNet, as torch runs it (TF32)", _speed(work, audio, bench), None)
    with true_float32(audio.device):
        yield Figure("Conv-TasNet in float32", _speed(work, audio, bench), None)

        bank, gfcc = GammatoneBank(_sized(bench, 128, 4)).to(audio), UnitGfcc().to(audio)
        pitch_hz = audio.new_full((frame_count(audio.shape[1]),), 150.0)

        def features(waveform: Tensor, of_pitch: Callable, cepstra: Callable) -> Tensor:
            response = bank(waveform)
            return torch.cat([of_pitch(response, pitch_hz), cepstra(response)], -1)

        # The plain form holds gigabytes for each recording.
        plain = partial(features, audio[0], plain_pitch_features, gfcc.plain)
        yield Figure("the paper's features in plain torch", _speed(plain, audio[0], bench), None)
        ours = partial(features, audio, pitch_features, gfcc)
        yield Figure("the same features in cochsep", _speed(ours, audio, bench), None)


def profiles(bench: Bench) -> Iterator[Figure]:
    """Where one batch spends its time. The tables are in the log."""
    order = f"self_{'cpu' if bench.device == 'cpu' else 'device'}_time_total"
    for task, recipe in _HEADLINE:
        work, _ = _one_batch(Separator.load(task, device=bench.device, recipe=recipe), bench)
        _timed(work, bench)
        with profile() as profiler:
            wall_s = _timed(work, bench)
        print(task, recipe, profiler.key_averages().table(order, row_limit=25), sep="\n")
        yield Figure(f"a profiled batch of {task} {recipe}, ms", 1e3 * wall_s, None)


def paper_training(bench: Bench) -> Iterator[Figure]:
    """The 2012 paper's training, at its own size."""
    write_speakers(Path("speech"), 20, _sized(bench, 10, 1), _sized(bench, 3, 1))
    count, keys = _sized(bench, 500, 4), "recipe=paper svm.solver=compact cache=null"
    keys += " bank.channels=4 svm.C=1 svm.gamma=0.02" * (bench.device == "cpu")
    command = f"train corpus=speech mixing.count={count} {keys}"
    train = partial(bench.run, command, bench.device, "model")
    yield Figure(f"training on {count} mixtures, s", _timed(train, bench), None)


def stage_table(bench: Bench) -> Iterator[Figure]:
    """The benchmark's table of stages against the device's ceilings."""
    command = [sys.executable, _ROOT / "experiments/benchmark", bench.depends_on / "split"]
    command += ["--device", bench.device, "--parts", "stages"]
    command += ["--files", str(_sized(bench, 100, 2)), "--repeats", str(_sized(bench, 3, 1))]
    paths = os.pathsep.join([str(_ROOT), *sys.path])
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=False)
    yield Figure("exit status", abs(done.returncode), 0)


def first_calls() -> dict[str, Check]:
    """Name the jobs that come before any timing. They may run side by side."""
    return {f"speed {t} {r}, first call": partial(first_call, t, r) for t, r in bundled_models()}


def all_speeds() -> dict[str, Check]:
    """Name the timings, the most wanted first. A profiler can slow all that follows it."""
    models = [*_HEADLINE, *(model for model in bundled_models() if model not in _HEADLINE)]
    jobs = [(f"speed {task} {recipe}", partial(bundled, task, recipe)) for task, recipe in models]
    jobs.insert(len(_HEADLINE), ("speed yardsticks", yardsticks))
    return dict(jobs) | {"speed awkward files": awkward_files, "speed profiles": profiles}


def slow_timings() -> dict[str, Check]:
    """Name the timings for which three minutes have no room."""
    return {"timing stages": stage_table, "timing training": paper_training}
