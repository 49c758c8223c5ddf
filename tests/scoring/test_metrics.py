import numpy as np
import pytest
import torch
from scipy import optimize
from sklearn import metrics

from cochsep.scoring.metrics import count_pitches, count_units, match_times, si_snr_db, snr_db
from tests.signals import noise


def test_unit_rates_are_scikit_learns_on_the_marked_frames():
    estimate, ideal, frames = (
        noise(5, 80) > 0.3,
        noise(5, 80) + noise(5, 80, seed=1) > 1,
        noise(80, seed=2) > 0,
    )
    counts = count_units(estimate, ideal, frames).pooled()
    truth, found = ideal[:, frames].flatten(), estimate[:, frames].flatten()
    assert counts.accuracy.item() == pytest.approx(100 * metrics.accuracy_score(truth, found))
    assert counts.hit.item() == pytest.approx(100 * metrics.recall_score(truth, found))
    assert counts.fa.item() == pytest.approx(100 - 100 * metrics.recall_score(~truth, ~found))
    assert counts.of_all_zero_mask() == count_units(torch.zeros_like(ideal), ideal, frames).pooled()


def test_snr_of_silence_of_a_scaled_copy_and_of_a_perfect_one():
    wave = noise(100)
    np.testing.assert_allclose(
        snr_db(wave, torch.stack([0 * wave, 0.9 * wave, wave])), [0, 20, 100], atol=1e-9
    )
    assert snr_db(0 * wave, wave).isnan()


def test_pitch_scores_ignore_row_order_and_count_octave_errors():
    reference = torch.tensor([[0.0, 100, 0, 100, 100, 100], [0, 0, 200, 200, 200, 0]])
    estimate = torch.tensor([[90.0, 200, 190, 210, 119, 100], [0, 0, 0, 95, 0, 0]])
    counts = count_pitches(estimate, reference)
    assert counts.confusion.tolist() == [[0, 1, 0], [0, 3, 0], [0, 1, 1]]
    assert counts.count_accuracy.item() == pytest.approx(400 / 6)
    assert counts.commonest_count_accuracy.item() == pytest.approx(50)
    assert counts.gross_error.item() == pytest.approx(100 / 6)


def test_si_snr_ignores_gain_and_offset():
    t = torch.arange(1000) / 1000
    wave, other = torch.sin(2 * torch.pi * 3 * t), torch.sin(2 * torch.pi * 7 * t)
    assert si_snr_db(wave + 1, 5 * (wave + 0.1 * other) - 2).item() == pytest.approx(20, abs=1e-3)
    assert si_snr_db(wave, 0 * wave) == -100


@pytest.mark.parametrize("seed", range(8))
def test_times_match_one_to_one_and_as_often_as_possible(seed):
    rng = np.random.default_rng(seed)
    reference, found = rng.uniform(0, 0.5, 12), rng.uniform(0, 0.5, 14)
    near = np.abs(reference[:, None] - found) <= 0.025
    rows, columns = zip(*match_times(reference, found), strict=True)
    assert near[rows, columns].all()
    assert (
        len(set(rows))
        == len(set(columns))
        == near[optimize.linear_sum_assignment(near, maximize=True)].sum()
    )
