"""Ideal binary masks, and resynthesis of a waveform from any mask."""

import math

import torch
from torch import Tensor, nn

from cochsep.auditory.frames import FRAME_SAMPLES, SAMPLE_RATE, fade, frame_count, windows
from cochsep.auditory.gammatone import TAPS, GammatoneBank
from cochsep.runtime.compute import at_least_float32, cache_size, no_autocast, product

_FFT_SIZE = 2048
_REACH = (_FFT_SIZE - FRAME_SAMPLES) // 2  # The slowest channel has fallen 45 dB by then.
_TAPER = 64


def ideal_binary_mask(target: Tensor, interference: Tensor, *, criterion_db: float = 0.0) -> Tensor:
    """Compare two cochleagrams: true where the target leads by more than ``criterion_db`` (LC).

    Args:
        target: Energy in each unit, ``(..., channels, frames)``.
        interference: The same shape and scale.
        criterion_db: The local signal-to-noise ratio to exceed.

    Returns:
        Boolean, of the same shape. Equal units, silent ones among them, are false.

    Example:
        >>> ideal_binary_mask(torch.tensor([[2.0, 0.0]]), torch.tensor([[1.0, 0.0]])).tolist()
        [[True, False]]
    """
    return target > math.pow(10, criterion_db / 10) * interference


def _synthesis_responses(bank: GammatoneBank) -> Tensor:
    """Give each channel's forward-and-reverse filter, equalised so that the channels sum to 1."""
    size = 4 * TAPS
    power = torch.fft.rfft(bank.taps.double(), size).abs().square()
    total = power.sum(0)
    edges = (bank.center_hz[[0, -1]].double() * size / SAMPLE_RATE).round().long()
    # The floor lets the response fall away outside the bank's range.
    taps = torch.fft.irfft(power / total.clamp_min(total[edges].min()))
    lag = torch.fft.fftfreq(_FFT_SIZE, 1 / _FFT_SIZE, dtype=taps.dtype, device=taps.device).round()
    taper = torch.sin(math.pi / 2 * ((_REACH - lag.abs()) / _TAPER).clamp(0, 1)).square()
    responses: Tensor = torch.fft.rfft(taps[:, lag.long()] * taper).real
    return responses.where(responses.abs() > 1e-20, 0.0)


class Resynthesis(nn.Module):
    """Weight each channel's zero-phase response by a mask, and sum the channels.

    An all-one mask returns the input within the bank's frequency range. The module is
    differentiable in both arguments, and computes in float32 under autocast.

    Args:
        bank: The filters that the masks are for.

    Example:
        >>> bank, tone = GammatoneBank(), torch.sin(torch.arange(8000) / 3)
        >>> again = Resynthesis(bank)(tone, torch.ones_like(bank.cochleagram(tone)))
        >>> torch.allclose(again[1000:-1000], tone[1000:-1000], atol=1e-3)
        True
    """

    responses: Tensor

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.register_buffer("responses", _synthesis_responses(bank), persistent=False)

    def forward(self, waveform: Tensor, mask: Tensor) -> Tensor:
        """Apply a mask. Leading axes broadcast.

        Args:
            waveform: ``(..., samples)`` at 16 kHz.
            mask: Weights or booleans, ``(..., channels, frames)``.

        Returns:
            ``(..., samples)``.
        """
        expected = (len(self.responses), frame_count(waveform.shape[-1]))
        if mask.shape[-2:] != expected:
            raise ValueError(f"The mask's shape {tuple(mask.shape)} should end in {expected}.")
        segments, weights = windows(at_least_float32(waveform), _FFT_SIZE), mask.mT
        # Most frames of some masks are empty. A GPU's host would have to wait to learn which.
        skips = mask.device.type == "cpu" and not (mask.requires_grad or segments.requires_grad)
        if skips and segments.shape[:-1] == weights.shape[:-1] and type(mask) is Tensor:
            used = weights.any(-1)
            frames = segments.new_zeros(*used.shape, FRAME_SAMPLES)
            if used.any():
                frames[used] = self._filter(segments[used], weights[used])
        else:
            frames = self._filter(segments, weights)
        rising, falling = frames.chunk(2, -1)
        return fade(falling[..., :-1, :], rising[..., 1:, :])[..., : waveform.shape[-1]]

    def _filter(self, segments: Tensor, weights: Tensor) -> Tensor:
        """The channels under one frame's weights add up to a single filter for that frame."""
        responses = self.responses.to(segments.dtype)
        rows = max(segments.shape[:-2].numel(), weights.shape[:-2].numel())
        count = cache_size(rows * _FFT_SIZE, segments.device)
        pieces = []
        with no_autocast(segments.device):
            for segment, row in zip(
                segments.split(count, -2), weights.split(count, -2), strict=True
            ):
                spectrum = torch.fft.rfft(segment) * product(row.to(segment.dtype), responses)
                pieces.append(torch.fft.irfft(spectrum).narrow(-1, _REACH, FRAME_SAMPLES).clone())
        return torch.cat(pieces, -2)
