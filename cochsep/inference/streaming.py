"""Run a model over chunks in batches of bounded size, and join each recording's chunks again.

Recordings in memory and in files take this one path.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, frame_count
from cochsep.errors import AudioError, CochsepError
from cochsep.inference.chunks import (
    Chunk,
    Chunking,
    Recording,
    batch_samples,
    batches,
    cut,
    pad_together,
    usual_count,
    usual_samples,
)
from cochsep.inference.joining import Joiner, Seam
from cochsep.inference.model import Model
from cochsep.inference.rates import Converter
from cochsep.inference.second_pass import Backlog
from cochsep.inference.separation import Separation, concatenate
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.nested import moved

_log = logging.getLogger(__name__)
_BATCHES_IN_A_POOL = 8  # Enough to find chunks of similar length.
_LEAST_COST_SAMPLES = SAMPLE_RATE // 2  # The filters run in blocks of about this length.
_CANCEL = "The audio channels cancel when averaged. Pick one with channel=0, or save it as mono."


class ResultPiece(NamedTuple):
    """The next stretch of a recording's result, on the device of its audio."""

    recording: Recording
    result: Separation | None
    """None while it waits for a second pass. All the pieces then come at the recording's end."""
    final: bool
    analysed_samples: int
    """How much further the analysis has come."""
    seam: Seam


class Failure(NamedTuple):
    """The end of a recording that cannot be separated. No piece of it follows."""

    recording: Recording
    error: CochsepError


def _row(result: Separation, row: int, samples: int) -> Separation:
    """Take one recording from a batch, as a batch of one without padding."""

    def take(group: Mapping[str, Tensor], size: int) -> dict[str, Tensor]:
        return {name: values[row : row + 1, ..., :size] for name, values in group.items()}

    frames = frame_count(samples)
    return Separation(
        sources=take(result.sources, samples),
        masks=take(result.masks, frames),
        pitch_hz=result.pitch_hz[row : row + 1, :, :frames],
        event_times_s=take(result.event_times_s, frames),
        decisions=take(result.decisions, frames),
        voices=None if result.voices is None else result.voices[row : row + 1],
        traits=None if result.traits is None else result.traits[row : row + 1, ..., :frames],
        center_hz=result.center_hz,
        features={n: values[row : row + 1, :, :frames] for n, values in result.features.items()},
    )


def _without_gaps(pieces: list[ResultPiece]) -> list[ResultPiece]:
    """Drop the NaN that end each piece's event times. A GPU is waited for once, for them all."""
    results = [piece.result for piece in pieces if piece.result is not None]
    times = [times_s for result in results for times_s in result.event_times_s.values()]
    if not times:
        return pieces
    counts = iter(torch.stack([times_s.isfinite().sum() for times_s in times]).tolist())
    events = ({n: at_s[: next(counts)] for n, at_s in r.event_times_s.items()} for r in results)
    return [
        piece._replace(result=replace(result, event_times_s=own))
        for piece, result, own in zip(pieces, results, events, strict=True)
    ]


class Stream:
    """Separate the chunks of any number of recordings.

    Attributes:
        limit: The most 16 kHz samples in a batch. It halves when the device runs out of memory.
    """

    def __init__(self, model: Model, scratch: Path | None = None) -> None:
        """Pieces that wait for a second pass are kept in ``scratch``, or else in memory."""
        self._model, self._device, self._scratch = model, model.device, scratch
        self._gradients = model.differentiable and torch.is_grad_enabled()
        self._engine = model.serves_on or model.device
        self._converter = Converter(model.conversions, model.device, self._engine.type != "cpu")
        self.limit = batch_samples(self._engine, model.heavy)
        # Several workers hold a pool each.
        self._pool_samples = _BATCHES_IN_A_POOL * batch_samples(self._engine)
        self._pool_samples //= 2 if model.serves_on else 1
        self._joiners: WeakKeyDictionary[Recording, Joiner] = WeakKeyDictionary()
        self._backlogs: WeakKeyDictionary[Recording, Backlog] = WeakKeyDictionary()
        self._failed: WeakSet[Recording] = WeakSet()

    def pools(self, items: Iterable[Chunk | Failure]) -> Iterator[list[Chunk | Failure]]:
        """Gather a few batches' worth at a time, and less of audio above 48 kHz."""
        pool: list[Chunk | Failure] = []
        held = 0
        for item in items:
            pool.append(item)
            if isinstance(item, Chunk):
                held += max(self._cost(item), item.audio.numel() // 3)
            else:
                held += _LEAST_COST_SAMPLES
            if held >= self._pool_samples:
                yield pool
                pool, held = [], 0
        if pool:
            yield pool

    def separate(self, pool: list[Chunk | Failure]) -> Iterator[ResultPiece | Failure]:
        """Separate the next pool. Each recording's pieces come in time order."""
        for item in pool:
            if isinstance(item, Failure):
                yield from self._fail(item)
        todo = self._batches(item for item in pool if isinstance(item, Chunk))
        while todo:
            batch = [chunk for chunk in todo.popleft() if chunk.recording not in self._failed]
            outcomes = self._attempt(batch) if batch else []
            if outcomes is not None:
                for piece in outcomes:
                    if piece.final and piece.seam.channels_cancel:
                        yield from self._fail(Failure(piece.recording, AudioError(_CANCEL)))
                    else:
                        yield from self._revised(piece)
                continue
            torch.cuda.empty_cache()  # Only here has the traceback let go of the batch's tensors.
            if len(batch) > 1:
                self.limit = len(batch) * self._cost(batch[-1]) // 2
                seconds = self.limit / SAMPLE_RATE
                _log.warning("Out of memory on %s. Batches are now %g s.", self._engine, seconds)
                todo = self._batches(chunk for group in (batch, *todo) for chunk in group)
            else:
                error = CochsepError(
                    f"{self._engine} has too little free memory for one chunk of "
                    f"{batch[0].samples / SAMPLE_RATE:.1f} s. Free some, or lower chunk_s."
                )
                yield from self._fail(Failure(batch[0].recording, error))

    def _revised(self, piece: ResultPiece) -> Iterator[ResultPiece]:
        recording = piece.recording
        if recording not in self._backlogs:
            if (second_pass := self._model.second_pass(recording.sample_rate)) is None:
                yield piece
                return
            self._backlogs[recording] = Backlog(second_pass, self._scratch)
        assert piece.result is not None
        with true_float32(self._device):
            self._backlogs[recording].add(piece.result)
        yield piece._replace(result=None, final=False)
        if piece.final:
            backlog = self._backlogs.pop(recording)
            count, revised = len(backlog), backlog.revised()
            for left in reversed(range(count)):
                with true_float32(self._device):
                    result = next(revised)
                yield ResultPiece(recording, result, not left, 0, piece.seam)

    def _batches(self, chunks: Iterable[Chunk]) -> deque[list[Chunk]]:
        """Group chunks of similar length that have the same number of audio channels."""
        alike = groupby(sorted(chunks, key=lambda chunk: chunk.channels), lambda c: c.channels)
        return deque(one for _, own in alike for one in batches([*own], self._cost, self.limit))

    def _cost(self, chunk: Chunk) -> int:
        if self._engine.type == "cpu":
            return chunk.channels * max(chunk.samples, _LEAST_COST_SAMPLES)
        return chunk.channels * usual_samples(chunk.samples)

    def _fail(self, failure: Failure) -> Iterator[Failure]:
        if failure.recording not in self._failed:
            self._failed.add(failure.recording)
            self._joiners.pop(failure.recording, None)
            self._backlogs.pop(failure.recording, None)
            yield failure

    def _attempt(self, batch: list[Chunk]) -> list[ResultPiece] | None:
        """Run the model and join its results. If memory runs out, change nothing and give None."""
        recordings, earlier = dict.fromkeys(chunk.recording for chunk in batch), self._joiners
        joiners = {
            r: earlier[r].copy() if r in earlier else Joiner(self._model) for r in recordings
        }
        try:
            with true_float32(self._device), torch.set_grad_enabled(self._gradients):
                pieces = self._join(batch, self._analyse(batch), joiners)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            return None
        self._joiners.update(joiners)
        return pieces

    def _join(
        self, batch: list[Chunk], result: Separation, joiners: Mapping[Recording, Joiner]
    ) -> list[ResultPiece]:
        ready = [
            aligned
            for row, chunk in enumerate(batch)
            for aligned in joiners[chunk.recording].align(chunk, _row(result, row, chunk.samples))
        ]
        chunks, pieces = [aligned.chunk for aligned in ready], []
        sources = [{name: s[0] for name, s in one.result.sources.items()} for one in ready]
        restored = self._converter.restored(chunks, sources, self._model.full_band_names)
        for aligned, chunk, signals in zip(ready, chunks, restored, strict=True):
            joiner = joiners[chunk.recording]
            piece = joiner.join(aligned, signals)
            pieces.append(
                ResultPiece(chunk.recording, piece, chunk.final, piece.samples, joiner.seam)
            )
        return _without_gaps(pieces)

    def _analyse(self, batch: list[Chunk]) -> Separation:
        """Run the model. For a GPU, silence fills the batch up to one of a few shapes."""
        rows, samples = len(batch), max(chunk.samples for chunk in batch)
        if self._engine.type != "cpu":
            rows, samples = usual_count(rows), usual_samples(samples)
        audio = pad_together(
            [*map(torch.atleast_2d, self._converter.analysed(batch))], rows, samples
        )
        if not self._model.hears_channels:
            audio = audio.mean(1) if audio.shape[1] > 1 else audio[:, 0]
        sizes = torch.tensor([chunk.samples for chunk in batch] + [samples] * (rows - len(batch)))
        tracks = [
            chunk.recording.pitch_hz.narrow(1, chunk.start, frame_count(chunk.samples))
            for chunk in batch
            if chunk.recording.pitch_hz is not None
        ]
        pitch_hz = pad_together(tracks, rows, frame_count(samples)).to(audio) if tracks else None
        arguments: list[object] = [audio, moved(sizes, self._device), pitch_hz]
        if self._model.skips_context and self._engine.type == "cpu":
            first = min(chunk.first - chunk.start for chunk in batch)
            arguments.append(range(first, max(chunk.last - chunk.start for chunk in batch)))
        result: Separation = self._model(*arguments)
        return result


def separate_each(
    model: Model,
    waveforms: Sequence[Tensor],
    sample_rate: int,
    pitch_hz: Sequence[Tensor] | None = None,
    chunking: Chunking | None = None,
) -> list[Separation]:
    """Separate recordings ``(samples,)`` or ``(audio channels, samples)`` in batches.

    ``pitch_hz`` replaces the tracker's.
    """
    tracks = [None] * len(waveforms) if pitch_hz is None else pitch_hz
    audio = {Recording(sample_rate, one): wave for wave, one in zip(waveforms, tracks, strict=True)}
    parts: dict[Recording, list[Separation]] = {recording: [] for recording in audio}
    by_length = sorted(audio, key=lambda recording: audio[recording].shape[-1])
    chunking, stream = chunking or model.chunking(), Stream(model)
    for pool in stream.pools(chunk for r in by_length for chunk in cut(r, [audio[r]], chunking)):
        for outcome in stream.separate(pool):
            if isinstance(outcome, Failure):
                raise outcome.error
            if outcome.result is not None:
                parts[outcome.recording].append(outcome.result)
    return [concatenate(parts.pop(recording)) for recording in audio]
