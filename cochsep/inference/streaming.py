"""Run a model over chunks in batches of bounded size, and join each recording's chunks again.

The same code serves recordings in memory and in files.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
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
from cochsep.inference.separation import Separation, concatenate, require_finite
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.ipc import pack, unpack
from cochsep.runtime.nested import moved
from cochsep.runtime.threads import in_threads

_log = logging.getLogger(__name__)
_CPU = torch.device("cpu")
_BATCHES_IN_A_POOL = 8  # Enough to find chunks of similar length.
_BATCHES_UNDER_WAY = 2  # The GPU works on one while the other travels to it or back.
_LEAST_COST_SAMPLES = SAMPLE_RATE // 2  # The filters run in blocks of about this length.
_CANCEL = "The audio channels cancel when averaged. Pick one with channel=0, or save it as mono."


class ResultPiece(NamedTuple):
    """The next stretch of a recording's result, on the device of its audio."""

    recording: Recording
    result: Separation
    """From the first pass. The model's second pass, if it has one, is left to the caller."""
    final: bool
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
        notes={name: values[row : row + 1] for name, values in result.notes.items()},
        frame_notes=take(result.frame_notes, frames),
        center_hz=result.center_hz,
        features={n: values[row : row + 1, :, :frames] for n, values in result.features.items()},
    )


def _without_gaps(pieces: list[ResultPiece]) -> list[ResultPiece]:
    """Drop the NaN that pad each piece's event times, with one wait for the GPU in all."""
    results = [piece.result for piece in pieces]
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

    def __init__(self, model: Model) -> None:
        self._model, self._device = model, model.device
        self._gradients = model.differentiable and torch.is_grad_enabled()
        self._engine = model.serves_on or model.device
        self._converter = Converter(model.conversions, model.device, self._engine.type != "cpu")
        self.limit = batch_samples(self._engine, model.heavy, model.cpu_batch_s)
        # Several workers hold a pool each.
        self._pool_samples = _BATCHES_IN_A_POOL * batch_samples(self._engine)
        self._pool_samples //= 2 if model.serves_on else 1
        self._joiners: WeakKeyDictionary[Recording, Joiner] = WeakKeyDictionary()
        self._failed: WeakSet[Recording] = WeakSet()

    def resume(self, recording: Recording, seam: Seam) -> None:
        """Expect a recording's chunks from ``seam`` on."""
        self._joiners[recording] = Joiner(self._model, seam)

    def pools(self, items: Iterable[Chunk | Failure]) -> Iterator[list[Chunk | Failure]]:
        """Gather a few batches' worth of chunks at a time, and less of audio above 48 kHz.

        A GPU's worker gathers only one batch of a long recording, whose chunks need no sorting.
        """
        pool: list[Chunk | Failure] = []
        held = 0
        for item in items:
            pool.append(item)
            if isinstance(item, Chunk):
                held += max(self._cost(item), item.audio.numel() // 3)
            else:
                held += _LEAST_COST_SAMPLES
            if held >= self._pool_samples or self._is_long_batch(pool):
                yield pool
                pool, held = [], 0
        if pool:
            yield pool

    def _is_long_batch(self, pool: list[Chunk | Failure]) -> bool:
        """Say whether a worker's pool is exactly one full batch, from a single recording."""
        last = pool[-1]
        if not self._model.serves_on or isinstance(last, Failure):
            return False
        is_one_recording = pool[0].recording is last.recording and not last.final
        return is_one_recording and len(pool) == max(1, self.limit // self._cost(last))

    def separate_all(
        self, pools: Iterable[list[Chunk | Failure]]
    ) -> Iterator[ResultPiece | Failure]:
        """Separate each pool in turn.

        A long recording may have the GPU to itself. Its next batches are sent while this one is
        being joined, so that the GPU does not wait.
        """
        for is_long, run in groupby(pools, self._is_long_batch):
            if is_long:
                for pool, result in in_threads(self._analyse_early, run, _BATCHES_UNDER_WAY):
                    yield from self.separate(pool, result)
            else:
                for pool in run:
                    yield from self.separate(pool)

    def _analyse_early(
        self, pool: list[Chunk | Failure]
    ) -> tuple[list[Chunk | Failure], Separation | None]:
        """Give a pool with the model's result, or without one if the GPU's memory ran out."""
        with suppress(torch.OutOfMemoryError):
            return pool, self._analyse([item for item in pool if isinstance(item, Chunk)])
        return pool, None

    def separate(
        self, pool: list[Chunk | Failure], result: Separation | None = None
    ) -> Iterator[ResultPiece | Failure]:
        """Separate the next pool. Each recording's pieces come in time order.

        ``result`` is the model's, if it has already run on the pool as one batch.
        """
        for item in pool:
            if isinstance(item, Failure):
                yield from self._fail(item)
        chunks = [item for item in pool if isinstance(item, Chunk)]
        todo = self._batches(chunks) if result is None else deque([chunks])
        while todo:
            batch = [chunk for chunk in todo.popleft() if chunk.recording not in self._failed]
            outcomes, result = self._attempt(batch, result) if batch else [], None
            if outcomes is not None:
                for piece in outcomes:
                    if piece.final and piece.seam.channels_cancel:
                        yield from self._fail(Failure(piece.recording, AudioError(_CANCEL)))
                    else:
                        yield piece
                continue
            torch.cuda.empty_cache()  # Not sooner, as the traceback held the batch's tensors.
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
            yield failure

    def _attempt(self, batch: list[Chunk], result: Separation | None) -> list[ResultPiece] | None:
        """Run the model and join its results. If memory runs out, change nothing and give None."""
        recordings, earlier = dict.fromkeys(chunk.recording for chunk in batch), self._joiners
        joiners = {
            r: earlier[r].copy() if r in earlier else Joiner(self._model) for r in recordings
        }
        try:
            with true_float32(self._device), torch.set_grad_enabled(self._gradients):
                pieces = self._join(batch, result or self._analyse(batch), joiners)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            return None
        self._joiners.update(joiners)
        for piece in pieces:
            if piece.final:
                del self._joiners[piece.recording]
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
            pieces.append(ResultPiece(chunk.recording, piece, chunk.final, joiner.seam))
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
        # A recording's end would give a GPU a new shape, and so new FFT plans.
        may_cut = self._engine.type == "cpu" or not any(chunk.final for chunk in batch)
        if self._model.skips_context and may_cut:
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
    passes = {r: Backlog(one) for r in audio if (one := model.second_pass(sample_rate)) is not None}
    by_length = sorted(audio, key=lambda recording: audio[recording].shape[-1])
    chunking, stream = chunking or model.chunking(), Stream(model)
    for pool in stream.pools(chunk for r in by_length for chunk in cut(r, [audio[r]], chunking)):
        pieces = []
        for outcome in stream.separate(pool):
            if isinstance(outcome, Failure):
                raise outcome.error
            pieces.append(outcome)
        require_finite([piece.result for piece in pieces])
        for recording, result in _second_passes(pieces, passes) if passes else _results(pieces):
            parts[recording].append(result)
    return [concatenate(parts.pop(recording)) for recording in audio]


def _results(pieces: Iterable[ResultPiece]) -> list[tuple[Recording, Separation]]:
    return [(piece.recording, piece.result) for piece in pieces]


def _second_passes(
    pieces: Sequence[ResultPiece], passes: dict[Recording, Backlog]
) -> Iterable[tuple[Recording, Separation]]:
    """Give the pieces to their second passes, and return each finished recording's result."""
    done, results = {}, [piece.result for piece in pieces]
    with true_float32(_CPU):
        for piece, result in zip(pieces, _moved_together(results, _CPU), strict=True):
            passes[piece.recording].add(result)
            if piece.final:
                done[piece.recording] = concatenate([*passes.pop(piece.recording).revised()])
    device = results[0].times_s.device if results else _CPU
    return zip(done, _moved_together([*done.values()], device), strict=True)


def _moved_together(results: list[Separation], device: torch.device) -> list[Separation]:
    """Move results in one copy for each type of value, since each copy waits for a GPU."""
    if not results or results[0].times_s.device == device:
        return results
    parcel, parts = pack(results), {}
    for dtype in {tensor.dtype for tensor in parcel.tensors}:
        flat = [tensor.flatten() for tensor in parcel.tensors if tensor.dtype == dtype]
        parts[dtype] = iter(torch.cat(flat).to(device).split([len(one) for one in flat]))
    return list(unpack(parcel.map(lambda tensor: next(parts[tensor.dtype]).view(tensor.shape))))
