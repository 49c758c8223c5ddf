"""Jin and Wang's (2011) pitch saliences, from the correlogram of hair-cell outputs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.correlogram import autocorrelation, cross_channel_correlation
from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, frame_sums, hop_sums
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.haircell import at_80_db, hair_cell
from cochsep.auditory.periphery import Periphery
from cochsep.pitch.contour import LONGEST_LAG, SHORTEST_LAG
from cochsep.pitch.tracker import Salience
from cochsep.runtime.compute import cache_size
from cochsep.settings import PitchSettings

_STRIP_LAGS = 13


def _pair_scores(weighted: Tensor) -> Tensor:
    """Sum the better of two lags in each channel: ``(frames, lags, channels)`` to pairs of lags."""
    frames, lags, channels = weighted.shape
    scores = weighted.new_zeros(frames, lags, lags)
    count = cache_size(_STRIP_LAGS * lags * channels // 2, weighted.device)
    # The result is symmetric, so only strips of its upper half are computed.
    for block, result in zip(weighted.split(count), scores.split(count), strict=True):
        for top in range(0, lags, _STRIP_LAGS):
            rows = slice(top, top + _STRIP_LAGS)
            result[:, rows, top:] = block[:, rows, None].maximum(block[:, None, top:]).sum(-1)
    return scores.triu_() + scores.triu(1).mT


def correlogram_scores(correlogram: Tensor, energy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Score zero, one and two pitches from the channels that agree with their neighbours.

    Args:
        correlogram: ``(batch, channels, frames, 201)``.
        energy: Of the same hair-cell outputs, ``(batch, channels, frames)``.

    Returns:
        Linear scores, ``(batch, frames)`` followed by zero, one and two axes of lags 32 to 200.
    """
    weight = energy.clamp_min(1).log() * (cross_channel_correlation(correlogram) > 0.95)
    weight = weight / weight.sum(1, keepdim=True).clamp_min(1e-12)
    weighted = (correlogram[..., SHORTEST_LAG:] * weight[..., None]).movedim(1, -1).contiguous()
    one = weighted.sum(-1)
    two = _pair_scores(weighted.flatten(0, 1)).unflatten(0, one.shape[:2])
    shortfall = 1 - two.amax((2, 3), keepdim=True)
    weak = one.amax(-1)[..., None, None] <= 0.7
    two = (two + shortfall) ** 6 - shortfall - 0.05 * weak
    none = torch.where(one.amin(-1) > 0.5, 1.0, 0.6 * (one.var(-1) < 0.01))
    return none, one, two


class CorrelogramSalience(nn.Module):
    """The tracker's own periphery (128 channels over 80 to 5000 Hz, at 80 dB) and its scores.

    This is ``pitch=correlogram``. Its constants are set by hand, so it needs no training.

    Args:
        settings: Of these it uses ``sharpness`` and ``one_pitch_bonus``.

    Example:
        A sawtooth of 160 Hz has one pitch.

        >>> from cochsep.pitch.tracker import PitchTracker
        >>> settings, sawtooth = PitchSettings(), (torch.arange(3200) % 100) / 100
        >>> salience = CorrelogramSalience(settings)(Periphery(GammatoneBank(1), sawtooth[None]))
        >>> PitchTracker(CorrelogramSalience.bins, settings)(salience)[0, :, 10].tolist()
        [160.0, 0.0]
    """

    bins = LONGEST_LAG - SHORTEST_LAG + 1

    def __init__(self, settings: PitchSettings) -> None:
        super().__init__()
        self.settings = settings
        self.bank = GammatoneBank(128, 80.0, 5000.0)

    def forward(self, periphery: Periphery) -> Salience:
        """Score zero, one and two pitches in every frame.

        Args:
            periphery: A batch of recordings. Its own bank is not used.

        Returns:
            Log scores over the 169 lags from 32 to 200 samples, which are 500 down to 80 Hz. They
            are multiplied by ``sharpness``, so that they outweigh the steps' cost.
        """
        response = at_80_db(periphery.respond(self.bank), self.bank.center_hz)
        rate = hair_cell(response) * periphery.valid_samples[:, None]
        # The filters' delay and the backward lags put the evidence for a pitch one frame late.
        rate = F.pad(rate, (0, HOP_SAMPLES))[..., HOP_SAMPLES:]
        correlogram = autocorrelation(rate, LONGEST_LAG + 1, silence=1e-3)
        scores = correlogram_scores(correlogram, frame_sums(hop_sums(rate.square())))
        none, one, two = (self.settings.sharpness * s.clamp_min(1e-3).log() for s in scores)
        two.diagonal(dim1=2, dim2=3).fill_(-math.inf)
        lags = torch.arange(SHORTEST_LAG, LONGEST_LAG + 1, device=one.device)
        pitch_hz = (SAMPLE_RATE / lags).expand_as(one)
        return Salience(none, one + self.settings.one_pitch_bonus, two, pitch_hz)
