"""Log-linear models of where a pitch lies, given a correlogram and the frames around."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.pitch.fitted.evidence import BINS, CHANNELS, LOW_CHANNELS, Correlogram

REACH_FRAMES = 5
"""How far ``Continuity`` looks to each side."""
_QUALITIES = 7
_POWERS = 3
_BLURS_BINS = (1.2, 3.0, 7.0)


def at_bin(values: Tensor, place: Tensor) -> Tensor:
    """Read ``(batch, frames, rows, bins)`` at the bin nearest each ``(batch, frames)``."""
    return values.take_along_dim(_nearest(place)[..., None, None], -1)[..., 0]


def _nearest(place: Tensor) -> Tensor:
    return place.round().long().clamp(0, BINS - 1)


def peak(scores: Tensor, bins: Tensor) -> Tensor:
    """Move ``(..., count)`` bins towards the top of a parabola through their neighbours' scores."""
    inner = bins.clamp(1, BINS - 2)
    lower, middle, upper = (scores.gather(-1, inner + step) for step in (-1, 0, 1))
    bend = (2 * middle - lower - upper).clamp_min(1e-6)
    return (bins + ((upper - lower) / (2 * bend)).clamp(-0.5, 0.5)).clamp(0, BINS - 1)


def belief(odds: Tensor) -> Tensor:
    """Turn each bin's log odds against "no pitch" into probabilities, ``(..., bins)``."""
    return F.pad(odds, (0, 1)).clamp_min(-30).softmax(-1)[..., :-1]


def around(values: Tensor, reach: int) -> Tensor:
    """View each frame's neighbours: ``(batch, frames, size)`` gains an axis of ``2 reach + 1``."""
    return F.pad(values, (0, 0, reach, reach)).unfold(1, 2 * reach + 1, 1)


def _qualities(residual: Correlogram, original: Correlogram, cancelled: Tensor | None) -> Tensor:
    """Describe each channel for the selection, in numbers near 1: ``(..., channels, 7)``."""
    level, height = residual.level, residual.correlation.amax(-1).clamp_max(1.2)
    beside = F.pad(level, (1, 1, 0, 0), mode="replicate")
    explained = height * 0 if cancelled is None else at_bin(original.correlation, cancelled)
    parts = [
        level / 2 + 1,
        (level - level.amax(-1, keepdim=True)) / 2 + 1,
        3 * (2 * level - beside[..., :-2] - beside[..., 2:]).clamp(-1, 1),
        3 * height - 2,
        level - original.level,
        explained.clamp(-1, 1),
        torch.ones_like(level),
    ]
    return torch.stack(parts, -1)


def _by_distance(weights: Tensor) -> Tensor:
    """Spread ``(..., 2 bins - 1)`` weights, one for each interval, over ``(..., bins, bins)``."""
    return weights.unfold(-1, BINS, 1).flip(-2)


class LagScores(nn.Module):
    """The log odds that a talker has each pitch, against there being no (further) pitch.

    A logistic rule selects channels by their level and periodicity. The selected channels'
    correlations, and their second and eighth powers, are summed. The odds are linear in those
    sums: at the pitch's own lag, and at every interval from it, which weighs octave errors.
    Unfitted, they are the plain summary correlogram.
    """

    groups: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.selection = nn.Parameter(torch.zeros(CHANNELS, _QUALITIES))
        self.shared_selection = nn.Parameter(torch.tensor([0.5, 0.5, 0.5, 0.5, 0.0, 0.0, 0.0]))
        self.channel_weights = nn.Parameter(torch.ones(_POWERS, 2, CHANNELS))
        self.interval_weights = nn.Parameter(torch.zeros(2 * _POWERS, 2 * BINS - 1))
        self.own_weights = nn.Parameter(torch.full((2 * _POWERS, BINS), 0.5))
        self.voicing_weights = nn.Parameter(torch.zeros(CHANNELS * _QUALITIES))
        self.prior = nn.Parameter(torch.full((BINS,), -3.0))
        self.beside_cancelled = nn.Parameter(torch.zeros(2 * BINS - 1))
        low = torch.arange(CHANNELS) < LOW_CHANNELS
        self.register_buffer("groups", torch.stack([low, ~low]), persistent=False)

    def forward(
        self, residual: Correlogram, original: Correlogram, cancelled: Tensor | None = None
    ) -> Tensor:
        """Score ``residual``, which is ``original`` without the pitch at the bins ``cancelled``.

        Returns:
            ``(batch, frames, bins)``.
        """
        quality = _qualities(residual, original, cancelled)
        selected = (quality * (self.selection + self.shared_selection)).sum(-1).sigmoid()
        first = residual.correlation.clamp(-1, 1.2)
        second = first.relu().square_()
        powers = first, second, second.clamp(1e-3, 1).square_().square_()
        weights = self.channel_weights * self.groups
        sums = torch.cat(
            [(selected[..., None, :] * w) @ a for w, a in zip(weights, powers, strict=True)], -2
        )
        # The constant factors let one step size suit every kind of weight.
        intervals = 0.1 * _by_distance(self.interval_weights).flatten(0, 1)
        odds = (sums * self.own_weights).sum(-2) + sums.flatten(-2) @ intervals + 3 * self.prior
        odds = odds + 0.1 * (quality.flatten(-2) @ self.voicing_weights)[..., None]
        if cancelled is not None:
            odds = odds + 3 * _by_distance(self.beside_cancelled)[_nearest(cancelled)]
        return odds


class Continuity(nn.Module):
    """What nearby frames add to a pitch's log odds: a weighted sum of their blurred beliefs."""

    blurs: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(len(_BLURS_BINS), 2 * REACH_FRAMES + 1))
        self.trust = nn.Parameter(torch.zeros(()))
        distance = torch.arange(BINS) - torch.arange(BINS)[:, None]
        blurs = [(-0.5 * (distance / width) ** 2).clamp_min(-20).exp() for width in _BLURS_BINS]
        self.register_buffer("blurs", torch.cat(blurs, 1), persistent=False)

    def forward(self, odds: Tensor, beliefs: Tensor) -> Tensor:
        """Revise ``odds`` by ``beliefs``, which are 0 in padding; all ``(batch, frames, bins)``."""
        support = (50 * beliefs.detach() @ self.blurs).log1p().unflatten(-1, (-1, BINS))
        shares, frames = 0.3 * self.weights.T @ support, odds.shape[1]
        shares = F.pad(shares, (0, 0, 0, 0, REACH_FRAMES, REACH_FRAMES))
        nearby = sum(row[:, k : k + frames] for k, row in enumerate(shares.unbind(2)))
        return (0.3 * self.trust).exp() * odds + nearby
