"""The built-in features, each called as a user's own feature is."""

from torch import Tensor, nn

from cochsep.auditory.correlogram import autocorrelation
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.features import frame_level
from cochsep.features.ams import ams_features
from cochsep.features.gfcc import SpectralGfcc, UnitGfcc
from cochsep.features.pitch_based import SILENCE, pitch_features
from cochsep.settings import BankSettings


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


class GfFeature(nn.Module):
    """The usual gammatone feature of each frame, at the input's level."""

    def __init__(self, bank: BankSettings) -> None:
        super().__init__()
        self.gf = frame_level.GammatoneFeature(GammatoneBank(**vars(bank)))

    def forward(self, periphery: Periphery, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, channels, frames)``."""
        values: Tensor = self.gf(periphery.centred, periphery.lengths)
        return values


class FrameGfccFeature(nn.Module):
    """The usual GFCCs of each frame."""

    def __init__(self, bank: BankSettings, coefficients: int | None) -> None:
        super().__init__()
        self.gfcc = frame_level.FrameGfcc(GammatoneBank(**vars(bank)), coefficients)

    def forward(self, periphery: Periphery, pitch_hz: Tensor) -> Tensor:
        """Give ``(batch, coefficients, frames)``."""
        values: Tensor = self.gfcc(periphery.centred, periphery.lengths)
        return values
