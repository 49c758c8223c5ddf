"""Run a model over chunks in batches of bounded size, and join each recording's chunks again.

Recordings in memory and in files take this one path.
"""

import copy
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary, WeakSet

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.auditory.resampling import resample, resampled_length, shared_instant, to_analysis_rate
from cochsep.auditory.upper_band import at_samples, split_bands, upper_shares
from cochsep.errors import CochsepError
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
from cochsep.inference.model import Model
from cochsep.inference.second_pass import Backlog
from cochsep.inference.separation import Separation, concatenate
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.nested import moved

_log = logging.getLogger(__name__)
_BATCHES_IN_A_POOL = 8  # Enough to find chunks of similar length.
_LEAST_COST_SAMPLES = SAMPLE_RATE // 2  # The filters run in blocks of about this length.
_FADE_S = 0.02


class ResultPiece(NamedTuple):
    """The next stretch of a recording's result, on the device of its audio."""

    recording: Recording
    result: Separation | None
    """None while it waits for a second pass. All the pieces then come at the recording's end."""
    final: bool
    analysed_samples: int
    """How much further the analysis has come."""


class Failure(NamedTuple):
    """The end of a recording that cannot be separated. No piece of it follows."""

    recording: Recording
    error: CochsepError


def _analysed(chunk: Chunk, audio: Tensor) -> Tensor:
    """Take the chunk's own samples from all of its audio at 16 kHz."""
    skipped = chunk.start * HOP_SAMPLES - chunk.origin * SAMPLE_RATE // chunk.recording.sample_rate
    return audio.narrow(0, skipped, chunk.samples)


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


class _Joiner:
    """Turn one recording's results, which come in any order, into consecutive pieces."""

    def __init__(self, model: Model) -> None:
        self._model, self._follow = model, model.chunk_aligner()
        self._next_frame = 0
        self._early: dict[int, tuple[Chunk, Separation]] = {}
        self._overhang: Tensor | None = None

    def copy(self) -> Self:
        """Give a joiner that goes on from here, and leaves this one as it is."""
        twin = copy.copy(self)
        twin._follow, twin._early = copy.copy(self._follow), dict(self._early)
        return twin

    def add(self, chunk: Chunk, result: Separation) -> list[ResultPiece]:
        self._early[chunk.first] = chunk, result
        pieces = []
        while self._next_frame in self._early:
            chunk, result = self._early.pop(self._next_frame)
            kept = self._keep(chunk, result)
            pieces.append(
                ResultPiece(chunk.recording, kept, chunk.final, len(kept.sources["rest"]))
            )
            self._next_frame = chunk.last
        return pieces

    def _keep(self, chunk: Chunk, result: Separation) -> Separation:
        device, kept = (
            chunk.audio.device,
            slice(chunk.first - chunk.start, chunk.last - chunk.start),
        )
        result = self._follow(result, kept)

        def frames(group: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {name: values[0, ..., kept].to(device) for name, values in group.items()}

        times_s = torch.arange(chunk.first, chunk.last, dtype=torch.float64, device=device)
        times_s /= FRAME_RATE
        center_hz = dict.fromkeys(result.masks, self._model.bank.center_hz) | result.center_hz
        start_s = chunk.start / FRAME_RATE
        end_s = (chunk.origin + len(chunk.audio)) / chunk.recording.sample_rate
        return Separation(
            sources=self._sources(chunk, result.sources),
            masks=frames(result.masks),
            center_hz={name: hz.to(device, copy=True) for name, hz in center_hz.items()},
            pitch_hz=result.pitch_hz[0, :, kept].to(device),
            times_s=times_s,
            event_times_s={
                name: (start_s + at_s[~at_s.isnan()]).clamp(0, end_s).sort().values
                for name, at_s in frames(result.event_times_s).items()
            },
            decisions=frames(result.decisions),
            traits=None if result.traits is None else result.traits[0, ..., kept].to(device),
            features={n: values[0, :, kept].to(device) for n, values in result.features.items()},
        )

    def _sources(self, chunk: Chunk, sources: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Give the kept samples at the recording's rate, faded in from the chunk before."""
        rate, start = chunk.recording.sample_rate, chunk.start * HOP_SAMPLES
        begin, end = (
            resampled_length(frame * HOP_SAMPLES, SAMPLE_RATE, rate)
            for frame in (chunk.first, chunk.last)
        )
        mixture = chunk.audio[begin - chunk.origin : end - chunk.origin]
        if not sources:
            return {"rest": mixture}
        shared, origin = shared_instant(start, rate)
        signals = F.pad(torch.cat(list(sources.values())), (start - shared, 0))
        signals = resample(signals, SAMPLE_RATE, rate).to(chunk.audio.device)[:, begin - origin :]
        if rate > SAMPLE_RATE and self._model.full_band_names:
            self._add_upper_band(chunk, sources, signals, begin)
        kept, after = signals.tensor_split([len(mixture)], 1)
        if self._overhang is not None:
            # A model that groups within a chunk can give neighbours different signals.
            size = self._overhang.shape[1]
            rise = torch.hann_window(2 * size, device=kept.device)[:size]
            kept[:, :size] = self._overhang.lerp(kept[:, :size], rise)
        self._overhang = after[:, : round(_FADE_S * rate)].clone()
        named = dict(zip(sources, kept, strict=True))
        return named | {"rest": mixture - sum(named[n] for n in self._model.extracted_names)}

    def _add_upper_band(
        self, chunk: Chunk, sources: Mapping[str, Tensor], signals: Tensor, begin: int
    ) -> None:
        """Complete ``signals``, which are the sources at the recording's rate from ``begin`` on."""
        rate, names = chunk.recording.sample_rate, self._model.full_band_names
        lower, upper = split_bands(chunk.audio.to(self._model.device), rate)
        upper = upper[begin - chunk.origin :][: signals.shape[1]]
        shares = upper_shares(torch.cat([sources[n] for n in names]), _analysed(chunk, lower))
        parts = at_samples(shares, begin, len(upper), rate, chunk.start) * upper
        rows = [list(sources).index(name) for name in names]
        signals[rows, : len(upper)] += parts.to(signals.device)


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
        self.limit = batch_samples(self._engine, model.heavy)
        # Several workers hold a pool each.
        self._pool_samples = _BATCHES_IN_A_POOL * batch_samples(self._engine)
        self._pool_samples //= 2 if model.serves_on else 1
        self._joiners: WeakKeyDictionary[Recording, _Joiner] = WeakKeyDictionary()
        self._backlogs: WeakKeyDictionary[Recording, Backlog] = WeakKeyDictionary()
        self._failed: WeakSet[Recording] = WeakSet()

    def pools(self, items: Iterable[Chunk | Failure]) -> Iterator[list[Chunk | Failure]]:
        """Gather a few batches' worth at a time, and less of audio above 48 kHz."""
        pool: list[Chunk | Failure] = []
        held = 0
        for item in items:
            pool.append(item)
            if isinstance(item, Chunk):
                held += max(self._cost(item), len(item.audio) // 3)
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
        todo = deque(batches([i for i in pool if isinstance(i, Chunk)], self._cost, self.limit))
        while todo:
            batch = [chunk for chunk in todo.popleft() if chunk.recording not in self._failed]
            outcomes = self._attempt(batch) if batch else []
            if outcomes is not None:
                yield from (piece for joined in outcomes for piece in self._revised(joined))
                continue
            torch.cuda.empty_cache()  # Only here has the traceback let go of the batch's tensors.
            if len(batch) > 1:
                self.limit = len(batch) * self._cost(batch[-1]) // 2
                seconds = self.limit / SAMPLE_RATE
                _log.warning("Out of memory on %s. Batches are now %g s.", self._engine, seconds)
                waiting = [chunk for group in (batch, *todo) for chunk in group]
                todo = deque(batches(waiting, self._cost, self.limit))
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
                yield ResultPiece(recording, result, not left, 0)

    def _cost(self, chunk: Chunk) -> int:
        if self._engine.type == "cpu":
            return max(chunk.samples, _LEAST_COST_SAMPLES)
        return usual_samples(chunk.samples)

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
            r: earlier[r].copy() if r in earlier else _Joiner(self._model) for r in recordings
        }
        try:
            with true_float32(self._device), torch.set_grad_enabled(self._gradients):
                result = self._analyse(batch)
                pieces = [
                    piece
                    for row, chunk in enumerate(batch)
                    for piece in joiners[chunk.recording].add(
                        chunk, _row(result, row, chunk.samples)
                    )
                ]
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            return None
        self._joiners.update(joiners)
        return pieces

    def _analyse(self, batch: list[Chunk]) -> Separation:
        """Run the model. For a GPU, silence fills the batch up to one of a few shapes."""
        rows, samples = len(batch), max(chunk.samples for chunk in batch)
        if self._engine.type != "cpu":
            rows, samples = usual_count(rows), usual_samples(samples)
        audio = pad_together([self._at_analysis_rate(chunk) for chunk in batch], rows, samples)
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

    def _at_analysis_rate(self, chunk: Chunk) -> Tensor:
        rate = chunk.recording.sample_rate
        return _analysed(chunk, to_analysis_rate(chunk.audio.to(self._device), rate))


def separate_each(
    model: Model,
    waveforms: Sequence[Tensor],
    sample_rate: int,
    pitch_hz: Sequence[Tensor] | None = None,
    chunking: Chunking | None = None,
) -> list[Separation]:
    """Separate recordings ``(samples,)`` in batches. ``pitch_hz`` replaces the tracker's."""
    tracks = [None] * len(waveforms) if pitch_hz is None else pitch_hz
    audio = {Recording(sample_rate, one): wave for wave, one in zip(waveforms, tracks, strict=True)}
    parts: dict[Recording, list[Separation]] = {recording: [] for recording in audio}
    by_length = sorted(audio, key=lambda recording: len(audio[recording]))
    chunking, stream = chunking or model.chunking(), Stream(model)
    for pool in stream.pools(chunk for r in by_length for chunk in cut(r, [audio[r]], chunking)):
        for outcome in stream.separate(pool):
            if isinstance(outcome, Failure):
                raise outcome.error
            if outcome.result is not None:
                parts[outcome.recording].append(outcome.result)
    return [concatenate(parts.pop(recording)) for recording in audio]
