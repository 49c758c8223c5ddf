"""The fourth-order gammatone filterbank and the cochleagram."""

import math
from collections.abc import Sequence
from itertools import groupby
from types import SimpleNamespace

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
from cochsep.auditory.fixed_stage import FixedStage
from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE, frame_sums, hop_sums, windows
from cochsep.errors import ConfigError
from cochsep.runtime.compute import is_traced
from cochsep.settings import BankSettings
from cochsep.settings.checks import require, require_range

TAPS = 2048
"""The length of the filters at 16 kHz. At any rate it is 128 ms."""
_DECAY_TO_SILENCE = 30.0  # Time constants, after which a billionth of a response is left.
_SKIRT_BANDWIDTHS = 4.5  # This far above its centre, a response is 53 dB down.
_STRIDES = (1, 2, 4)


def erb_spaced_hz(channels: int, low_hz: float, high_hz: float) -> Tensor:
    """Space float64 centre frequencies evenly in ERB rate, both ends included."""
    low, high = (math.log1p(0.00437 * hz) for hz in (low_hz, high_hz))
    return torch.linspace(low, high, channels, dtype=torch.float64).expm1() / 0.00437


def decay_per_sample(center_hz: Tensor, sample_rate: int = SAMPLE_RATE) -> Tensor:
    """Give the rate at which each filter's response dies away: 1.019 ERB, in radians a sample."""
    return 2 * math.pi / sample_rate * 1.019 * 24.7 * (1 + 0.00437 * center_hz)


def remove_delay(response: Tensor, center_hz: Tensor) -> Tensor:
    """Advance each channel of ``(..., channels, samples)`` by the time that its envelope peaks."""
    delay = (3 / decay_per_sample(center_hz) - 1).round().long()
    index = torch.arange(response.shape[-1], device=response.device) + delay[:, None]
    return F.pad(response, (0, TAPS)).gather(-1, index.expand_as(response))


def gammatone_taps(center_hz: Tensor, sample_rate: int = SAMPLE_RATE) -> Tensor:
    """Sample the impulse responses, with gain 1 at each centre: ``(channels, taps)``.

    The first tap is the response one sample after the impulse, since the response starts at
    zero. Channels near half the sample rate alias, and the gain reaches 2 there.
    """
    count = TAPS * sample_rate // SAMPLE_RATE
    n = torch.arange(1, count + 1, dtype=center_hz.dtype, device=center_hz.device)
    radians_per_hz = 2 * math.pi / sample_rate
    decay = decay_per_sample(center_hz[:, None], sample_rate)
    carrier = torch.cos(radians_per_hz * center_hz[:, None] * n)
    taps = decay**4 / 3 * n**3 * torch.exp(-decay * n) * carrier
    # Tails that would be subnormal in float32 slow the CPU and add nothing.
    return taps.where(taps.abs() > 1e-20, 0.0)


def _runs(
    center_hz: Tensor, taps: Tensor, sample_rate: int, strides: Sequence[int]
) -> list[Filters]:
    """Group neighbours that need the same number of taps and the same rate."""

    def needs(first: int) -> tuple[int, int]:
        hz = center_hz[first : first + TOGETHER]
        decay = decay_per_sample(hz, sample_rate)
        length = _DECAY_TO_SILENCE / decay[0]
        top_hz = hz[-1] + _SKIRT_BANDWIDTHS * decay[-1] * sample_rate / (2 * math.pi)
        fitting = [stride for stride in strides if 2 * stride * top_hz <= sample_rate]
        enough = min([n for n in SHORT_LENGTHS if n >= length], default=taps.shape[1])
        return enough, max(fitting, default=1)

    runs = []
    for (length, stride), group in groupby(range(0, len(center_hz), TOGETHER), needs):
        firsts = list(group)
        runs.append(Filters(taps[firsts[0] : firsts[-1] + TOGETHER, :length], stride))
    return runs


class GammatoneBank(FixedStage):
    """Causal gammatone filters, from low to high frequency.

    It is differentiable. It computes in float32, also under autocast or after ``.half()``, or in
    float64 for such input.

    Args:
        channels: How many filters there are, evenly spaced in ERB rate.
        low_hz: The lowest centre frequency.
        high_hz: The highest. By default it is half the sample rate.
        sample_rate: Of the audio, in Hz. The models, and the features of each unit, need 16,000.

    Attributes:
        center_hz: Float64 ``(channels,)``.
        hop_samples: The step between frames: 10 ms, rounded down to whole samples.
        settings: At 16 kHz, the values of a model's ``bank`` keys that give this bank.
        runs: The filters, each cut to where its response has died away.
        quick_runs: The same, with the low channels at lower rates.

    Example:
        >>> GammatoneBank(3, 100, 4000).center_hz.round().tolist()
        [100.0, 950.0, 4000.0]
    """

    center_hz: Tensor
    taps: Tensor

    def __init__(
        self,
        channels: int = 128,
        low_hz: float = 50.0,
        high_hz: float | None = None,
        sample_rate: int = SAMPLE_RATE,
    ) -> None:
        super().__init__()
        is_rate = sample_rate in range(4000, 384_001)
        require(is_rate, "bank.sample_rate", sample_rate, "a whole number from 4000 to 384000")
        self.sample_rate = rate = int(sample_rate)
        self.hop_samples, high_hz = rate // FRAME_RATE, rate / 2 if high_hz is None else high_hz
        asked = SimpleNamespace(channels=channels, low_hz=low_hz, high_hz=high_hz)
        require_range("bank.", asked, 1, 1024, "channels")
        require_range("bank.", asked, 1, rate / 2, "low_hz")
        require_range("bank.", asked, low_hz, rate / 2, "high_hz")
        if rate == SAMPLE_RATE:
            self.settings = BankSettings(channels, low_hz, high_hz)
        center_hz = erb_spaced_hz(channels, low_hz, high_hz)
        self.register_buffer("center_hz", center_hz, persistent=False)
        self.register_buffer("taps", gammatone_taps(center_hz, rate), persistent=False)
        self.runs = nn.ModuleList(_runs(center_hz, self.taps, rate, (1,)))
        self.quick_runs = nn.ModuleList(_runs(center_hz, self.taps, rate, _STRIDES))

    def require_16_khz(self, user: str) -> None:
        """Refuse a bank for another rate, on behalf of a stage that would misread it."""
        if self.sample_rate != SAMPLE_RATE:
            raise ConfigError(
                f"{user} needs a bank with sample_rate={SAMPLE_RATE}, not {self.sample_rate}. "
                "Resample the audio."
            )

    def forward(self, waveform: Tensor) -> Tensor:
        """Run every filter.

        Args:
            waveform: ``(..., samples)`` at the bank's rate.

        Returns:
            ``(..., channels, samples)``.

        Example:
            >>> GammatoneBank(8)(torch.randn(2, 1600)).shape
            torch.Size([2, 8, 1600])
        """
        return self.as_result(self.respond(waveform))

    def respond(self, waveform: Tensor) -> Tensor:
        """Give ``forward``'s result at full precision, for further stages."""
        return run_filters(waveform, self.runs)

    def cochleagram(self, waveform: Tensor, valid_samples: Tensor | None = None) -> Tensor:
        """Sum each unit's squared response, over 20 ms every 10 ms.

        Args:
            waveform: ``(..., samples)`` at the bank's rate.
            valid_samples: Boolean, of the same shape, if the batch is padded.

        Returns:
            ``(..., channels, frames)``.

        Example:
            >>> GammatoneBank(8).cochleagram(torch.randn(2, 1600)).shape
            torch.Size([2, 8, 11])
        """
        return self.as_result(self.energies(waveform, valid_samples))

    def energies(self, waveform: Tensor, valid_samples: Tensor | None = None) -> Tensor:
        """Give ``cochleagram``'s result at full precision."""
        if is_traced() or self.sample_rate != SAMPLE_RATE:
            power, hop = self.respond(waveform).square(), self.hop_samples
            if valid_samples is not None:
                power = power * valid_samples[..., None, :]
            return windows(power, 2 * hop, hop=hop).sum(-1)

        # The same, without ever holding the whole response.
        def summarise(blocks: Tensor, gains: Tensor | None, stride: int) -> list[Tensor]:
            assert gains is not None
            return [hop_sums((blocks * gains).square_())]

        (hops,) = filter_and_reduce(
            waveform,
            self.runs,
            summarise,
            valid=torch.ones_like(waveform) if valid_samples is None else valid_samples,
        )
        return frame_sums(hops)
