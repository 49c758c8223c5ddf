"""How many pitches a frame has: its statistics, and a quadratic discriminant on them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.pitch.fitted.evidence import LOW_CHANNELS, FrontEnd, bin_to_hz, interval_ratio, level
from cochsep.pitch.fitted.lags import around, at_bin
from cochsep.pitch.fitted.search import Findings, Guess

STATISTICS = 72
_REACH_FRAMES = 4
_LOUDEST_REACH_FRAMES = 30
_BAND_CHANNELS = [4, 4, 5, 7]
_FAR_BINS = 1000


def statistics(evidence: FrontEnd, found: Findings, valid: Tensor) -> Tensor:
    """Describe each frame, given which are ``valid``: ``(batch, frames, 72)``."""
    parts = [_relations(found, valid), _sureness(found.first), _sureness(found.second)]
    return torch.cat([*parts, _levels(evidence, found, valid)], -1)


def _relations(found: Findings, valid: Tensor) -> Tensor:
    """Say how near the guesses are to unison, to a whole ratio, and to those of nearby frames."""
    interval = (found.first.place - found.second.place).abs()
    ratio = interval_ratio(interval)
    pair = torch.stack([interval + 1, (ratio - ratio.round()).abs() + 0.02], -1)
    places = torch.stack([found.first.place, found.second.place], -1) + _FAR_BINS
    nearby = around(places * valid[..., None], 2)  # Padding is far from every guess.
    moved = (places[..., None, None] - nearby[:, :, None]).abs().amin(3).clamp_max(12)
    return torch.cat([pair, moved[..., :2].mean(-1) + 0.3, moved[..., 3:].mean(-1) + 0.3], -1).log()


def _sureness(guess: Guess) -> Tensor:
    """Describe a guess by its odds, and by the correlations at its period."""
    odds = torch.stack([guess.own_odds, guess.odds], 2)
    total = odds.logsumexp(-1)
    there = at_bin(guess.residual.correlation, guess.place).clamp(-1, 1.2)
    weights = (guess.residual.level[..., :LOW_CHANNELS] * 1.5).softmax(-1)
    parts = [
        total.asinh(),
        total.sigmoid(),
        (at_bin(odds, guess.place) - total).exp(),
        (there[..., :LOW_CHANNELS] * weights).sum(-1, keepdim=True),
        there[..., LOW_CHANNELS:].mean(-1, keepdim=True),
        guess.place[..., None],
    ]
    return torch.cat(parts, -1)


def _levels(evidence: FrontEnd, found: Findings, valid: Tensor) -> Tensor:
    """Give the level in a few bands, before and after cancelling pitches.

    The first guess is cancelled, then the second alone, then the first twice, and then both.
    """
    first_hz, second_hz = bin_to_hz(found.first.place), bin_to_hz(found.second.place)
    left = [found.remainder, evidence.cancel(found.segments, second_hz)]
    left += [evidence.cancel(found.remainder, hz) for hz in (first_hz, second_hz)]
    signals = torch.stack([found.segments, *left], 2)
    powers = [evidence.low_power(signals, short=short) for short in (False, True)]
    bands = [band.sum(-1) for power in powers for band in power.split(_BAND_CHANNELS, -1)]
    total = powers[0].sum(-1)
    loudest = around(total[..., :1] * valid[..., None], _LOUDEST_REACH_FRAMES).amax(-1)
    high = found.first.residual.level[..., LOW_CHANNELS:].unflatten(-1, (2, -1)).mean(-1)
    return torch.cat([level(torch.cat([*bands, total, loudest], -1)), high], -1)


class CountScores(nn.Module):
    """The log probabilities of zero, one and two pitches.

    They are quadratic in a frame's statistics, as for one Gaussian a class, and linear in those of
    the four frames on each side.
    """

    mean: Tensor
    whitening: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(STATISTICS))
        self.register_buffer("whitening", torch.eye(STATISTICS))
        self.constant = nn.Parameter(torch.zeros(3))
        self.linear = nn.Parameter(torch.zeros(STATISTICS * (2 * _REACH_FRAMES + 1), 3))
        self.quadratic = nn.Parameter(torch.zeros(STATISTICS, 3 * STATISTICS))

    def whiten_for(self, rows: Tensor) -> None:
        """Fit the whitening to these statistics, ``(frames, 72)``."""
        mean, scale = rows.mean(0), rows.std(0).clamp_min(1e-3)
        standard = ((rows - mean) / scale).double()
        variances, axes = torch.linalg.eigh(standard.T @ standard / len(rows))
        self.mean.copy_(mean)
        # The ridge keeps directions that hardly vary from being blown up.
        self.whitening.copy_(axes * (variances + 0.03).rsqrt() @ axes.T / scale[:, None])

    def forward(self, rows: Tensor, valid: Tensor) -> Tensor:
        """Score ``(batch, frames, 72)``, of which some are ``valid``: ``(batch, frames, 3)``."""
        white = ((rows - self.mean) @ self.whitening).clamp(-4, 4) * valid[..., None]
        linear = around(white, _REACH_FRAMES).flatten(2) @ self.linear
        quadratic = ((white @ self.quadratic).unflatten(-1, (3, -1)) * white[..., None, :]).sum(-1)
        # The constant factors let one step size suit every kind of weight.
        return F.log_softmax(5 * self.constant + linear + 0.15 * quadratic, -1)
