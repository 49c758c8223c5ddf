"""The last stage: complex masks on a spectrogram, which resolve harmonics and correct phase.

A mask on gammatone channels can do neither. This network starts from what the auditory stages
found of each source, and has the same weights for every source. It works on patches of two frames
by a fortieth of the cells, laid out ``(batch, pairs of frames, places, width)``.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import power_of, spectrogram, to_waveform
from cochsep.compute import block_size, product
from cochsep.network.layers import FrameStack, Gather, Linear, Spread, Stack
from cochsep.network.refiner_cues import HEARD_CUES, PITCH_CUES, Cells, Hints, RefinerCues, to_bins
from cochsep.settings.refiner import RefinerSettings

_PLACES = 40
_BAND_DILATIONS = ((1, 2), (1, 4, 2), (1, 3, 1))
_FRAME_DILATIONS = ((1, 2, 4, 8), (1, 3, 9))
_OUTPUTS = 3
_FIRST_TRUST = (0.5, 0.0, 1.0)  # In the cues of pitch and the first hint, as log odds.

REACH_FRAMES = 2 * sum(sum(_BAND_DILATIONS + _FRAME_DILATIONS, ())) + 1
"""No mask depends on cues further away than this."""


class RefinerOutput(NamedTuple):
    """Both are ``(batch, sources, frames, ...)``."""

    log_odds: Tensor
    """Of each source against the rest, ``(..., cells)``."""
    correction: Tensor
    """Real and imaginary parts, ``(..., 2, cells)``."""

    def masks(self) -> Tensor:
        """Give complex ``(batch, sources, frames, bins)``.

        The sources and the rest share each cell. Where they contest it, the corrections move
        signal between them. A cell that one source has to itself is passed unchanged.
        """
        top = self.log_odds.detach().amax(1, keepdim=True).clamp_min(0)
        odds = (self.log_odds - top).exp()
        share = (odds / (odds.sum(1, keepdim=True) + (-top).exp()))[..., None, :]
        moved = share * (self.correction - (share * self.correction).sum(1, keepdim=True))
        return torch.complex(
            to_bins(share[..., 0, :] + moved[..., 0, :]), to_bins(moved[..., 1, :])
        )


class Refined(NamedTuple):
    """The last stage's result."""

    sources: Tensor
    """``(batch, sources, samples)``."""
    masks: Tensor
    """Complex ``(batch, sources, frames, bins)``."""
    spectrum: Tensor
    """The mixture's, ``(batch, frames, bins)``."""


class Refiner(nn.Module):
    """Map a mixture, and hints of one source or several, to each source's waveform."""

    def __init__(
        self,
        bank: GammatoneBank,
        settings: RefinerSettings,
        pitch_hz: Tensor,
        *,
        hints: int,
        sources: int = 1,
    ) -> None:
        """Prepare for ``Hints`` with so many values per unit, and with these pitches."""
        super().__init__()
        self.sources = sources
        band, frame = settings.band_width, settings.frame_width
        cells = 2 * settings.window_samples // 128  # In a patch.
        patch = cells * (HEARD_CUES + PITCH_CUES + hints)
        self.cues = RefinerCues(bank, settings.window_samples, pitch_hz)
        self.input = Linear(patch, band)
        self.places = nn.Parameter(torch.zeros(_PLACES * band))
        self.band_stacks = nn.ModuleList(Stack(band, steps) for steps in _BAND_DILATIONS)
        self.frame_stacks = nn.ModuleList(FrameStack(frame, steps) for steps in _FRAME_DILATIONS)
        self.from_bands = nn.ModuleList(Gather(band, _PLACES, frame) for _ in _FRAME_DILATIONS)
        self.to_bands = nn.ModuleList(Spread(band, _PLACES, frame) for _ in _FRAME_DILATIONS)
        self.from_sources = nn.ModuleList(
            Linear(band, band, bias=False) for _ in _FRAME_DILATIONS if sources > 1
        )
        fine = 2 * band * sources
        self.detail = Linear(patch, fine)
        self.context = Linear(band, fine, bias=False)
        self.output = Linear(fine, cells * _OUTPUTS)
        self.trust = Linear(fine, len(_FIRST_TRUST)) if sources > 1 else None
        if self.trust is not None:
            self.trust.bias.data = torch.tensor(_FIRST_TRUST)

    def forward(self, cues: Cells, valid_frames: Tensor | None = None) -> RefinerOutput:
        """Run on ``self.cues(periphery, hints)``; a padded batch needs ``valid_frames``."""
        batch, sources = cues.told.shape[:2]
        valid = None
        if valid_frames is not None:
            valid = valid_frames[:, ::2].float().repeat_interleave(sources, 0)
        # The widest layers see one patch at a time, so they run on spans that stay in the cache.
        pairs = block_size(
            4 * batch * sources * _PLACES * self.output.in_features, cues.told.device
        )
        told = cues.told.split(2 * pairs, 2)
        coarse, details = zip(*self._read(cues.heard.split(2 * pairs, 1), told), strict=True)
        bands = torch.cat(coarse, 2).flatten(0, 1).add_(self.places.view(_PLACES, -1))
        bands, frame = self.band_stacks[0](bands, valid), bands.new_zeros(())
        for stage, stack in enumerate(self.frame_stacks):
            if self.from_sources:
                apart = bands.unflatten(0, (batch, -1))
                bands = (apart + self.from_sources[stage](apart.mean(1, True))).flatten(0, 1)
            frame = stack(frame + self.from_bands[stage](bands), valid)
            bands = self.band_stacks[stage + 1](self.to_bands[stage](frame).add_(bands), valid)
        spans = map(self._answer, bands.unflatten(0, (batch, -1)).split(pairs, 2), details, told)
        return RefinerOutput(*(torch.cat(parts, 2) for parts in zip(*spans, strict=True)))

    def _read(self, heard: Sequence[Tensor], told: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """Apply ``input`` and ``detail`` to each span's patches; to the mixture's only once."""
        layers, counts = (self.input, self.detail), [HEARD_CUES, told[0].shape[3]]
        weight = torch.cat([layer.weight for layer in layers]).unflatten(1, (2, sum(counts), -1))
        # The weights have a patch's cells innermost, and are cheaper to reorder than the patches.
        shared, own = (part.movedim(3, 1).flatten(1).T for part in weight.split(counts, 2))
        bias = torch.cat([layer.bias for layer in layers])
        for mixture, hints in zip(heard, told, strict=True):
            both = product(_to_patches(hints), own)
            both += product(_to_patches(mixture[:, None]), shared, bias)
            yield list(both.split_with_sizes([layer.out_features for layer in layers], -1))

    def _answer(self, bands: Tensor, detail: Tensor, told: Tensor) -> RefinerOutput:
        hidden = F.silu(self.context(bands).add_(detail), inplace=True)
        cells = _from_patches(self.output(hidden))[:, :, : told.shape[2]]
        log_odds = cells[..., 0, :]
        if self.trust is not None:
            log_odds = log_odds + _weighed(told, self.trust(hidden))
        return RefinerOutput(log_odds, cells[..., 1:, :])

    def channel_gains(self, refined: Refined) -> Tensor:
        """Give each source's gain in each unit: ``(batch, sources, channels, frames)``."""
        # Scaled first, so that the squares of very faint or very loud input stay in range.
        peak = torch.view_as_real(refined.spectrum).abs().amax((-2, -1)).clamp_min(1e-30)
        power = power_of(refined.spectrum / peak[..., None])[:, None] + 1e-12
        gains = self.cues.channel_gains
        return (product(refined.masks.real * power, gains) / product(power, gains)).clamp(0, 1).mT

    def refine(self, periphery: Periphery, hints: Hints) -> Refined:
        """Separate a batch, at its own level and without its offset."""
        valid, samples = periphery.valid_frames, periphery.centred.shape[-1]
        masks = self(self.cues(periphery, hints), valid).masks()
        spectrum = spectrogram(periphery.centred, self.cues.window_samples)
        sources = to_waveform(masks * spectrum[:, None], samples, valid[:, None])
        return Refined(sources, masks, spectrum)


def _weighed(told: Tensor, trust: Tensor) -> Tensor:
    """Sum the first cues with each patch's weights, so that no harmonic need be learned singly."""
    weights = trust.mT.repeat_interleave(2, 2)[:, :, : told.shape[2], ..., None]
    direct = told[:, :, :, : trust.shape[-1]].unflatten(-1, (_PLACES, -1))
    return torch.sum(weights * direct, 3).flatten(3)


def _to_patches(cells: Tensor) -> Tensor:
    """Turn ``(..., frames, values, cells)`` into ``(..., pairs, places, cells 2 values)``."""
    if cells.shape[2] % 2:
        cells = F.pad(cells, (0, 0, 0, 0, 0, 1))
    pairs: Tensor = cells.unflatten(2, (-1, 2)).flatten(3, 4).mT
    return pairs.reshape(*pairs.shape[:3], _PLACES, -1)


def _from_patches(patches: Tensor) -> Tensor:
    rows = patches.unflatten(-1, (2 * _OUTPUTS, -1)).transpose(3, 4).flatten(4)
    return torch.unflatten(rows, 3, (2, _OUTPUTS)).flatten(2, 3)
