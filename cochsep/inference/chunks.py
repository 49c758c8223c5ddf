"""Cut recordings into overlapping chunks as their samples arrive, and group them into batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.auditory.resampling import REACH_SAMPLES, resampled_length, shared_instant
from cochsep.pitch.tracker import BLOCK_FRAMES

Item = TypeVar("Item")
CPU_BATCH_S = 16


class Chunking(NamedTuple):
    """The frames that a chunk keeps, and those added on each side of it."""

    frames: int
    context_frames: int

    @classmethod
    def of(cls, chunk_s: float, context_frames: int) -> Self:
        """Round a chunk's length to whole tracker blocks."""
        blocks = max(1, round(chunk_s * FRAME_RATE / BLOCK_FRAMES))
        return cls(blocks * BLOCK_FRAMES, context_frames)

    @property
    def chunk_s(self) -> float:
        """The length that is kept."""
        return self.frames / FRAME_RATE


@dataclass(eq=False)
class Recording:
    """What a recording's chunks share. ``pitch_hz``, ``(2, frames)``, replaces the tracker's."""

    sample_rate: int
    pitch_hz: Tensor | None = None


class Chunk(NamedTuple):
    """Frames ``[first, last)`` of a recording, analysed in ``samples`` at 16 kHz from ``start``."""

    recording: Recording
    start: int
    first: int
    last: int
    samples: int
    audio: Tensor
    """The input from which those samples are made, at the recording's own rate.

    It is ``(samples,)``, or ``(audio channels, samples)``.
    """
    origin: int
    """The sample at which ``audio`` starts. It is a frame's centre, and a sample at 16 kHz too."""
    final: bool

    @property
    def channels(self) -> int:
        """The number of audio channels."""
        return self.audio.shape[:-1].numel()


def cut(recording: Recording, blocks: Iterable[Tensor], chunking: Chunking) -> Iterator[Chunk]:
    """Cut consecutive blocks ``(..., samples)``, holding no more of them than the next chunk needs.

    The chunks do not depend on the blocks' sizes, and the length need not be known.
    """
    rate, (size, context), stream = recording.sample_rate, chunking, iter(blocks)
    held: list[Tensor] = []
    origin = arrived = first = 0
    while True:
        start, last = max(0, first - context), first + size
        stop = (last + context) * HOP_SAMPLES
        needed = resampled_length(stop + REACH_SAMPLES, SAMPLE_RATE, rate)
        while arrived < needed and (block := next(stream, None)) is not None:
            held.append(block)
            arrived += block.shape[-1]
        audio = held[0] if len(held) == 1 else torch.cat(held, -1)
        length = resampled_length(arrived, rate, SAMPLE_RATE)
        samples = min(length, stop) - start * HOP_SAMPLES
        # A remainder within this chunk's context is analysed anyway, so it needs no chunk.
        if frame_count(length) <= last + context:
            yield Chunk(recording, start, first, frame_count(length), samples, audio, origin, True)
            return
        own = audio[..., : needed - origin]
        yield Chunk(recording, start, first, last, samples, own, origin, False)
        wanted = max(0, (last - context) * HOP_SAMPLES - REACH_SAMPLES)
        _, moved = shared_instant(wanted, rate)
        held, origin, first = [audio[..., moved - origin :]], moved, last


def batch_samples(device: torch.device, heavy: bool = False, cpu_s: int = CPU_BATCH_S) -> int:
    """Give the amount of 16 kHz audio to analyse at once. See ``Model`` for the arguments."""
    return (cpu_s if device.type == "cpu" else 96 if heavy else 240) * SAMPLE_RATE


def batches(
    items: Sequence[Item], length: Callable[[Item], int], limit: int
) -> Iterator[list[Item]]:
    """Group items of similar length, so that no padded batch of two or more exceeds ``limit``."""
    batch: list[Item] = []
    for item in sorted(items, key=length):
        if batch and (len(batch) + 1) * length(item) > limit:
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def in_groups(items: Sequence[Item], size: int = 20) -> list[Sequence[Item]]:
    """Cut a list into runs that are small enough to hold, and large enough to batch by length."""
    return [items[first : first + size] for first in range(0, len(items), size)]


def usual_count(count: int) -> int:
    """Round up to one of four sizes in each octave: 1 to 8, 10, 12, 14, 16, 20 and so on."""
    step = 1 << max(0, count.bit_length() - 3)
    return -(-count // step) * step


def usual_samples(samples: int) -> int:
    """Round a length up to one of a few, since a GPU makes new FFT plans for every new shape."""
    block = BLOCK_FRAMES * HOP_SAMPLES
    return block * usual_count(-(-samples // block))


def pad_together(
    signals: Sequence[Tensor], rows: int | None = None, length: int | None = None
) -> Tensor:
    """Stack tensors ``(..., time)``, with zeros after the shorter ones, and up to a given size."""
    length = length or max(signal.shape[-1] for signal in signals)
    padded = signals[0].new_zeros(rows or len(signals), *signals[0].shape[:-1], length)
    for row, signal in enumerate(signals):
        padded[row, ..., : signal.shape[-1]] = signal
    return padded
