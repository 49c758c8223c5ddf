"""What the host does for a GPU, with a stored result in the model's place. It needs no GPU."""

import gc
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import critical_path
import numpy as np
import soundfile
import torch
from measure import tally
from rich.table import Table
from torch import Tensor

from cochsep import Separator
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.batch.run import separate_files
from cochsep.batch.work import Work
from cochsep.batch.writing import Writer
from cochsep.cli.main import prefer_huge_pages
from cochsep.corpora.mixing import MixturePlan
from cochsep.formats.audio import FORMATS, encode_audio
from cochsep.inference.chunks import batch_samples
from cochsep.inference.model import Model
from cochsep.learning.optimizer import Optimizer
from cochsep.outputs.layout import Layout
from cochsep.runtime.gpu_server import GpuServer
from cochsep.runtime.ipc import pack, unpack
from cochsep.store.cache import open_cache
from cochsep.tasks import TASKS, Task
from cochsep.tasks.unvoiced.cached import FeatureStore, tracked_pitch
from cochsep.tasks.unvoiced.units import StoredUnits

_GPU = torch.device("cuda")
_WORKERS = 2
_LONG_MINUTES_FOR_A_MIXTURE = 0.25


class _Stored:
    """Answers a batch with copies of one real result of its length. Counts that result's time."""

    def __init__(self) -> None:
        self.seconds, self._answers = 0.0, {}

    def __call__(self, function: Callable, audio: Tensor, *_: object) -> object:
        """Stand for the model. The files are at 16 kHz, so nothing is sent to be resampled."""
        started, (rows, *_, samples) = time.thread_time(), audio.shape
        if samples not in self._answers:
            self._answers[samples] = pack(function(audio[:1], torch.tensor([samples]), None))
        if audio.shape not in self._answers:
            repeated = self._answers[samples].map(lambda one: one.repeat_interleave(rows, 0))
            self._answers[audio.shape] = unpack(repeated)
        self.seconds += time.thread_time() - started
        return self._answers[audio.shape]


@contextmanager
def _as_for_a_gpu() -> Iterator[_Stored]:
    """Work as for a GPU, with its workers and its batches."""
    stored, remote, for_workers = _Stored(), GpuServer.remote, Model.for_workers

    def proxy(*arguments: object) -> Model:
        double = for_workers(*arguments)
        double.serves_on = _GPU
        return double

    def gpus_batch(device: torch.device, heavy: bool) -> int:
        return batch_samples(_GPU, heavy)

    with ExitStack() as stack:
        for target, value in {
            "runtime.gpu_server.worker_count": lambda device: _WORKERS,
            "runtime.gpu_server.GpuServer.remote": lambda server, function: remote(
                server, partial(stored, function)
            ),
            "inference.model.Model.for_workers": proxy,
            "tasks.unvoiced.batched.batch_samples": gpus_batch,
        }.items():
            stack.enter_context(patch(f"cochsep.{target}", value))
        yield stored


def _clocks() -> Tensor:
    """Give the CPU time that cannot run in parallel, and all of it.

    The first is the main thread's, and the other threads' outside the kernel, which may hold
    Python's lock.
    """
    whose = resource.RUSAGE_SELF, resource.RUSAGE_THREAD, resource.RUSAGE_CHILDREN
    process, thread, workers = map(resource.getrusage, whose)
    everything = sum(usage.ru_utime + usage.ru_stime for usage in (process, workers))
    return torch.tensor([process.ru_utime + thread.ru_stime, everything], dtype=torch.float64)


def _cost(work: Callable[[], object], audio_s: float) -> list[str]:
    with _as_for_a_gpu() as stored:
        before = _clocks()
        work()
        spent_s = _clocks() - before - stored.seconds
    return [f"{1e3 * seconds / audio_s:.2f}" for seconds in spent_s.tolist()]


def _write_files(folder: Path, plans: Sequence[MixturePlan], count: int) -> None:
    """Write 16-bit files of 3 s."""
    speech = torch.cat([plan.load().waveform for plan in plans[:20]])
    pieces = (speech / speech.abs().max() / 2).unfold(0, 3 * SAMPLE_RATE, SAMPLE_RATE)
    folder.mkdir()
    for number in range(count):
        piece = pieces[number % len(pieces)].numpy()
        with (folder / f"{number:05}.wav").open("wb") as file:
            encode_audio(file, [piece], len(piece), SAMPLE_RATE, FORMATS["wav16"])


def _optimizer_calls(network: torch.nn.Module) -> int:
    for parameter in network.parameters():
        parameter.grad = torch.ones_like(parameter)
    optimizer = Optimizer(network.parameters())
    optimizer.step(0.0)  # The first one makes Adam's state.
    # Calls that change lists of tensors in place give none, and a tally passes over them.
    return tally(partial(optimizer.step, 0.0)).launches + 4


def as_a_command(table: Callable[..., Table], *arguments: object) -> Table:
    """Make a table in a new process, whose memory and threads are set up as the command's are."""
    with patch.dict("os.environ", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1"):
        prefer_huge_pages()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(table, *arguments).result()


@torch.no_grad()
def host_table(plans: Sequence[MixturePlan]) -> Table:
    """Time ``separate`` on ten files for each mixture, and features and scoring on those."""
    gc.freeze()
    files, audio_s = 10 * len(plans), sum(len(p.load().waveform) for p in plans) / SAMPLE_RATE
    separators = {task: Separator.load(task, device="cpu") for task in TASKS}
    analyser = separators["unvoiced"].model.analyser
    table = Table(
        "Work",
        "Not in parallel",
        "All processes",
        title=f"The host's CPU ms per second of audio, with {_WORKERS} workers",
        caption=f"{files} files of 3 s; {len(plans)} mixtures, {audio_s:.0f} s",
    )
    with tempfile.TemporaryDirectory() as scratch, open_cache(None) as cache:
        _write_files(source := Path(scratch, "in"), plans, files)
        for task, separator in separators.items():
            with tempfile.TemporaryDirectory() as output:
                keys = source, Path(output), Layout(separator.source_names), ["audio", "analysis"]
                work = partial(separate_files, separator, *keys)
                table.add_row(f"separate task={task}", *_cost(work, 3 * files))
        work = partial(StoredUnits, FeatureStore(analyser, cache), plans, tracked_pitch(analyser))
        table.add_row("Training features", *_cost(work, audio_s))
    model, scorer = separators["talkers"].model, Task("talkers").scoring.Scorer
    scorer(model.bank, plans[:1]).of_model(model)  # Its imports are no part of the rate.
    work = partial(scorer(model.bank, plans).of_model, model)
    table.add_row("Scoring task=talkers", *_cost(work, audio_s))
    table.add_row("Launches in the optimizer's step", str(_optimizer_calls(analyser.network)))
    return table


@contextmanager
def _worker_clocks() -> Iterator[Tensor]:
    """Note a worker's critical path up to its last piece and to its end, and all its CPU time."""
    clocks, do, add = torch.zeros(3, dtype=torch.float64).share_memory_(), Work._do, Writer.add

    def timed_add(*arguments: object) -> None:
        clocks[0] = critical_path.now()
        add(*arguments)

    def timed_do(*arguments: object) -> Iterator[object]:
        yield from do(*arguments)
        clocks[1], clocks[2] = critical_path.now(), time.process_time()

    with (
        patch.object(Work, "_do", timed_do),
        patch.object(Writer, "add", timed_add),
        critical_path.following_tasks(),
    ):
        yield clocks


@torch.no_grad()
def long_file_table(plans: Sequence[MixturePlan], tasks: Sequence[str], repeats: int) -> Table:
    """Time the worker that has one long FLAC file, with a model that takes no time."""
    gc.freeze()
    audio_s = round(60 * _LONG_MINUTES_FOR_A_MIXTURE * len(plans))
    speech = torch.cat([plan.load().waveform for plan in plans[:20]])
    table = Table(
        "Task",
        "Beside the model",
        "After it",
        "Critical path",
        "All threads",
        title=f"The host's CPU ms per second of audio, for one file of {audio_s} s",
    )
    with tempfile.TemporaryDirectory() as scratch:
        samples = np.resize(speech / speech.abs().max() / 2, audio_s * SAMPLE_RATE)
        soundfile.write(source := Path(scratch, "long.flac"), samples, SAMPLE_RATE)
        for task in tasks:
            separator, runs = Separator.load(task, device="cpu"), []
            separator.model.choose("talkers", 2)  # Each further person would add a track.
            keys = Layout(separator.source_names), ["audio", "analysis"]
            with _as_for_a_gpu(), _worker_clocks() as clocks:
                for _ in range(repeats):
                    with tempfile.TemporaryDirectory() as output:
                        separate_files(separator, source, Path(output), *keys)
                    runs.append(1e3 * clocks / audio_s)
            beside, path, total = torch.stack(runs).median(0).values.tolist()
            table.add_row(task, *(f"{ms:.2f}" for ms in (beside, path - beside, path, total)))
    return table
