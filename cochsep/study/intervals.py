"""Confidence intervals by the bootstrap. All conditions share the draws, so differences pair."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.scoring.metrics import UnitCounts
from cochsep.tasks.unvoiced.measures import MixtureScore

DRAWS = 2000
ALIKE = 1.0
"""Two accuracies are much the same if they differ by less than this many points."""


class Interval(NamedTuple):
    """A value and its 95 % limits. They are NaN where a score is not defined."""

    value: Tensor
    low: Tensor
    high: Tensor


def resample(groups: Sequence[object], seed: int) -> Tensor:
    """Draw groups, then members of each group drawn; count how often each item is taken.

    Mixtures of the same two speakers are not independent, so speakers must be drawn as well.

    Returns:
        float64 ``(1 + draws, items)``. The first row takes every item once.
    """
    generator, names = torch.Generator().manual_seed(seed), list(dict.fromkeys(groups))
    chosen = torch.randint(len(names), (DRAWS, len(names)), generator=generator)
    weights = torch.zeros(DRAWS, len(groups), dtype=torch.float64)
    for number, name in enumerate(names):
        members = torch.tensor([index for index, group in enumerate(groups) if group == name])
        draw = (chosen == number).nonzero()[:, :1]
        taken = members[torch.randint(len(members), (len(draw), len(members)), generator=generator)]
        weights.index_put_((draw, taken), weights.new_ones(()), accumulate=True)
    return F.pad(weights, (0, 0, 1, 0), value=1.0)


def rates(counts: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """Pool ``(mixtures, 4, channels)`` under each row of ``weights``, and give percentages."""
    by_channel = UnitCounts(*torch.tensordot(weights, counts.double(), 1).unbind(1))
    units = UnitCounts(*(count.sum(1) for count in by_channel))
    return {
        "channel_accuracy": by_channel.accuracy,
        "accuracy": units.accuracy,
        "hit": units.hit,
        "fa": units.fa,
        "hit_fa": units.hit - units.fa,
    }


def measures(scores: Sequence[MixtureScore], weights: Tensor) -> dict[str, Tensor]:
    """Compute what ``summarise`` does, under each row of ``weights``."""
    snr_db = weights.new_tensor([(score.output_snr_db, score.input_snr_db) for score in scores])
    defined = weights * snr_db[:, 0].isfinite()
    after, before = (defined @ snr_db.nan_to_num() / defined.sum(1, keepdim=True)).T
    counts = torch.stack([torch.stack(score.units) for score in scores])
    return rates(counts, weights) | {"output_snr_db": after, "snr_gain_db": after - before}


def interval(values: Tensor) -> Interval:
    """Take the value from the first row, and the limits from the others' percentiles."""
    return Interval(values[0], *values[1:].nanquantile(values.new_tensor([0.025, 0.975]), 0))


def verdict(difference: Interval, alike: bool) -> str:
    """Say whether the whole interval bears a claim out, or rules it out."""
    _, low, high = map(float, difference)
    if alike:
        held, failed = low > -ALIKE and high < ALIKE, low > ALIKE or high < -ALIKE
    else:
        held, failed = low > 0, high < 0
    return "held" if held else "failed" if failed else "undecided"
