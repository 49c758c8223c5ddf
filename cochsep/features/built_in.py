"""The built-in features, each called as a user's own feature is."""

from torch import Tensor, nn

from cochsep.auditory.correlogram import autocorrelation
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.features.ams import ams_features
from cochsep.features.gfcc import (
    SpectralGfcc,
    UnitGfcc,
    cosine_transform,
    gammatone_feature,
    gf_centers_hz,
)
from cochsep.features.pitch_based import SILENCE, pitch_features


def cochleagram(periphery: Periphery, pitch_hz: Tensor) -> Tensor:
    """Give each unit's energy, at the input's level."""
    return periphery.bank.cochleagram(periphery.centred, periphery.valid_samples)


def correlogram(periphery: Periphery, pitch_hz: Tensor) -> Tensor:
    """Give the autocorrelations that the pitch-based features start from."""
    return autocorrelation(periphery.response, silence=SILENCE)


def pitch(periphery: Periphery, pitch_hz: Tensor) -> Tensor:
    """Give the six pitch-based features with their deltas."""
    return pitch_features(periphery.response, pitch_hz, periphery.valid_samples)


def ams(periphery: Periphery, pitch_hz: Tensor) -> Tensor:
    """Give the amplitude modulation spectrum with its deltas."""
    return ams_features(periphery.response, periphery.lengths)


class Gfcc(nn.Module):
    """Each unit's GFCCs with their deltas."""

    def __init__(self) -> None:
        super().__init__()
        self.gfcc = UnitGfcc()

    def forward(self, periphery: Periphery, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, channels, frames, size)``."""
        values: Tensor = self.gfcc(periphery.response, periphery.lengths)
        return values


class QuickGfcc(nn.Module):
    """Each unit's spectral GFCCs with their deltas."""

    def __init__(self) -> None:
        super().__init__()
        self.gfcc = SpectralGfcc()

    def forward(self, periphery: Periphery, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, channels, frames, size)``."""
        values: Tensor = self.gfcc(periphery.waveform, periphery.bank, periphery.lengths)
        return values


class Gf(nn.Module):
    """The usual gammatone feature of each frame, at the input's level."""

    def __init__(self) -> None:
        super().__init__()
        self.bank = GammatoneBank(len(gf_centers_hz()))

    def forward(self, periphery: Periphery, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, 64, frames)``."""
        response = self.bank(periphery.centred) * periphery.valid_samples[:, None]
        return gammatone_feature(response, self.bank.center_hz)


class FrameGfcc(Gf):
    """The usual GFCCs of each frame."""

    transform: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("transform", cosine_transform(len(gf_centers_hz())), persistent=False)

    def forward(self, periphery: Periphery, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, 31, frames)``."""
        levels = super().forward(periphery, pitch_hz)
        return self.transform.T.to(levels.dtype) @ levels
