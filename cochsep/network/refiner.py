"""The refiner, a model's last stage: complex masks that resolve harmonics and correct phase.

A mask on gammatone channels can do neither. The refiner is conditioned on each source's mask and
pitch from the auditory stages, and uses the same weights for every source.

Its trunk works on patches of the spectrogram, each two frames long and a fortieth of the cells high
(see ``refiner_cues``). They are laid out ``(batch, pairs of frames, places, width)``. ``refiners``
has the two kinds of input and output layers around the trunk.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import power_of, spectrogram, to_waveform
from cochsep.network.layers import FrameStack, Gather, Linear, Spread, Stack, padding_gains
from cochsep.network.refiner_cues import Cells, Conditioning, RefinerCues, to_bins
from cochsep.runtime.compute import product
from cochsep.settings.refiner import RefinerSettings

PLACES = 40
_BAND_DILATIONS = ((1,), (2, 4), (1, 3, 1))
_FRAME_DILATIONS = ((1, 2, 4, 8), (1, 3, 9))

TRUNK_REACH_FRAMES = 2 * sum(sum(_BAND_DILATIONS + _FRAME_DILATIONS, ())) + 1
"""Nothing in the trunk depends on a patch further away than this."""


class RefinerOutput(NamedTuple):
    """The network's raw outputs. Both are ``(batch, sources, frames, ...)``."""

    log_odds: Tensor
    """Each source's log odds against the rest, ``(..., cells)``."""
    correction: Tensor
    """Real and imaginary parts, ``(..., 2, cells)``."""

    def masks(self) -> Tensor:
        """Give the complex masks, ``(batch, sources, frames, bins)``.

        A softmax shares each cell between the sources and the rest. Where a cell is shared, the
        corrections move signal between them. A cell that belongs to one source passes unchanged.
        """
        top = self.log_odds.detach().amax(1, keepdim=True).clamp_min(0)
        odds = (self.log_odds - top).exp()
        share = (odds / (odds.sum(1, keepdim=True) + (-top).exp()))[..., None, :]
        moved = share * (self.correction - (share * self.correction).sum(1, keepdim=True))
        return torch.complex(
            to_bins(share[..., 0, :] + moved[..., 0, :]), to_bins(moved[..., 1, :])
        )


class Refined(NamedTuple):
    """The refiner's result."""

    sources: Tensor
    """``(batch, sources, samples)``."""
    masks: Tensor
    """Complex ``(batch, sources, frames, bins)``."""
    spectrum: Tensor
    """What they were applied to, ``(batch, audio channels, frames, bins)``."""


class Refiner(nn.Module, ABC):
    """Map a mixture, and the conditioning of one source or several, to each source's waveform."""

    def __init__(
        self, bank: GammatoneBank, settings: RefinerSettings, pitch_hz: Tensor, sources: int
    ) -> None:
        super().__init__()
        self.sources = sources
        band, frame = settings.band_width, settings.frame_width
        self.cues = RefinerCues(bank, settings.window_samples, pitch_hz)
        self.places = nn.Parameter(torch.zeros(PLACES * band))
        self.band_stacks = nn.ModuleList(Stack(band, steps) for steps in _BAND_DILATIONS)
        self.frame_stacks = nn.ModuleList(FrameStack(frame, steps) for steps in _FRAME_DILATIONS)
        self.from_bands = nn.ModuleList(Gather(band, PLACES, frame) for _ in _FRAME_DILATIONS)
        self.to_bands = nn.ModuleList(Spread(band, PLACES, frame) for _ in _FRAME_DILATIONS)
        self.from_sources = nn.ModuleList(
            Linear(band, band, bias=False) for _ in _FRAME_DILATIONS if sources > 1
        )

    @abstractmethod
    def forward(self, cues: Cells, valid_frames: Tensor | None = None) -> RefinerOutput:
        """Run on ``self.cues(periphery, conditioning)``. Padding needs ``valid_frames``."""

    def _valid_pairs(self, valid_frames: Tensor | None) -> Tensor | None:
        """Mark the pairs of frames that are not padding: ``(batch * sources, pairs)``."""
        valid = padding_gains(valid_frames)
        return None if valid is None else valid[:, ::2].repeat_interleave(self.sources, 0)

    def _trunk(self, patches: Tensor, valid: Tensor | None) -> Tensor:
        """Add context in time and frequency to ``(batch, sources, pairs, places, width)``."""
        bands = patches.flatten(0, 1).add_(self.places.view(PLACES, -1))
        bands, frame = self.band_stacks[0](bands, valid), bands.new_zeros(())
        for stage, stack in enumerate(self.frame_stacks):
            if self.from_sources:
                apart = bands.unflatten(0, (-1, self.sources))
                bands = (apart + self.from_sources[stage](apart.mean(1, True))).flatten(0, 1)
            frame = stack(frame + self.from_bands[stage](bands), valid)
            bands = self.band_stacks[stage + 1](self.to_bands[stage](frame).add_(bands), valid)
        return torch.unflatten(bands, 0, (-1, self.sources))

    def channel_gains(self, refined: Refined) -> Tensor:
        """Give each source's gain in each unit: ``(batch, sources, channels, frames)``."""
        # Scaled first, so that the squares of very faint or very loud input stay in range.
        peak = torch.view_as_real(refined.spectrum).abs().amax((1, 3, 4), True).clamp_min(1e-30)
        power = power_of(refined.spectrum / peak[..., 0]).mean(1, True) + 1e-12
        gains = self.cues.channel_gains
        return (product(refined.masks.real * power, gains) / product(power, gains)).clamp(0, 1).mT

    def refine(
        self, periphery: Periphery, conditioning: Conditioning, channels: Tensor | None = None
    ) -> Refined:
        """Separate a batch. The sources have the input's level, without its DC offset.

        With ``channels``, ``(batch, audio channels, samples)``, the one source's mask is applied
        to each of those, and they take the place of the sources in the result.
        """
        valid, samples = periphery.valid_frames, periphery.centred.shape[-1]
        masks = self(self.cues(periphery, conditioning), valid).masks()
        channels = periphery.centred[:, None] if channels is None else channels
        spectrum = spectrogram(channels, self.cues.window_samples)
        sources = to_waveform(masks * spectrum, samples, valid[:, None])
        return Refined(sources, masks, spectrum)
