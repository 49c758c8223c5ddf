"""The built-in features of a unit, each called as a user's own feature is."""

from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.features.ams import ams_features
from cochsep.features.gfcc import SpectralGfcc, UnitGfcc
from cochsep.features.pitch_based import pitch_features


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
