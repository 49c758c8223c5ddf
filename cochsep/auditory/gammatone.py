"""The fourth-order gammatone filterbank and the cochleagram."""

import math
from collections.abc import Sequence
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import (
    SHORT_LENGTHS,
    TOGETHER,
    Filters,
    filter_and_reduce,
    run_filters,
)
from cochsep.auditory.frames import SAMPLE_RATE, frame_sums, hop_sums
from cochsep.settings import BankSettings

TAPS = 2048
_DECAY_TO_SILENCE = 30.0  # Time constants, after which a billionth of a response is left.
_SKIRT_BANDWIDTHS = 4.5  # This far above its centre, a response is 53 dB down.
_STRIDES = (1, 2, 4)


def erb_spaced_hz(channels: int, low_hz: float, high_hz: float) -> Tensor:
    """Space float64 centre frequencies evenly in ERB rate, both ends included."""
    low, high = (math.log1p(0.00437 * hz) for hz in (low_hz, high_hz))
    return torch.linspace(low, high, channels, dtype=torch.float64).expm1() / 0.00437


def decay_per_sample(center_hz: Tensor) -> Tensor:
    """Give the rate at which each filter's response dies away: 1.019 ERB, in radians a sample."""
    return 2 * math.pi / SAMPLE_RATE * 1.019 * 24.7 * (1 + 0.00437 * center_hz)


def remove_delay(response: Tensor, center_hz: Tensor) -> Tensor:
    """Advance each channel of ``(..., channels, samples)`` by the time that its envelope peaks."""
    delay = (3 / decay_per_sample(center_hz) - 1).round().long()
    index = torch.arange(response.shape[-1], device=response.device) + delay[:, None]
    return F.pad(response, (0, TAPS)).gather(-1, index.expand_as(response))


def gammatone_taps(center_hz: Tensor) -> Tensor:
    """Sample the impulse responses at 16 kHz, with gain 1 at each centre: ``(channels, 2048)``.

    The first tap is the response one sample after the impulse, since the response starts at
    zero. Channels near 8 kHz alias, and the gain reaches 2 there.
    """
    n = torch.arange(1, TAPS + 1, dtype=center_hz.dtype, device=center_hz.device)
    radians_per_hz = 2 * math.pi / SAMPLE_RATE
    decay = decay_per_sample(center_hz[:, None])
    carrier = torch.cos(radians_per_hz * center_hz[:, None] * n)
    taps = decay**4 / 3 * n**3 * torch.exp(-decay * n) * carrier
    # Tails that would be subnormal in float32 slow the CPU and add nothing.
    return taps.where(taps.abs() > 1e-20, 0.0)


def _runs(center_hz: Tensor, taps: Tensor, strides: Sequence[int]) -> list[Filters]:
    """Group neighbours that need the same number of taps and the same rate."""

    def needs(first: int) -> tuple[int, int]:
        hz = center_hz[first : first + TOGETHER]
        decay = decay_per_sample(hz)
        length = _DECAY_TO_SILENCE / decay[0]
        top_hz = hz[-1] + _SKIRT_BANDWIDTHS * decay[-1] * SAMPLE_RATE / (2 * math.pi)
        fitting = [stride for stride in strides if 2 * stride * top_hz <= SAMPLE_RATE]
        return min([n for n in SHORT_LENGTHS if n >= length], default=TAPS), max(fitting, default=1)

    runs = []
    for (length, stride), group in groupby(range(0, len(center_hz), TOGETHER), needs):
        firsts = list(group)
        runs.append(Filters(taps[firsts[0] : firsts[-1] + TOGETHER, :length], stride))
    return runs


class GammatoneBank(nn.Module):
    """Causal gammatone filters for 16 kHz audio, from low to high frequency.

    It is differentiable. Under autocast it still computes in float32; float64 input stays float64.

    Args:
        channels: How many filters there are, evenly spaced in ERB rate.
        low_hz: The lowest centre frequency.
        high_hz: The highest.

    Attributes:
        center_hz: Float64 ``(channels,)``.
        runs: The filters, each cut to where its response has died away.
        quick_runs: The same, with the low channels at lower rates.

    Example:
        >>> GammatoneBank(3, 100, 4000).center_hz.round().tolist()
        [100.0, 950.0, 4000.0]
    """

    center_hz: Tensor
    taps: Tensor

    def __init__(self, channels: int = 128, low_hz: float = 50.0, high_hz: float = 8000.0) -> None:
        super().__init__()
        self.settings = BankSettings(channels, low_hz, high_hz)
        center_hz = erb_spaced_hz(channels, low_hz, high_hz)
        self.register_buffer("center_hz", center_hz, persistent=False)
        self.register_buffer("taps", gammatone_taps(center_hz), persistent=False)
        self.runs = nn.ModuleList(_runs(center_hz, self.taps, (1,)))
        self.quick_runs = nn.ModuleList(_runs(center_hz, self.taps, _STRIDES))

    def forward(self, waveform: Tensor) -> Tensor:
        """Run every filter.

        Args:
            waveform: ``(..., samples)`` at 16 kHz.

        Returns:
            ``(..., channels, samples)``.

        Example:
            >>> GammatoneBank(8)(torch.randn(2, 1600)).shape
            torch.Size([2, 8, 1600])
        """
        return run_filters(waveform, self.runs)

    def cochleagram(self, waveform: Tensor, valid_samples: Tensor | None = None) -> Tensor:
        """Sum each unit's squared response, over 20 ms every 10 ms.

        Args:
            waveform: ``(..., samples)`` at 16 kHz.
            valid_samples: Boolean, of the same shape, if the batch is padded.

        Returns:
            ``(..., channels, frames)``.

        Example:
            >>> GammatoneBank(8).cochleagram(torch.randn(2, 1600)).shape
            torch.Size([2, 8, 11])
        """
        (hops,) = filter_and_reduce(
            waveform,
            self.runs,
            lambda blocks, gains, _: [hop_sums((blocks * gains).square())],
            valid=torch.ones_like(waveform) if valid_samples is None else valid_samples,
        )
        return frame_sums(hops)
