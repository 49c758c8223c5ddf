"""Gammatone frequency cepstral coefficients for each unit: the 2012 paper's equation 3."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import block_samples, filter_and_reduce, valid_blocks
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import HOP_SAMPLES, frame_count, within
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.compute import no_autocast
from cochsep.features.deltas import nine_frame_delta

_COEFFICIENTS = 31
_CHANNELS = 64
_REACH_HOPS = 10


def _decimation_phases() -> Tensor:
    """Design the low-pass for 100 Hz, ``(21, 160)``: row k takes hop j to frame j + k - 10."""
    half = _REACH_HOPS * HOP_SAMPLES
    n = torch.arange(-half, half + 1, dtype=torch.float64)
    taps = torch.sinc(n / HOP_SAMPLES) * torch.kaiser_window(len(n), False, 5.0, dtype=n.dtype)
    return F.pad(taps / taps.sum(), (0, HOP_SAMPLES - 1)).view(-1, HOP_SAMPLES).flip(0)


def _cosine_transform() -> Tensor:
    """Give the first 31 vectors of the orthonormal DCT-II, ``(64, 31)``."""
    place = (torch.arange(_CHANNELS, dtype=torch.float64)[:, None] + 0.5) / _CHANNELS
    basis = torch.cos(math.pi * place * torch.arange(_COEFFICIENTS))
    return F.normalize(basis, dim=0)


class UnitGfcc(nn.Module):
    """Filter each channel's response again with 64 channels, and take cepstra at 100 Hz."""

    taps: Tensor
    phases: Tensor
    transform: Tensor

    def __init__(self) -> None:
        super().__init__()
        bank = GammatoneBank(_CHANNELS)
        taps = bank.taps * middle_ear_gain(bank.center_hz)[:, None]
        self.register_buffer("taps", taps, persistent=False)
        self.register_buffer("phases", _decimation_phases(), persistent=False)
        self.register_buffer("transform", _cosine_transform(), persistent=False)

    def forward(self, response: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Map ``(..., channels, samples)`` to ``(..., channels, frames, 62)``.

        The last axis holds coefficients 0 to 30, then their nine-frame deltas. ``lengths`` gives
        the valid samples, ``(...)``, if the batch is padded.
        """
        samples = response.shape[-1]
        if lengths is None:
            lengths = torch.full(response.shape[:-2], samples, device=response.device)
        valid = within(lengths, samples)[..., None, :].expand_as(response).to(response.dtype)
        with no_autocast(response.device):
            levels = self._levels(response, valid)[..., : frame_count(samples)]
            # The low-pass undershoots, hence the second magnitude.
            cepstra = (levels.abs() ** (1 / 3)).mT @ self.transform.to(levels.dtype)
        return torch.cat([cepstra, nine_frame_delta(cepstra, frame_count(lengths))], -1)

    def _levels(self, response: Tensor, valid: Tensor) -> Tensor:
        """Rectify the second bank's outputs and bring them to 100 Hz: ``(..., 64, frames)``."""
        hops, tail = block_samples(self.taps) // HOP_SAMPLES, 2 * _REACH_HOPS
        valid = valid_blocks(valid, self.taps)

        def decimate(blocks: Tensor, place: slice) -> list[Tensor]:
            rectified = blocks.abs().mul_(valid[place]).unflatten(-1, (hops, HOP_SAMPLES))
            shares = (rectified @ self.phases.T.to(blocks.dtype)).mT
            # Reading the rows one element shorter than they are stored delays row k by k.
            skewed = F.pad(shares, (0, tail + 1)).flatten(-2)[..., : -tail - 1]
            frames = skewed.unflatten(-1, (tail + 1, hops + tail)).sum(-2)
            return [frames[..., :hops], F.pad(frames[..., hops:], (0, hops - tail))]

        own, spilled = filter_and_reduce(response, self.taps, decimate)
        return (F.pad(own, (0, hops)) + F.pad(spilled, (hops, 0)))[..., _REACH_HOPS:]
