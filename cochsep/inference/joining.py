"""Turn the results of one recording's chunks, which come in any order, into consecutive pieces."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE
from cochsep.auditory.resampling import resampled_length
from cochsep.inference.chunks import Chunk
from cochsep.inference.model import Model
from cochsep.inference.second_pass import state_of
from cochsep.inference.separation import Separation
from cochsep.runtime.ipc import pack, unpack

_FADE_S = 0.02
_CANCELLED = 0.01  # 20 dB below the sum of unrelated channels.


class Seam(NamedTuple):
    """The state at the boundary ``frame`` between two chunks, from which joining can resume.

    Attributes:
        aligner: The state of the model's ``chunk_aligner``.
        overhang: Each source's first samples past the seam, from which the next chunk fades in.
        energies: Of the audio channels and of their sum, if the sources are of their mean.
    """

    frame: int
    aligner: dict[str, Any]
    overhang: dict[str, Tensor]
    energies: Tensor | None

    @property
    def channels_cancel(self) -> bool:
        """Whether averaging the audio channels has lost nearly all of their sound."""
        return self.energies is not None and bool(self.energies[1] < _CANCELLED * self.energies[0])


class Aligned(NamedTuple):
    """A chunk's result as a batch of one, and the aligner's state once it had seen it."""

    chunk: Chunk
    result: Separation
    aligner: dict[str, Any]


def _kept_frames(chunk: Chunk) -> slice:
    return slice(chunk.first - chunk.start, chunk.last - chunk.start)


class Joiner:
    """Joins one recording, from its start or from a ``seam``: ``align``, and then ``join``."""

    def __init__(self, model: Model, seam: Seam | None = None) -> None:
        self._model, self._aligner = model, model.chunk_aligner()
        self.seam = seam or Seam(0, {}, {}, None)
        if seam is not None:
            state = unpack(pack(seam.aligner).map(lambda tensor: tensor.to(model.device)))
            vars(self._aligner).update(state)
        self._next_frame = self.seam.frame
        self._early: dict[int, tuple[Chunk, Separation]] = {}

    def copy(self) -> Self:
        """Give a joiner that goes on from here, and leaves this one as it is."""
        twin = copy.copy(self)
        twin._aligner, twin._early = copy.copy(self._aligner), dict(self._early)
        return twin

    def align(self, chunk: Chunk, result: Separation) -> list[Aligned]:
        """Take a chunk's result, and give all the results that are now next in time."""
        self._early[chunk.first] = chunk, result
        ready = []
        while self._next_frame in self._early:
            chunk, result = self._early.pop(self._next_frame)
            result = self._aligner(result, _kept_frames(chunk))
            ready.append(Aligned(chunk, result, state_of(self._aligner)))
            self._next_frame = chunk.last
        return ready

    def join(self, aligned: Aligned, sources: Mapping[str, Tensor]) -> Separation:
        """Give the next piece, and move the ``seam`` to its end.

        ``sources`` are at the recording's rate, from the chunk's ``origin`` on. The piece's
        ``event_times_s`` end with a NaN for each frame that has no event.
        """
        chunk, result, _ = aligned
        device, kept = chunk.audio.device, _kept_frames(chunk)

        def frames(group: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {name: values[0, ..., kept].to(device) for name, values in group.items()}

        times_s = torch.arange(chunk.first, chunk.last, dtype=torch.float64, device=device)
        times_s /= FRAME_RATE
        center_hz = dict.fromkeys(result.masks, self._model.bank.center_hz) | result.center_hz
        start_s = chunk.start / FRAME_RATE
        end_s = (chunk.origin + chunk.audio.shape[-1]) / chunk.recording.sample_rate
        return Separation(
            sources=self._sources(aligned, sources),
            masks=frames(result.masks),
            center_hz={name: hz.to(device, copy=True) for name, hz in center_hz.items()},
            pitch_hz=result.pitch_hz[0, :, kept].to(device),
            times_s=times_s,
            event_times_s={
                name: (start_s + at_s).clamp(0, end_s).sort().values
                for name, at_s in frames(result.event_times_s).items()
            },
            decisions=frames(result.decisions),
            frame_notes=frames(result.frame_notes),
            features={n: values[0, :, kept].to(device) for n, values in result.features.items()},
        )

    def _sources(self, aligned: Aligned, sources: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Give the kept samples, faded in from the chunk before, and ``rest``."""
        chunk, rate = aligned.chunk, aligned.chunk.recording.sample_rate
        begin, end = (
            resampled_length(frame * HOP_SAMPLES, SAMPLE_RATE, rate) - chunk.origin
            for frame in (chunk.first, chunk.last)
        )
        mixture, named, overhang = chunk.audio[..., begin:end], {}, {}
        for name, signal in sources.items():
            signal = signal[..., begin:].to(mixture.device)
            signal = signal.flatten() if mixture.ndim == 1 else signal
            kept, after = signal.tensor_split([mixture.shape[-1]], -1)
            if (before := self.seam.overhang.get(name)) is not None:
                # A model that groups within a chunk can give neighbours different signals.
                size = before.shape[-1]
                rise = torch.hann_window(2 * size, device=kept.device)[:size]
                kept[..., :size] = before.lerp(kept[..., :size], rise)
            named[name], overhang[name] = kept, after[..., : round(_FADE_S * rate)].clone()
        extracted, energies = self._model.extracted_names, self.seam.energies
        if mixture.ndim == 2 and all(named[name].ndim == 1 for name in extracted):
            rows = mixture.double()
            centred = rows - rows.mean(1, keepdim=True) if rows.numel() else rows
            own = torch.stack([centred.square().sum(), centred.sum(0).square().sum()])
            mixture, energies = rows.mean(0).float(), own if energies is None else energies + own
        if (limit_db := self._model.choices.get("max_attenuation_db")) is not None:
            named["speech"] = named["speech"].lerp(mixture, 10 ** (-limit_db / 20))
        self.seam = Seam(chunk.last, aligned.aligner, overhang, energies)
        return named | {"rest": mixture - sum(named[name] for name in extracted)}
