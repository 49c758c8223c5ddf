import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel

from cochsep.errors import CorpusError
from cochsep.svm.bank import Machine, SvmBank, stack_machines
from cochsep.svm.grid_search import fold_masks
from cochsep.svm.thresholds import best_thresholds, graded_mask
from tests.signals import noise

MACHINES = [
    Machine(
        noise(n, 4, seed=n), noise(n, seed=n + 1), *torch.tensor([0.3, 0.2], dtype=torch.float64)
    )
    for n in (0, 3, 2500)
]
BANK = SvmBank(stack_machines(MACHINES), torch.ones(3, 4), torch.full((3, 4), 2.0), torch.zeros(3))


def test_ragged_machines_give_the_kernel_sum_even_under_autocast():
    features = noise(3, 1500, 4)
    with torch.autocast("cpu"):
        found = BANK(features)
    assert (found[0] == 0.3).all()
    for c in (1, 2):
        kernel = rbf_kernel((features[c] - 1) / 2, MACHINES[c].vectors, 0.2)
        np.testing.assert_allclose(found[c], kernel @ MACHINES[c].weights.numpy() + 0.3, atol=1e-4)


def test_stored_form_has_no_padding_and_round_trips():
    stored = BANK.tensors()
    assert stored["vectors"].shape == (2503, 4)
    assert torch.equal(SvmBank.from_tensors(stored)(noise(3, 9, 4)), BANK(noise(3, 9, 4)))


def test_vectors_are_stored_as_float16_only_if_that_loses_nothing():
    assert BANK.tensors()["vectors"].dtype == torch.float32
    machines = stack_machines([m._replace(vectors=m.vectors.half().double()) for m in MACHINES])
    bank = SvmBank(machines, BANK.mean, BANK.scale, BANK.threshold)
    assert bank.tensors()["vectors"].dtype == torch.float16
    assert torch.equal(SvmBank.from_tensors(bank.tensors())(noise(3, 9, 4)), bank(noise(3, 9, 4)))


@pytest.mark.parametrize("criterion", ["accuracy", "hit_fa"])
@pytest.mark.parametrize("seed", range(5))
def test_no_other_threshold_scores_higher(criterion, seed):
    decisions = noise(3, 60, seed=seed).round(decimals=1).float()  # With ties.
    labels = decisions + noise(3, 60, seed=seed + 9) > torch.tensor([[1.0], [-0.5], [9.0]])

    def score(thresholds):
        found = decisions > thresholds[:, None]
        if criterion == "accuracy":
            return (found == labels).double().mean()
        return found[labels].double().mean() - found[~labels].double().mean()

    best = best_thresholds(decisions, labels, criterion)
    for channel in range(3):
        for candidate in [-9.0, *decisions[channel].tolist()]:
            rival = best.clone()
            rival[channel] = candidate
            assert score(rival) <= score(best) + 1e-12


def test_a_channel_without_positives_keeps_the_svms_own_threshold():
    labels = torch.tensor([[False, False]])
    assert best_thresholds(torch.tensor([[-3.0, -2.0]]), labels, "accuracy").item() == 0


def test_folds_share_no_talker():
    training, validation = fold_masks(torch.tensor([[0, 0], [1, 1], [2, 2], [0, 1]]), 3)
    assert training.int().tolist() == [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1]]
    assert validation.int().tolist() == [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]
    with pytest.raises(CorpusError, match="folds"):
        fold_masks(torch.tensor([[0, 0], [1, 1]]), 3)


def test_a_graded_mask_keeps_each_side_of_the_threshold():
    decisions, threshold = (
        torch.tensor([[-2, -0.7, -0.6, 0.1, 0.6, 0.7, torch.nan]] * 2),
        torch.tensor([0, -0.65]),
    )
    margins = decisions - threshold[:, None]
    assert torch.equal(graded_mask(margins, threshold, 2), (margins > 0).float())
    assert (3 * graded_mask(margins, threshold, 4)).tolist() == [
        [0, 0, 1, 2, 2, 3, 0],
        [0, 0, 2, 2, 2, 3, 0],
    ]
