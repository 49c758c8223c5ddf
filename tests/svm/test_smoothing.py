import itertools

import pytest
import torch

from cochsep.svm.smoothing import continues, smoothed
from tests.signals import noise


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("reach", [1, 2, 9])
def test_each_decision_becomes_a_weighted_mean_of_its_selected_neighbours(reach, seed):
    values, frames = noise(5, 12, seed=seed), noise(12, seed=seed + 5) > -0.5
    expected = torch.empty_like(values)
    for c, m in itertools.product(range(5), range(12)):
        channels = (reach + 1 - (torch.arange(5) - c).abs()).relu()
        weights = channels[:, None] * (2 - (torch.arange(12) - m).abs()).relu() * frames
        expected[c, m] = (weights * values).sum() / weights.sum()
    linked = continues(frames)
    picked = smoothed(values[:, frames], linked[frames], reach)
    in_place = smoothed(values.where(frames, torch.nan), linked, reach)[:, frames]
    torch.testing.assert_close(picked, expected[:, frames])
    torch.testing.assert_close(in_place, expected[:, frames])


def test_no_reach_and_no_units_change_nothing():
    values = noise(3, 4)
    assert torch.equal(smoothed(values, continues(torch.ones(4, dtype=torch.bool)), 0), values)
    assert smoothed(values[:, :0], torch.ones(0, dtype=torch.bool), 2).shape == (3, 0)
