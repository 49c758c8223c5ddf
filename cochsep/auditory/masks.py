"""Ideal binary masks, and resynthesis of a waveform from any mask."""

import math

import torch
from torch import Tensor

from cochsep.auditory.fixed_stage import FixedStage
from cochsep.auditory.frames import fade, first_samples, frame_count, windows
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.runtime.compute import at_least_float32, cache_size, is_traced, no_autocast, product

_TAPER_S = 0.004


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
    fft_size = bank.taps.shape[1] // 2 * 2
    reach = fft_size // 2 - bank.hop_samples  # The slowest channel has fallen 45 dB by then.
    size, ramp = 4 * fft_size, _TAPER_S * bank.sample_rate
    power = torch.fft.rfft(bank.taps.double(), size).abs().square()
    total = power.sum(0)
    edges = (bank.center_hz[[0, -1]].double() * size / bank.sample_rate).round().long()
    # The floor lets the response fall away outside the bank's range.
    taps = torch.fft.irfft(power / total.clamp_min(total[edges].min()))
    lag = torch.fft.fftfreq(fft_size, 1 / fft_size, dtype=taps.dtype, device=taps.device).round()
    taper = torch.sin(math.pi / 2 * ((reach - lag.abs()) / ramp).clamp(0, 1)).square()
    responses: Tensor = torch.fft.rfft(taps[:, lag.long()] * taper).real
    return responses.where(responses.abs() > 1e-20, 0.0)


class Resynthesis(FixedStage):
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
        self._hop, self._fft_size = bank.hop_samples, 2 * (self.responses.shape[1] - 1)

    def forward(self, waveform: Tensor, mask: Tensor) -> Tensor:
        """Apply a mask. Leading axes broadcast.

        Args:
            waveform: ``(..., samples)`` at the bank's rate.
            mask: Weights or booleans, ``(..., channels, frames)``.

        Returns:
            ``(..., samples)``.
        """
        hop, size = self._hop, self._fft_size
        expected = (self.responses.shape[0], frame_count(waveform.shape[-1], hop))
        if not is_traced() and mask.shape[-2:] != expected:
            raise ValueError(f"The mask's shape {tuple(mask.shape)} should end in {expected}.")
        segments, weights = windows(at_least_float32(waveform), size, hop=hop), mask.mT
        # Most frames of some masks are empty. A GPU's host would have to wait to learn which.
        skips = mask.device.type == "cpu" and not (mask.requires_grad or segments.requires_grad)
        if is_traced():
            frames = self._filter(segments, weights, self.responses.to(segments.dtype))
        elif skips and segments.shape[:-1] == weights.shape[:-1] and type(mask) is Tensor:
            used = weights.any(-1)
            frames = segments.new_zeros(*used.shape, 2 * hop)
            if used.any():
                frames[used] = self._in_tiles(segments[used], weights[used])
        else:
            frames = self._in_tiles(segments, weights)
        rising, falling = frames.chunk(2, -1)
        joined = fade(falling, rising.roll(-1, -2), hop)  # The last hop lies past the end.
        return self.as_result(first_samples(joined, waveform.shape[-1]))

    def _in_tiles(self, segments: Tensor, weights: Tensor) -> Tensor:
        """Equal ``_filter``, a cache's worth of frames at a time."""
        rows = max(segments.shape[:-2].numel(), weights.shape[:-2].numel())
        count = cache_size(rows * self._fft_size, segments.device)
        tiles = zip(segments.split(count, -2), weights.split(count, -2), strict=True)
        responses = self.responses.to(segments.dtype)
        return torch.cat([self._filter(*tile, responses).clone() for tile in tiles], -2)

    def _filter(self, segments: Tensor, weights: Tensor, responses: Tensor) -> Tensor:
        """The channels under one frame's weights add up to a single filter for that frame."""
        with no_autocast(segments.device):
            spectrum = torch.fft.rfft(segments) * product(weights.to(segments.dtype), responses)
        filtered: Tensor = torch.fft.irfft(spectrum)
        return filtered.narrow(-1, self._fft_size // 2 - self._hop, 2 * self._hop)
