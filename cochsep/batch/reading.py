"""Turn jobs into chunks, ahead of the model."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.batch.plan import FileJob, stamp
from cochsep.batch.resume_journal import Row
from cochsep.errors import AudioError
from cochsep.formats.decoding import AudioFile
from cochsep.inference.chunks import Chunk, Chunking, Recording, cut
from cochsep.inference.streaming import Failure
from cochsep.inputs.lists import Entry, Segment
from cochsep.outputs.result import PLOTTED_S


@dataclass(eq=False, kw_only=True)
class FileRecording(Recording):
    """A job's recording, with what is learned about it as its file is read."""

    job: FileJob
    stamp: dict[str, Any] | None = None
    expected_s: float | None = None
    channels: int | None = None
    """The number of audio channels that the model is given, if it hears channels."""
    only_channel: int | None = None
    """The channel that was read in place of the mean of several, as Kaldi does."""
    start: list[Tensor] = field(default_factory=list)
    """The first blocks, if they are to be drawn."""


def _blocks(
    file: AudioFile, recording: FileRecording, channel: int | None, average: bool
) -> Iterator[Tensor]:
    segment = recording.job.entry.segment or Segment(0.0, None)
    end_s = segment.end_s or file.duration_s
    recording.expected_s = end_s and end_s - segment.start_s
    wanted = PLOTTED_S * file.sample_rate if "plot" in recording.job.items else 0
    chosen = channel if segment.channel is None else segment.channel
    if chosen is None and average and file.channels > 1:
        chosen = recording.only_channel = recording.job.entry.default_channel
    recording.channels = None if average else file.channels if chosen is None else 1
    for block in file.read(chosen, segment.start_s, segment.end_s, average=average):
        if wanted > 0:
            recording.start.append(torch.atleast_2d(block)[:, :wanted].mean(0))
            wanted -= block.shape[-1]
        yield block


def read_chunks(
    jobs: Iterable[FileJob],
    channel: int | None,
    chunking: Chunking,
    track: int | None = None,
    average: bool = True,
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
                    yield from cut(recording, _blocks(file, recording, channel, average), chunking)
                except AudioError as error:
                    yield Failure(recording, AudioError(str(error)))  # Without its traceback.
                except OSError as error:
                    cause = f"{path}: cannot be read ({error.strerror})."
                    yield Failure(recording, AudioError(cause))


def has_same_channels(row: Row, entry: Entry, track: int | None) -> bool:
    """Say whether a result is of all its input's audio channels. Earlier releases averaged them."""
    if "channels" in row or (entry.segment and entry.segment.channel is not None):
        return True
    with suppress(AudioError), AudioFile(entry.path, track) as file:
        return file.channels == 1
    return True
