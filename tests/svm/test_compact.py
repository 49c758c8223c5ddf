import numpy as np
import pytest
import torch
from scipy import optimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from cochsep.svm.bank import decision_values, stack_machines
from cochsep.svm.compact import CompactSolver
from cochsep.svm.grid_search import fold_masks
from tests.svm.problems import rings


def fit(units, vectors, cost, gamma):
    return CompactSolver(vectors, 0).fit(*units[:2], torch.tensor([cost]), torch.tensor([gamma]))[0]


def scipy_minimum(x, y, centres, cost, gamma):
    """Minimise the squared-hinge objective over the centres' span; give the decision function."""
    inner, outer, signs = (
        rbf_kernel(centres, gamma=gamma),
        rbf_kernel(x, centres, gamma),
        2.0 * y - 1,
    )

    def objective(p):
        slack = np.maximum(0, 1 - signs * (outer @ p[:-1] + p[-1]))
        pull = -2 * cost * slack * signs
        gradient = np.append(inner @ p[:-1] + outer.T @ pull, pull.sum())
        return p[:-1] @ inner @ p[:-1] / 2 + cost * slack @ slack, gradient

    p = optimize.minimize(objective, np.zeros(len(centres) + 1), jac=True, method="BFGS").x
    return lambda points: rbf_kernel(points, centres, gamma) @ p[:-1] + p[-1]


@pytest.mark.parametrize("cost", [0.05, 1.0, 30.0])
def test_solution_is_the_minimum_of_its_objective(cost):
    units = rings(channels=1)
    machine = fit(units, 20, cost, 0.5)
    x, y = units.features[0].double().numpy(), units.labels[0].numpy()
    expected = scipy_minimum(x, y, machine.vectors.double().numpy(), cost, 0.5)(x)
    # The bias has a slight penalty, which the reference lacks.
    np.testing.assert_allclose(
        decision_values(stack_machines([machine]), units.features)[0], expected, atol=0.02
    )


def folds_and_separate_fits(count):
    units, costs = rings(count, channels=1), [0.25, 1.0]
    training, _ = fold_masks(units.folds, 4)
    found = CompactSolver(20, 0).fold_decisions(*units[:2], training, costs, 0.5)[0]
    x, y = units.features[0].double().numpy(), units.labels[0].numpy()
    centres = fit(units, 20, 1.0, 0.5).vectors.double().numpy()
    exact = [
        [scipy_minimum(x[k], y[k], centres, c, 0.5)(x) for k in training.numpy()] for c in costs
    ]
    return found.numpy(), np.array(exact)


def test_folds_reach_the_solutions_of_separate_fits():
    np.testing.assert_allclose(*folds_and_separate_fits(1200), atol=0.03)


def test_a_large_search_labels_units_as_separate_fits_do():
    # It starts from a sample and stops sooner, since a search uses only the decisions' signs.
    found, exact = folds_and_separate_fits(3200)
    assert ((found > 0) != (exact > 0)).mean(-1).max() < 0.005


def test_accuracy_is_within_a_point_of_libsvm():
    units, unseen = rings(2000, channels=1), rings(4000, channels=1, seed=7)
    decisions = decision_values(stack_machines([fit(units, 128, 1.0, 0.5)]), unseen.features)
    exact = SVC(C=1, gamma=0.5).fit(units.features[0], units.labels[0])
    accuracy = ((decisions > 0) == unseen.labels).float().mean().item()
    assert accuracy == pytest.approx(exact.score(unseen.features[0], unseen.labels[0]), abs=0.01)
