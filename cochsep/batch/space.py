"""Estimate how much a run will write, so that it can stop at its start if that cannot fit."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch

from cochsep.batch.gathering import Recipe
from cochsep.batch.plan import BYTES_PER_S, FileJob, Plan, weight_of
from cochsep.errors import AudioError, CochsepError
from cochsep.formats.audio import FORMATS
from cochsep.formats.decoding import AudioFile
from cochsep.inference.streaming import separate_each
from cochsep.inputs.lists import Entry
from cochsep.outputs.result import Result
from cochsep.store.folder import STATE
from cochsep.store.scratch import SUFFIX

_log = logging.getLogger(__name__)
_HEADERS = 32  # The inputs whose lengths are read. The others are judged by their sizes.
_SIZES = 256
_TRIAL_S = 4.0
_FILE_BYTES = 2048  # A file wastes half of a disk's block, on average.
# Upper bounds for one second of audio: on its features, and on all other output except audio.
_MOST_FEATURE_BYTES, _MOST_OTHER_BYTES = 2**27, 2**20
_WORTH_SAYING_BYTES = 10**9


class _Input(NamedTuple):
    job: FileJob
    seconds: float
    samples: float
    """In all the audio channels that the model is given."""


class Reading(NamedTuple):
    """The ``channel`` and ``track`` that a run was given."""

    channel: int | None
    track: int | None


def _channel(job: FileJob, reading: Reading) -> int | None:
    own = job.entry.segment.channel if job.entry.segment else None
    return reading.channel if own is None else own


def _measure(job: FileJob, reading: Reading, hears_channels: bool) -> _Input | None:
    with suppress(AudioError), AudioFile(job.entry.path, reading.track) as file:
        seconds = file.duration_s or job.weight / BYTES_PER_S
        if segment := job.entry.segment:
            seconds = max(0.0, min(segment.end_s or seconds, seconds) - segment.start_s)
        channels = file.channels if hears_channels and _channel(job, reading) is None else 1
        return _Input(job, seconds, seconds * file.sample_rate * channels)
    return None


def _trial(one: _Input, reading: Reading, recipe: Recipe) -> tuple[float, float, float]:
    """Separate the middle of an input. Give the bytes for a sample, a second and a recording.

    Its start is often silent, and would compress to nothing.
    """
    (model, layout, settings, output), job = recipe, one.job
    start_s = job.entry.segment.start_s if job.entry.segment else 0.0
    with AudioFile(job.entry.path, reading.track) as file:
        if file.duration_s:  # Or else the length is only a guess.
            start_s += max(0.0, (one.seconds - _TRIAL_S) / 2)
        blocks = file.read(_channel(job, reading), start_s, None, average=not model.hears_channels)
        audio, rate = next(blocks)[..., : round(_TRIAL_S * file.sample_rate)], file.sample_rate
    with torch.no_grad():
        (piece,) = separate_each(model, [audio], rate)
    items = layout.items_of(job.items, layout.sources)
    outputs = layout.outputs([item for item in items if item != "plot"])
    result = Result(job.id, outputs, settings["model_id"], rate, layout.format)
    result.add(piece)
    with TemporaryDirectory(dir=output / STATE) as folder:
        for name in result.arrays:
            result.write(name, Path(folder, name))
        sizes = {name: Path(folder, name).stat().st_size for name in result.arrays}
    sound = sum(size for n, size in sizes.items() if n.endswith(FORMATS[layout.format].suffix))
    others = sum(sizes.values()) - sound
    return sound / audio.numel(), others / result.duration_s, _FILE_BYTES * len(sizes)


def _weight_of_others(entries: Sequence[Entry]) -> float:
    """Estimate the size of the other shards' inputs, from a sample if there are many."""
    if len(entries) <= _SIZES:
        return sum(map(weight_of, entries))
    # Without the largest, since one long recording must not stand for many.
    sample = sorted(map(weight_of, entries[:: len(entries) // _SIZES]))[:-1]
    return len(entries) * fmean(sample)


def require_space(plan: Plan, reading: Reading, recipe: Recipe) -> None:
    """Refuse a run whose results, with those of its other shards, would not fit on the disk.

    If a rough bound does not fit, the model is run on a few seconds to measure their output.
    """
    usable = sorted(
        (job for job in plan.jobs if not job.entry.problem), key=lambda job: -job.weight
    )
    # The largest inputs are each measured. The rest are estimated from a sample of them.
    largest, others = usable[: _HEADERS // 2], usable[_HEADERS // 2 :]
    sample = others[:: max(1, 2 * len(others) // _HEADERS)]
    share = sum(job.weight for job in others) / max(1.0, sum(job.weight for job in sample))
    scale = 1 + _weight_of_others(plan.of_other_shards) / max(1, sum(job.weight for job in usable))
    inputs = [
        (measured, scale * stands_for)
        for group, stands_for in ((largest, 1.0), (sample, share))
        for job in group
        if (measured := _measure(job, reading, recipe.model.hears_channels))
    ]
    seconds = sum(one.seconds * stands_for for one, stands_for in inputs)
    samples = sum(one.samples * stands_for for one, stands_for in inputs)
    free, sources = shutil.disk_usage(recipe.output).free, len(recipe.layout.all_sources)
    most_each_s = _MOST_OTHER_BYTES if sources else _MOST_FEATURE_BYTES
    if 4 * sources * samples + most_each_s * seconds < free:
        return
    for one, _ in inputs:
        with suppress(CochsepError, StopIteration):  # The run itself will say what is wrong.
            each_sample, each_s, each_job = _trial(one, reading, recipe)
            break
    else:
        return
    needed = (
        each_sample * samples
        + each_s * seconds
        + each_job * (len(usable) + len(plan.of_other_shards))
    )
    # A result that is made again frees its old files, and reuses a killed run's scratch files.
    needed -= sum(sum(job.earlier.get("output_bytes", ())) for job in usable if job.earlier)
    for path in (recipe.output / STATE).glob(f"*{SUFFIX}/*"):
        with suppress(FileNotFoundError):  # Another shard has finished with it.
            needed -= path.stat().st_size
    if needed > free:
        whose = " in all shards" if plan.of_other_shards else ""
        raise CochsepError(
            f"{recipe.output}: has {_size(free)} free, and the results of {seconds / 60:.0f} "
            f"minutes of audio{whose} would take about {_size(needed)}. Free some, choose "
            "another output, or ask for less with "
            f"{'save= or format=flac' if sources else 'features='}."
        )
    if needed > _WORTH_SAYING_BYTES:
        _log.info("The results will take about %s, of %s free.", _size(needed), _size(free))


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
