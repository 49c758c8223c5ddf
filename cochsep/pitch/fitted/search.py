"""Find the likeliest pitch of each frame, cancel it, and look for another in what is left."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.pitch.fitted.evidence import Correlogram, FrontEnd, bin_to_hz, hz_to_bin
from cochsep.pitch.fitted.lags import Continuity, LagScores, belief, peak


class Guess(NamedTuple):
    """One of a frame's two pitches."""

    own_odds: Tensor
    """From the frame alone, ``(batch, frames, bins)``."""
    odds: Tensor
    """With the frames around it."""
    place: Tensor
    """The likeliest pitch, among the bins: ``(batch, frames)``."""
    residual: Correlogram
    """The correlogram that it was found in, with any earlier guess cancelled."""


class Findings(NamedTuple):
    """Two guesses at each frame, and the frames themselves."""

    first: Guess
    second: Guess
    segments: Tensor
    remainder: Tensor
    """The segments without the first pitch."""


def _join(low: Correlogram, high: Correlogram) -> Correlogram:
    return Correlogram(*(torch.cat(pair, 2) for pair in zip(low, high, strict=True)))


class PitchSearch(nn.Module):
    """The estimate-and-cancel search of de Cheveigne (1993), with fitted scores."""

    def __init__(self) -> None:
        super().__init__()
        self.evidence = FrontEnd()
        self.first, self.second = LagScores(), LagScores()
        self.first_continuity, self.second_continuity = Continuity(), Continuity()

    def forward(self, periphery: Periphery) -> Findings:
        """Search every frame."""
        evidence, valid = self.evidence, periphery.valid_frames[..., None]
        observation = evidence(periphery)
        segments, high = observation.segments, evidence.high_correlogram(observation)
        whole = _join(evidence.low_correlogram(segments), high)
        own = self.first(whole, whole)
        odds = self.first_continuity(own, belief(own) * valid)
        first = Guess(own, odds, self._place(odds, segments), whole)

        remainder = evidence.cancel(segments, bin_to_hz(first.place))
        rest = _join(evidence.low_correlogram(remainder), high)
        own = self.second(rest, whole, first.place)
        odds = self.second_continuity(own, (belief(first.odds) + belief(own)) * valid)
        second = Guess(own, odds, self._place(odds, remainder), rest)
        return Findings(first, second, segments, remainder)

    def _place(self, odds: Tensor, segments: Tensor) -> Tensor:
        rough = peak(odds.detach(), odds.argmax(-1, keepdim=True))[..., 0]
        return hz_to_bin(self.evidence.refine(segments, bin_to_hz(rough)))
