import math

import numpy as np
import pytest
import torch

from cochsep.scoring.intervals import Interval, interval, resample
from cochsep.scoring.metrics import UnitCounts
from cochsep.study import paper
from cochsep.study.intervals import draws, measures, verdict
from cochsep.tasks.unvoiced.measures import MixtureScore, summarise


def scores(seed, count=12):
    rng = np.random.default_rng(seed)
    return [
        MixtureScore(
            str(index),
            UnitCounts(*torch.tensor(rng.integers(1, 50, (4, 3)))),
            None,
            *(rng.normal(size=2) if index else (math.nan, math.nan)),
        )
        for index in range(count)
    ]


def test_each_draw_is_the_summary_of_the_mixtures_that_it_took():
    given, weights = scores(0), resample([0, 1, 2] * 4, 0)
    found = measures(given, weights)
    assert (weights[0] == 1).all()
    assert (weights.sum(1) == 12).all()
    for row in (0, 1, 2):
        taken = [s for s, times in zip(given, weights[row], strict=True) for _ in range(int(times))]
        expected = summarise(taken)
        for name in ("accuracy", "hit", "fa", "hit_fa", "output_snr_db", "snr_gain_db"):
            assert float(found[name][row]) == pytest.approx(expected[name])


def test_the_spread_of_a_mean_has_both_stages_variance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6, 1)) + 3 * rng.normal(size=(6, 10))
    means = resample(np.repeat(np.arange(6), 10).tolist(), 0) @ torch.tensor(values.ravel()) / 60
    variance = values.mean(1).var() / 6 + values.var(1).mean() / 60
    # 2000 draws give a variance to about 3 %, and the mean is nearly normal.
    assert float(means[1:].var()) == pytest.approx(variance, rel=0.1)
    value, low, high = interval(means)
    assert float(value) == pytest.approx(values.mean())
    assert float(high - low) == pytest.approx(2 * 1.96 * variance**0.5, rel=0.08)


@pytest.mark.parametrize(
    ("low", "high", "higher", "alike"),
    [
        (0.1, 0.9, "held", "held"),
        (-0.5, 2.0, "undecided", "undecided"),
        (-3.0, -1.1, "failed", "failed"),
        (1.2, 3.0, "held", "failed"),
        (math.nan, math.nan, "withheld", "withheld"),
    ],
)
def test_a_claim_holds_only_if_its_whole_interval_agrees(low, high, higher, alike):
    found = Interval(*torch.tensor([(low + high) / 2, low, high]))
    assert (verdict(found, False), verdict(found, True)) == (higher, alike)


def test_the_papers_numbers_agree_with_each_other_and_with_its_text():
    for row in paper.TABLES.values():
        assert row["hit"] - row["fa"] == pytest.approx(row["hit_fa"])
    stated = [
        claim.paper for claim in paper.CLAIMS if "Proposed" in claim.text and "tandem" in claim.text
    ]
    assert stated == [2.4, 3.9, 4.2, 2.8, 3.9, 3.6, 4.1, 5.6, 6.1]
    assert all(claim.paper is None or claim.alike or claim.paper > 0 for claim in paper.CLAIMS)


@pytest.mark.parametrize(
    ("pairs", "each", "expected"), [(6, 2, "held"), (5, 10, "withheld"), (9, 1, "withheld")]
)
def test_a_verdict_needs_enough_mixtures_and_speakers(pairs, each, expected):
    speakers = [(f"a{pair}", f"b{pair}") for pair in range(pairs)] * each
    weights, basis = draws(speakers, 0)
    assert verdict(interval(weights.mean(1)), False) == expected  # Every mixture gains 1.
    assert f"{pairs * each} mixtures of {2 * pairs} speakers" in basis
