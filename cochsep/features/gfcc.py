"""Gammatone frequency cepstral coefficients for each unit: the 2012 paper's equation 3."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import filter_and_reduce, kaiser_lowpass, lowpass
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, frame_count, within
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.compute import at_least_float32, block_size, no_autocast
from cochsep.features.deltas import nine_frame_delta

_COEFFICIENTS = 31
_CHANNELS = 64
_REACH_HOPS = 10
_LOWPASS = (FRAME_RATE / 2, 2 * _REACH_HOPS * HOP_SAMPLES + 1, 5.0)
_SUMMARY_SIZE = 8


def _decimation() -> tuple[Tensor, Tensor]:
    """Factor the low-pass for 100 Hz, which is smooth within a hop, into two small matrices.

    The first, ``(160, 8)``, summarises a hop. Column k of the second, ``(8, 21)``, takes the
    summary of hop j to frame j + k - 10.
    """
    taps = kaiser_lowpass(*_LOWPASS)
    phases = F.pad(taps, (0, HOP_SAMPLES - 1)).view(-1, HOP_SAMPLES).flip(0).T
    basis = torch.linalg.svd(phases).U[:, :_SUMMARY_SIZE].contiguous()
    return basis, basis.T @ phases


def cosine_transform(channels: int, coefficients: int) -> Tensor:
    """Give the first vectors of the orthonormal DCT-II, ``(channels, coefficients)``."""
    place = (torch.arange(channels, dtype=torch.float64)[:, None] + 0.5) / channels
    return F.normalize(torch.cos(math.pi * place * torch.arange(coefficients)), dim=0)


def gammatone_feature(response: Tensor, center_hz: Tensor) -> Tensor:
    """Give the GF of one bank: ``(..., channels, samples)`` to ``(..., channels, frames)``."""
    rectified = F.pad(response.abs(), (0, HOP_SAMPLES + -response.shape[-1] % HOP_SAMPLES))
    levels = lowpass(rectified, *_LOWPASS)[..., ::HOP_SAMPLES]
    feature: Tensor = (levels.abs() * middle_ear_gain(center_hz).to(levels)[:, None]) ** (1 / 3)
    return feature


class UnitGfcc(nn.Module):
    """Filter each channel's response again with 64 channels, and take cepstra at 100 Hz."""

    basis: Tensor
    phases: Tensor
    transform: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.bank = GammatoneBank(_CHANNELS)
        for name, matrix in zip(("basis", "phases"), _decimation(), strict=True):
            self.register_buffer(name, matrix, persistent=False)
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
        valid = within(lengths, samples)[..., None, :]
        count = block_size(response.numel() // response.shape[-2] // 4, response.device)
        with no_autocast(response.device):
            cepstra = torch.cat(
                [self._cepstra(part, valid) for part in response.split(count, -2)], -3
            )
        return torch.cat([cepstra, nine_frame_delta(cepstra, frame_count(lengths))], -1)

    def _cepstra(self, response: Tensor, valid: Tensor) -> Tensor:
        """Rectify the second bank's outputs, bring them to 100 Hz, compress and transform."""
        response, tail = at_least_float32(response), 2 * _REACH_HOPS
        basis, hops = self.basis.to(response.dtype), frame_count(response.shape[-1]) - 1

        def summarise(blocks: Tensor, stride: int) -> list[Tensor]:
            # With the small matrix on the left, BLAS is three times faster.
            summaries = basis.T @ blocks.abs_().view(-1, HOP_SAMPLES).T
            return [summaries.T.reshape(*blocks.shape[:2], -1)]

        valid = valid.expand_as(response)
        (summaries,) = filter_and_reduce(response, self.bank.runs, summarise, valid=valid)
        summaries = summaries * middle_ear_gain(self.bank.center_hz).to(response.dtype)[:, None]
        # Hop j's row is the phases, j frames late, so one matrix product filters a run of hops.
        late = F.pad(self.phases.to(response.dtype), (tail - 1, tail - 1)).unfold(1, 2 * tail, 1)
        runs = F.pad(summaries, (0, -hops % tail * _SUMMARY_SIZE)).unflatten(
            -1, (-1, tail * _SUMMARY_SIZE)
        )
        own, spilled = (runs @ late.flip(1).transpose(0, 1).flatten(0, 1)).chunk(2, -1)
        levels = F.pad(own, (0, 0, 0, 1)) + F.pad(spilled, (0, 0, 1, 0))
        levels = levels.flatten(-2).narrow(-1, _REACH_HOPS, hops + 1)
        # The low-pass undershoots, hence the second magnitude.
        cepstra: Tensor = (levels.abs() ** (1 / 3)).mT @ self.transform.to(levels.dtype)
        return cepstra
