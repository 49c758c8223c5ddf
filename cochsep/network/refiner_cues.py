"""The refiner's fixed inputs: the mixture's spectrogram, and what the auditory stages found.

They are computed on a grid of *cells*. Below 4 kHz a cell is one bin of the spectrogram. Above,
where harmonics matter little, it is four bins.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, local_mean
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import channel_gains, power_of, spectrogram
from cochsep.network.cues import STATISTICS_RADIUS_FRAMES
from cochsep.runtime.compute import product

MIXTURE_CUES = 8
"""Per cell of the mixture: four of level and four of phase."""
PITCH_CUES = 2

_BINS_PER_WIDE_CELL = 4
_FAINTEST = 1e-6  # 56 dB below the bins of white noise that is as loud as the recording.


class Conditioning(NamedTuple):
    """Each source's masks and pitch from the auditory stages: ``(batch, sources, frames, ...)``."""

    units: Tensor
    """Values of about unit size for each channel, such as a mask: ``(..., size, channels)``."""
    pitch: Tensor
    """The probability of each of the pitches that ``RefinerCues`` was given, ``(..., pitches)``."""


class Cells(NamedTuple):
    """The refiner's inputs, with zeros in padding."""

    mixture: Tensor
    """``(batch, frames, MIXTURE_CUES, cells)``."""
    sources: Tensor
    """Each source's pitch, then its other cues: ``(batch, sources, frames, cues, cells)``."""


def cell_count(window_samples: int) -> int:
    """Count the cells of one frame."""
    return window_samples // 4 + window_samples // (4 * _BINS_PER_WIDE_CELL)


def to_cells(bins: Tensor) -> Tensor:
    """Average ``(..., bins)`` within each cell. The bin at 8 kHz is left out."""
    narrow, wide = bins[..., :-1].chunk(2, -1)
    first, *others = torch.unflatten(wide, -1, (-1, _BINS_PER_WIDE_CELL)).unbind(-1)
    return torch.cat([narrow, sum(others, first) / _BINS_PER_WIDE_CELL], -1)


def to_bins(cells: Tensor) -> Tensor:
    """Give each bin its cell's value."""
    count = cells.shape[-1] // (_BINS_PER_WIDE_CELL + 1)
    narrow, wide = cells.tensor_split([-count], -1)
    repeated = wide[..., None].expand(*wide.shape, _BINS_PER_WIDE_CELL).flatten(-2)
    return torch.cat([narrow, repeated, wide[..., -1:]], -1)


class RefinerCues(nn.Module):
    """Compute the refiner's inputs. It has no learned state."""

    channel_gains: Tensor
    """The power that each channel passes of each bin, ``(bins, channels)``."""
    channel_weights: Tensor
    combs: Tensor
    hop_turn: Tensor

    def __init__(self, bank: GammatoneBank, window_samples: int, pitch_hz: Tensor) -> None:
        """Prepare for cues on the channels of ``bank``, and on the pitches ``(pitches,)``."""
        super().__init__()
        self.window_samples = window_samples
        hz = torch.fft.rfftfreq(window_samples, 1 / SAMPLE_RATE, dtype=torch.float64)
        gains = channel_gains(bank.taps.cpu(), window_samples)
        weights = to_cells(gains.T)
        cycles = 2 * math.pi * hz / pitch_hz.cpu()[:, None]
        buffers = {
            "channel_gains": gains.float(),
            "channel_weights": (weights / weights.sum(0)).float(),
            "combs": to_cells(torch.stack([cycles.cos(), cycles.sin()], 1)).flatten(1).float(),
            "hop_turn": torch.exp(-2j * math.pi * hz * HOP_SAMPLES / SAMPLE_RATE).to(torch.cfloat),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, periphery: Periphery, conditioning: Conditioning) -> Cells:
        """Compute the mixture's cues, and map the conditioning onto the same cells."""
        valid = periphery.valid_frames[:, None, :, None]
        padded = Conditioning(conditioning.units * valid[..., None], conditioning.pitch * valid)
        return Cells(self.of_mixture(periphery), self.of_sources(padded))

    def of_mixture(self, periphery: Periphery) -> Tensor:
        """Give the part of ``Cells`` that depends on the mixture alone."""
        valid = periphery.valid_frames[..., None]
        spectrum = spectrogram(periphery.waveform, self.window_samples) * valid
        cues = [*_levels(to_cells(power_of(spectrum)), valid[..., 0]), *self._phases(spectrum)]
        return torch.stack(cues, 2).mul_(valid[..., None])

    def of_sources(self, conditioning: Conditioning) -> Tensor:
        """Give the part of ``Cells`` that depends on each source's conditioning."""
        pitch = product(conditioning.pitch, self.combs).unflatten(-1, (PITCH_CUES, -1))
        return torch.cat([pitch, product(conditioning.units, self.channel_weights)], 3)

    def _phases(self, spectrum: Tensor) -> list[Tensor]:
        """Say how far from a cell's centre its energy lies, in frequency and in time.

        The first is the phase's advance between frames, and the second its step between bins.
        """
        advance = F.pad(spectrum[:, 1:] * spectrum[:, :-1].conj() * self.hop_turn, (0, 0, 1, 1))
        step = F.pad(spectrum[..., 1:] * spectrum[..., :-1].conj(), (1, 1))
        parts = []
        for turn in (advance[:, 1:] + advance[:, :-1], step[..., 1:] + step[..., :-1]):
            real, imaginary = to_cells(turn.real), to_cells(turn.imag)
            scale = (real.square() + imaginary.square() + _FAINTEST**2).rsqrt()
            parts += [real * scale, imaginary * scale]
        return parts


def _levels(power: Tensor, valid_frames: Tensor) -> list[Tensor]:
    """Give each cell's log and compressed levels, and its height over its mean and floor."""
    radius, valid = STATISTICS_RADIUS_FRAMES, valid_frames[:, None].to(power.dtype)
    level = (power + _FAINTEST).log()
    mean = local_mean(level.mT * valid, valid, radius)
    # A soft minimum over time, of levels that are smoothed so that chance dips do not set it.
    smooth = local_mean(power.mT * valid, valid, 4) + _FAINTEST
    floor = -local_mean(valid / smooth, valid, radius).clamp_min(_FAINTEST).log()
    return [
        0.25 * level + 1,
        (0.2 * level).exp() - 0.5,
        0.4 * (level - mean.mT),
        0.3 * (level - floor.mT) - 0.5,
    ]
