"""Run a model over recordings of any number and length, in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from cochsep.auditory import periphery
from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.features import network
from cochsep.pitch.tracker import BLOCK_FRAMES, MARGIN_FRAMES
from cochsep.progress import progress
from cochsep.tasks.model import Estimate, Model

Item = TypeVar("Item")

_REACH_FRAMES = periphery.CONTEXT_FRAMES + network.CONTEXT_FRAMES + BLOCK_FRAMES + MARGIN_FRAMES
CONTEXT_FRAMES = -(-_REACH_FRAMES // BLOCK_FRAMES) * BLOCK_FRAMES
"""Frames added on each side of a chunk: whole tracker blocks, past the reach of every stage."""


class _Chunk(NamedTuple):
    """Frames ``[first, last)`` of one recording, analysed in ``samples`` from frame ``start``."""

    row: int
    start: int
    first: int
    last: int
    samples: int


def batch_samples(device: torch.device, heavy: bool = False) -> int:
    """Give the amount of 16 kHz audio to analyse at once."""
    return (16 if device.type == "cpu" else 32 if heavy else 240) * SAMPLE_RATE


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


def pad_together(signals: Sequence[Tensor]) -> Tensor:
    """Stack tensors ``(..., time)``, with zeros after the shorter ones."""
    time_first = [signal.movedim(-1, 0) for signal in signals]
    return nn.utils.rnn.pad_sequence(time_first).movedim(0, -1).contiguous()


def _chunks(lengths: Sequence[int], chunk_s: float) -> Iterator[_Chunk]:
    size = max(1, round(chunk_s * FRAME_RATE / BLOCK_FRAMES)) * BLOCK_FRAMES
    for row, length in enumerate(lengths):
        first, frames = 0, frame_count(length)
        while first < frames:
            # A remainder within this chunk's context is analysed anyway, so it needs no chunk.
            last = frames if frames <= first + size + CONTEXT_FRAMES else first + size
            start = max(0, first - CONTEXT_FRAMES)
            stop = min(length, (last + CONTEXT_FRAMES) * HOP_SAMPLES)
            yield _Chunk(row, start, first, last, stop - start * HOP_SAMPLES)
            first = last


def run_in_chunks(
    model: Model,
    waveform: Tensor,
    lengths: Sequence[int],
    pitch_hz: Tensor | None,
    chunk_s: float | None,
    show_progress: bool = False,
) -> Estimate:
    """Give what ``model`` would give for each whole recording of ``(batch, samples)`` alone.

    Outputs are zero past each recording's length.
    """
    frames, device = frame_count(waveform.shape[1]), waveform.device
    whole = Estimate({}, {}, waveform.new_zeros(len(waveform), 2, frames), {})
    chunks = list(_chunks(lengths, chunk_s or (12.0 if model.heavy else 30.0)))
    groups = list(batches(chunks, lambda chunk: chunk.samples, batch_samples(device, model.heavy)))
    for batch in (
        progress(groups, "Long recording") if show_progress and len(groups) > 2 else groups
    ):
        audio = [waveform[c.row].narrow(0, c.start * HOP_SAMPLES, c.samples) for c in batch]
        given = None
        if pitch_hz is not None:
            tracks = [pitch_hz[c.row].narrow(1, c.start, frame_count(c.samples)) for c in batch]
            given = pad_together(tracks)
        sizes = torch.tensor([chunk.samples for chunk in batch], device=device)
        part = model(pad_together(audio), sizes, given)
        if not whole.masks:
            whole.sources.update({name: torch.zeros_like(waveform) for name in part.sources})
            for name, mask in part.masks.items():
                whole.masks[name] = mask.new_zeros(len(waveform), mask.shape[1], frames)
            for name in part.events:
                whole.events[name] = waveform.new_full((len(waveform), frames), torch.nan)
        for index, chunk in enumerate(batch):
            _place(whole, part, index, chunk)
    return whole


def _place(whole: Estimate, part: Estimate, index: int, chunk: _Chunk) -> None:
    def copy(target: Tensor, source: Tensor, step: int, available: int) -> None:
        offset = (chunk.first - chunk.start) * step
        kept = source[index, ..., offset : min(available, (chunk.last - chunk.start) * step)]
        target[chunk.row].narrow(-1, chunk.first * step, kept.shape[-1]).copy_(kept)

    frames = frame_count(chunk.samples)
    copy(whole.pitch_hz, part.pitch_hz, 1, frames)
    for name, mask in part.masks.items():
        copy(whole.masks[name], mask, 1, frames)
    for name, offsets in part.events.items():
        copy(whole.events[name], offsets, 1, frames)
    for name, source in part.sources.items():
        copy(whole.sources[name], source, HOP_SAMPLES, chunk.samples)
