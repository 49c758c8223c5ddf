"""Bring chunks to the 16 kHz of the analysis, and their sources back to the recording's rate.

On a GPU, all the chunks of a batch that have one rate are converted together.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE
from cochsep.auditory.resampling import (
    REACH_SAMPLES,
    hold_ends,
    margin,
    resample,
    resampled_length,
)
from cochsep.auditory.upper_band import SPLIT_REACH_SAMPLES, at_full_band
from cochsep.inference.chunks import Chunk, pad_together, usual_count
from cochsep.runtime.nested import moved

Sources = Mapping[str, Tensor]


def _resample_each(sources: Sources, sample_rate: int) -> Sources:
    return {name: resample(signal, SAMPLE_RATE, sample_rate) for name, signal in sources.items()}


class Conversions(NamedTuple):
    """The costly steps. A worker has stand-ins for them that run on the GPU."""

    resample: Callable[[Tensor, int, int], Tensor] = resample
    resample_each: Callable[[Sources, int], Sources] = _resample_each
    at_full_band: Callable[[Sources, Tensor, Tensor, int], Sources] = at_full_band

    def each(self, wrap: Callable[[Any], Any]) -> Self:
        """Wrap every step."""
        return type(self)(*map(wrap, self))


def _skipped(chunk: Chunk) -> int:
    """Count the 16 kHz samples of a chunk's audio that lie before its analysis."""
    return chunk.start * HOP_SAMPLES - chunk.origin * SAMPLE_RATE // chunk.recording.sample_rate


class Converter(NamedTuple):
    """Converts chunks on ``device``: ``together``, or else one by one, which needs no padding."""

    conversions: Conversions
    device: torch.device
    together: bool

    def _groups(self, chunks: Sequence[Chunk]) -> Iterable[list[int]]:
        """List the places of the chunks that are not at 16 kHz, in groups of one rate and shape."""
        groups = defaultdict(list)
        for place, chunk in enumerate(chunks):
            if (rate := chunk.recording.sample_rate) != SAMPLE_RATE:
                groups[(rate, chunk.audio.shape[:-1]) if self.together else place].append(place)
        return groups.values()

    def _stack(self, signals: Sequence[Tensor]) -> Tensor:
        if not self.together:
            return signals[0][None].to(self.device)
        length = usual_count(max(signal.shape[-1] for signal in signals))
        return pad_together(signals, length=length).to(self.device)

    def analysed(self, chunks: Sequence[Chunk]) -> list[Tensor]:
        """Give each chunk's own samples at 16 kHz."""
        audio = [chunk.audio.to(self.device) for chunk in chunks]
        for places in self._groups(chunks):
            rate = chunks[places[0]].recording.sample_rate
            held = self._stack([hold_ends(audio[place], rate, REACH_SAMPLES) for place in places])
            lower = self.conversions.resample(held, rate, SAMPLE_RATE)
            for place, row in zip(places, lower, strict=True):
                audio[place] = row[..., margin(rate, REACH_SAMPLES)[0] :]
        pairs = zip(audio, chunks, strict=True)
        return [row.narrow(-1, _skipped(chunk), chunk.samples) for row, chunk in pairs]

    def restored(
        self, chunks: Sequence[Chunk], sources: Sequence[Sources], full_band_names: Sequence[str]
    ) -> list[Sources]:
        """Give each chunk's sources at its recording's rate, from its ``origin`` on."""
        restored: list[Sources] = [
            {name: F.pad(signal, (_skipped(chunk), 0)) for name, signal in own.items()}
            for chunk, own in zip(chunks, sources, strict=True)
        ]
        for places in self._groups(chunks) if any(sources) else ():
            group, names = [chunks[place] for place in places], restored[places[0]]
            batch = {name: self._stack([restored[p][name] for p in places]) for name in names}
            lengths = [_skipped(chunk) + chunk.samples for chunk in group]
            converted = self._restore(group, batch, lengths, full_band_names)
            for row, (place, length) in enumerate(zip(places, lengths, strict=True)):
                end = resampled_length(length, SAMPLE_RATE, group[row].recording.sample_rate)
                restored[place] = {name: converted[name][row, ..., :end] for name in names}
        return restored

    def _restore(
        self, group: Sequence[Chunk], batch: Sources, lengths: list[int], names: Sequence[str]
    ) -> Sources:
        rate = group[0].recording.sample_rate
        full = {name: batch[name] for name in names if rate > SAMPLE_RATE}
        others = {name: signal for name, signal in batch.items() if name not in full}
        converted = dict(self.conversions.resample_each(others, rate)) if others else {}
        if full:
            audio = [torch.atleast_2d(chunk.audio) for chunk in group]
            held = self._stack([hold_ends(one, rate, SPLIT_REACH_SAMPLES) for one in audio])
            sizes = moved(torch.tensor(lengths), self.device)
            converted |= self.conversions.at_full_band(full, held, sizes, rate)
        return converted
