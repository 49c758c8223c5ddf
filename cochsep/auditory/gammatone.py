"""The fourth-order gammatone filterbank and the cochleagram."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import SHORT_LENGTHS, TOGETHER, convolve, filter_in_groups
from cochsep.auditory.frames import SAMPLE_RATE, frame_count, frame_sums, hop_sums
from cochsep.settings import BankSettings

TAPS = 2048
_DECAY_TO_SILENCE = 30.0  # Time constants, after which a billionth of a response is left.


def erb_spaced_hz(channels: int, low_hz: float, high_hz: float) -> Tensor:
    """Space float64 centre frequencies evenly in ERB rate, both ends included."""
    low, high = (math.log1p(0.00437 * hz) for hz in (low_hz, high_hz))
    return torch.linspace(low, high, channels, dtype=torch.float64).expm1() / 0.00437


def _decay_per_sample(center_hz: Tensor) -> Tensor:
    return 2 * math.pi / SAMPLE_RATE * 1.019 * 24.7 * (1 + 0.00437 * center_hz)


def remove_delay(response: Tensor, center_hz: Tensor) -> Tensor:
    """Advance each channel of ``(..., channels, samples)`` by the time that its envelope peaks."""
    delay = (3 / _decay_per_sample(center_hz) - 1).round().long()
    index = torch.arange(response.shape[-1], device=response.device) + delay[:, None]
    return F.pad(response, (0, TAPS)).gather(-1, index.expand_as(response))


def gammatone_taps(center_hz: Tensor) -> Tensor:
    """Sample the impulse responses at 16 kHz, with gain 1 at each centre: ``(channels, 2048)``.

    The first tap is the response one sample after the impulse, since the response starts at
    zero. Channels near 8 kHz alias, and the gain reaches 2 there.
    """
    n = torch.arange(1, TAPS + 1, dtype=center_hz.dtype, device=center_hz.device)
    radians_per_hz = 2 * math.pi / SAMPLE_RATE
    decay = _decay_per_sample(center_hz[:, None])
    carrier = torch.cos(radians_per_hz * center_hz[:, None] * n)
    taps = decay**4 / 3 * n**3 * torch.exp(-decay * n) * carrier
    # Tails that would be subnormal in float32 slow the CPU and add nothing.
    return taps.where(taps.abs() > 1e-20, 0.0)


class GammatoneBank(nn.Module):
    """Causal gammatone filters for 16 kHz audio, from low to high frequency.

    It is differentiable. Under autocast it still computes in float32; float64 input stays float64.
    """

    center_hz: Tensor
    taps: Tensor

    def __init__(self, channels: int = 128, low_hz: float = 50.0, high_hz: float = 8000.0) -> None:
        super().__init__()
        self.settings = BankSettings(channels, low_hz, high_hz)
        center_hz = erb_spaced_hz(channels, low_hz, high_hz)
        self.register_buffer("center_hz", center_hz, persistent=False)
        self.register_buffer("taps", gammatone_taps(center_hz), persistent=False)
        real_lengths = _DECAY_TO_SILENCE / _decay_per_sample(center_hz)
        longer = [int((real_lengths > length).sum()) for length in reversed(SHORT_LENGTHS)]
        self._edges = [0, *(min(channels, n + -n % TOGETHER) for n in longer), channels]

    def by_length(self, gain: Tensor | None = None) -> list[Tensor]:
        """Give the taps in runs of channels, each cut to where its responses have died away."""
        taps = self.taps if gain is None else self.taps * gain[:, None]
        runs = zip(pairwise(self._edges), (TAPS, *reversed(SHORT_LENGTHS)), strict=True)
        return [taps[first:last, :length] for (first, last), length in runs if last > first]

    def forward(self, waveform: Tensor) -> Tensor:
        """Filter ``(..., samples)`` into ``(..., channels, samples)``."""
        return convolve(waveform, self.taps)

    def cochleagram(self, waveform: Tensor) -> Tensor:
        """Sum each unit's squared response: ``(..., samples)`` to ``(..., channels, frames)``."""
        (hops,) = filter_in_groups(
            waveform,
            self.by_length(),
            lambda blocks: [hop_sums(blocks * blocks)],
            torch.ones_like(waveform),
            frame_count(waveform.shape[-1]) - 1,
        )
        return frame_sums(hops)
