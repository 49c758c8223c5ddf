import math

import pytest
import torch

from cochsep.tasks.unvoiced.thresholds import Outcome, joint_thresholds
from tests.signals import noise


def outcome(seed):
    decisions, counted = noise(3, 200, seed=seed), noise(200, seed=seed + 10) > -1
    ideal = (decisions + noise(3, 200, seed=seed + 20) > 0.5) & counted
    decisions[:, :9] = -math.inf
    return Outcome(decisions, ideal, counted.expand(3, -1), noise(3, 200, seed=seed + 30).exp())


def worth(outcomes, thresholds):
    """Give accuracy, plus a quarter of HIT-FA, plus five times the mean SNR."""
    masks = [one.decisions > thresholds[:, None] for one in outcomes]
    pairs = list(zip(masks, outcomes, strict=True))
    found = torch.cat([mask[one.counted] for mask, one in pairs]).double()
    ideal = torch.cat([one.ideal[one.counted] for one in outcomes])
    ratios = [one.energy[one.ideal].sum() / one.energy[m != one.ideal].sum() for m, one in pairs]
    hit_fa = found[ideal].mean() - found[~ideal].mean()
    return (
        100 * (found == ideal).double().mean()
        + 25 * hit_fa
        + 50 * torch.stack(ratios).log10().mean()
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_shift_of_a_joint_threshold_is_worth_much_more(seed):
    outcomes = [outcome(seed), outcome(seed + 3)]
    best = joint_thresholds(outcomes)
    for channel in torch.eye(3):
        rivals = [worth(outcomes, best + shift * channel) for shift in torch.linspace(-1, 1, 41)]
        # The tangent stands in for the logarithm, so the maximum is not quite reached.
        assert max(rivals) < worth(outcomes, best) + 0.05


def test_a_shared_threshold_is_the_best_single_one():
    outcomes = [outcome(0), outcome(3)]
    best = joint_thresholds(outcomes, shared=True)
    assert best.tolist() == [best[0].item()] * 3
    rivals = [worth(outcomes, best + shift) for shift in torch.linspace(-1, 1, 41)]
    assert max(rivals) < worth(outcomes, best) + 0.05


def test_one_loud_false_alarm_outside_the_counted_frames_raises_a_threshold():
    decisions, ideal = torch.arange(100.0)[None] - 50, torch.arange(100)[None] > 50
    ideal[0, 0], ideal[0, 53] = True, False
    counted, energy = torch.arange(100)[None] != 53, torch.ones(1, 100)
    assert joint_thresholds([Outcome(decisions, ideal, counted, energy)]).item() == 0.5
    energy[0, 53] = 1000
    assert joint_thresholds([Outcome(decisions, ideal, counted, energy)]).item() == 3.5
