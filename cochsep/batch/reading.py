"""Turn jobs into chunks, ahead of the model."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.batch.plan import FileJob, stamp
from cochsep.errors import AudioError
from cochsep.formats.decoding import AudioFile
from cochsep.inference.chunks import Chunk, Chunking, Recording, cut
from cochsep.inference.streaming import Failure
from cochsep.inputs.lists import Segment
from cochsep.outputs.result import PLOTTED_S

Item = TypeVar("Item")


@dataclass(eq=False, kw_only=True)
class FileRecording(Recording):
    """A job's recording, with what the file told about it."""

    job: FileJob
    stamp: dict[str, Any] | None = None
    expected_s: float | None = None
    start: list[Tensor] = field(default_factory=list)
    """The first blocks, if they are to be drawn."""


def _blocks(file: AudioFile, recording: FileRecording, channel: int | None) -> Iterator[Tensor]:
    segment = recording.job.entry.segment or Segment(0.0, None)
    end_s = segment.end_s or file.duration_s
    recording.expected_s = end_s and end_s - segment.start_s
    wanted = PLOTTED_S * file.sample_rate if "plot" in recording.job.items else 0
    chosen = channel if segment.channel is None else segment.channel
    for block in file.read(chosen, segment.start_s, segment.end_s):
        if wanted > 0:
            recording.start.append(block[:wanted])
            wanted -= len(block)
        yield block


def read_chunks(
    jobs: Iterable[FileJob], channel: int | None, chunking: Chunking, track: int | None = None
) -> Iterator[Chunk | Failure]:
    """Decode each job's audio. A file stays open for as long as its segments follow one another."""
    for path, group in groupby(jobs, lambda job: job.entry.path):
        with ExitStack() as opened:
            file = stamped = None
            for job in group:
                recording = FileRecording(SAMPLE_RATE, job=job)
                try:
                    if job.entry.problem:
                        raise AudioError(job.entry.problem)
                    file = file or opened.enter_context(AudioFile(path, track))
                    # Stamped first: if it changes while we decode, the next run will redo it.
                    stamped = stamped or stamp(path)
                    recording.sample_rate, recording.stamp = file.sample_rate, stamped
                    yield from cut(recording, _blocks(file, recording, channel), chunking)
                except AudioError as error:
                    yield Failure(recording, AudioError(str(error)))  # Without its traceback.
                except OSError as error:
                    cause = f"{path}: cannot be read ({error.strerror})."
                    yield Failure(recording, AudioError(cause))


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item in another thread, while the caller is busy with the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = reader.submit(lambda: next(items, None))
            yield item
