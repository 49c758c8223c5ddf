"""What the tandem algorithm measures in each unit, and the six features that it makes of that."""

from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.correlogram import autocorrelation, cross_channel_correlation, envelope
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import remove_delay
from cochsep.auditory.periphery import Periphery
from cochsep.features.pitch_based import average_frequency

SHORTEST_LAG = 40
LONGEST_LAG = 228

_SILENCE = 1e-9  # Above the filterbank's rounding noise, for input at RMS 1.


class Evidence(NamedTuple):
    """Axis 1 holds the filter response, then its envelope. Axis 2 joins a batch's frames."""

    correlogram: Tensor
    """``(channels, 2, frames, lags from 0)``."""
    frequency: Tensor
    """Average cycles per sample, ``(channels, 2, frames)``."""

    def of_frames(self, frames: Tensor | slice) -> "Evidence":
        """Keep some frames."""
        return Evidence(self.correlogram[:, :, frames], self.frequency[:, :, frames])

    def coherence(self) -> Tensor:
        """Give the larger of the two cross-channel correlations, ``(channels, frames)``."""
        return cross_channel_correlation(self.correlogram.transpose(0, 1)).amax(0)

    def features_at(self, lag: Tensor) -> Tensor:
        """Describe each unit at its frame's lags ``(frames, k)``: ``(channels, 6, frames, k)``."""
        return _features(self.correlogram.take_along_dim(lag[None, None], -1), self.frequency, lag)

    def features(self) -> Tensor:
        """Describe each unit at every lag of the pitch range: ``(channels, 6, frames, lags)``."""
        correlation = self.correlogram[..., SHORTEST_LAG : LONGEST_LAG + 1]
        return _features(correlation, self.frequency, pitch_lags(correlation.device))


def _features(correlation: Tensor, frequency: Tensor, lag: Tensor) -> Tensor:
    """Give both autocorrelations, both harmonic numbers (scaled) and both distances from them."""
    cycles = frequency[..., None] * lag.to(frequency.dtype)
    harmonic = (cycles + 0.5).floor_()
    features = torch.cat([correlation, harmonic, cycles.sub_(harmonic).abs_()], 1)
    # A response too slow to be any harmonic is set apart from the first harmonic's.
    features[:, 2].div_(20).clamp_max_(1).add_(harmonic[:, 0].neg_().add_(1).relu_(), alpha=2)
    features[:, 3].div_(10).clamp_max_(1)
    return features


def pitch_lags(device: torch.device) -> Tensor:
    """List the periods that are searched, in samples: 400 down to 70 Hz."""
    return torch.arange(SHORTEST_LAG, LONGEST_LAG + 1, device=device)


def to_lag(pitch_hz: Tensor) -> Tensor:
    """Round periods to a sample. No pitch, or one outside the range, gives 0."""
    lag = (SAMPLE_RATE / pitch_hz.clamp_min(1)).round().long()
    return lag * ((lag >= SHORTEST_LAG) & (lag <= LONGEST_LAG))


def measure(periphery: Periphery) -> Evidence:
    """Autocorrelate each channel's response and envelope, with the filter's delay taken out."""
    response = remove_delay(periphery.response, periphery.bank.center_hz).transpose(0, 1)
    signals = torch.stack([response, envelope(response) * periphery.valid_samples], 1)
    correlogram = autocorrelation(signals, silence=_SILENCE).flatten(2, 3)
    return Evidence(correlogram, average_frequency(correlogram))
