"""The study's scores under the bootstrap's draws, and its verdicts."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from cochsep.scoring.intervals import FEWEST_MIXTURES, Interval, resample
from cochsep.scoring.metrics import UnitCounts
from cochsep.tasks.unvoiced.measures import MixtureScore
from cochsep.tasks.unvoiced.settings import RANKING

ALIKE = 1.0
"""Two accuracies are much the same if they differ by less than this many points."""
FEWEST_SPEAKERS = 12
"""Six pairs. Five would all agree by chance one time in 16, too often for a 95 % interval."""


def draws(speakers: Sequence[tuple[str, str]], seed: int) -> tuple[Tensor, str]:
    """Resample the test's mixtures by their talkers, and say what the scores rest on.

    Returns:
        The weights of ``resample``, and a sentence. With too few mixtures or speakers the draws
        are NaN, and so is every interval.
    """
    weights, people = resample(speakers, seed), len({name for pair in speakers for name in pair})
    basis = f"Tested on {len(speakers)} mixtures of {people} speakers."
    if len(speakers) >= FEWEST_MIXTURES and people >= FEWEST_SPEAKERS:
        return weights, f"{basis} In brackets: 95 % intervals, by resampling pairs and mixtures."
    weights[1:] = torch.nan
    return weights, f"{basis} Intervals and verdicts need {FEWEST_MIXTURES} of {FEWEST_SPEAKERS}."


def rates(counts: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """Pool ``(mixtures, 4, channels)`` under each row of ``weights``, and give percentages."""
    sums = torch.tensordot(weights, counts.double(), 1).unbind(1)
    by_channel = dict(zip(UnitCounts._fields, sums, strict=True))
    overall = {name: count.sum(1) for name, count in by_channel.items()}
    pooled = {name: pool(overall) for name, pool in RANKING.pooled.items()}
    return pooled | {"channel_accuracy": RANKING.pooled["accuracy"](by_channel)}


def measures(scores: Sequence[MixtureScore], weights: Tensor) -> dict[str, Tensor]:
    """Compute what ``summarise`` does, under each row of ``weights``."""
    snr_db = weights.new_tensor([(score.output_snr_db, score.input_snr_db) for score in scores])
    defined = weights * snr_db[:, 0].isfinite()
    after, before = (defined @ snr_db.nan_to_num() / defined.sum(1, keepdim=True)).T
    counts = torch.stack([torch.stack(score.units) for score in scores])
    return rates(counts, weights) | {"output_snr_db": after, "snr_gain_db": after - before}


def verdict(difference: Interval, alike: bool) -> str:
    """Say whether the whole interval bears a claim out, or rules it out."""
    _, low, high = map(float, difference)
    if math.isnan(low):
        return "withheld"
    if alike:
        held, failed = low > -ALIKE and high < ALIKE, low > ALIKE or high < -ALIKE
    else:
        held, failed = low > 0, high < 0
    return "held" if held else "failed" if failed else "undecided"
