"""Gammatone frequency cepstral coefficients for each unit: the 2012 paper's equation 3."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.band_levels import LOWPASS, BandLevels
from cochsep.auditory.convolution import lowpass
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import HOP_SAMPLES, frame_count
from cochsep.auditory.gammatone import erb_spaced_hz
from cochsep.compute import at_least_float32, no_autocast
from cochsep.features.deltas import nine_frame_delta

_COEFFICIENTS = 31
_CHANNELS = 64
_SILENCE = 1e-18


def _loudness(levels: Tensor) -> Tensor:
    """Take cube roots of magnitudes, since the low-pass undershoots. Silence gets no gradient."""
    magnitudes = levels.abs()
    return magnitudes.clamp_min(_SILENCE).pow(1 / 3) * (magnitudes > _SILENCE)


def cosine_transform(channels: int, coefficients: int) -> Tensor:
    """Give the first vectors of the orthonormal DCT-II, ``(channels, coefficients)``."""
    place = (torch.arange(channels, dtype=torch.float64)[:, None] + 0.5) / channels
    return F.normalize(torch.cos(math.pi * place * torch.arange(coefficients)), dim=0)


def gammatone_feature(response: Tensor, center_hz: Tensor) -> Tensor:
    """Give the GF of one bank: ``(..., channels, samples)`` to ``(..., channels, frames)``."""
    rectified = F.pad(response.abs(), (0, HOP_SAMPLES + -response.shape[-1] % HOP_SAMPLES))
    levels = lowpass(rectified, *LOWPASS)[..., ::HOP_SAMPLES]
    return _loudness(levels * middle_ear_gain(center_hz).to(levels)[:, None])


class UnitGfcc(nn.Module):
    """Filter each channel's response again with 64 channels, and take cepstra at 100 Hz."""

    transform: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.levels = BandLevels(erb_spaced_hz(_CHANNELS, 50.0, 8000.0))
        self.register_buffer(
            "transform", cosine_transform(_CHANNELS, _COEFFICIENTS), persistent=False
        )

    def forward(self, response: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Map ``(..., channels, samples)`` to ``(..., channels, frames, 62)``.

        The last axis holds coefficients 0 to 30, then their nine-frame deltas. ``lengths`` gives
        the valid samples, ``(...)``, if the batch is padded.
        """
        samples = response.shape[-1]
        if lengths is None:
            lengths = torch.full(response.shape[:-2], samples, device=response.device)
        ends = lengths[..., None].expand(response.shape[:-1]).flatten()
        loudness = _loudness(self.levels(at_least_float32(response).reshape(-1, samples), ends))
        with no_autocast(response.device):
            cepstra = loudness @ self.transform.to(loudness.dtype)
        cepstra = cepstra.unflatten(0, response.shape[:-1])
        return torch.cat([cepstra, nine_frame_delta(cepstra, frame_count(lengths))], -1)
