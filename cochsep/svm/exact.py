"""The exact solvers, ``libsvm`` and ``cuml``: thin adapters to two ``SVC`` classes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cochsep.errors import DependencyError, ModelError
from cochsep.svm.bank import Machine, decision_values, stack_machines

_TOLERANCE = 1e-3
_MAX_STEPS = 100_000_000
_LARGEST_CACHE_MIB = 8000  # cuML's cache counts its floats in 32 bits, which overflow at 8 GiB.


def libsvm_classifier() -> Callable[..., Any]:
    """Give scikit-learn's wrapper of LIBSVM."""
    from sklearn.svm import SVC

    return lambda **options: SVC(cache_size=1024, **options)


def cuml_classifier() -> Callable[..., Any]:
    """Give cuML's ``SVC``, set to return host arrays."""
    try:
        from cuml.svm import SVC
    except Exception as error:  # The import loads CUDA libraries, which fail in many ways.
        raise DependencyError(
            f"svm.solver=cuml needs cuML and a GPU ({error}). Install cochsep's cuml extra, "
            "or use svm.solver=compact."
        ) from error

    def build(**options: Any) -> Any:
        torch.cuda.empty_cache()  # cuML cannot use the memory that torch has cached.
        # With its own 1 GiB, it would compute most rows of a large kernel matrix many times.
        free_mib = torch.cuda.mem_get_info()[0] // 2**20
        cache_mib = min(_LARGEST_CACHE_MIB, free_mib // 2)
        return SVC(output_type="numpy", cache_size=cache_mib, **options)

    return build


def _decide(machine: Machine, points: Tensor) -> Tensor:
    return decision_values(stack_machines([machine]), points[None])[0]


def _is_optimal(machine: Machine, points: Tensor, labels: Tensor, cost: float) -> bool:
    """Check the duality gap, since cuML reports success even when its solver has stalled."""
    norm = machine.weights @ (_decide(machine, machine.vectors) - machine.bias)
    hinge = (1 - (2.0 * labels - 1) * _decide(machine, points)).relu().sum()
    gap = norm + cost * hinge - machine.weights.abs().sum()
    # At convergence no unit's margin is off by more than the tolerance.
    return bool(gap <= 10 * _TOLERANCE * cost * len(points))


class ExactSolver:
    """Solve the paper's equations 5 and 6, one channel at a time, as the libraries require."""

    def __init__(self, classifier: Callable[..., Any]) -> None:
        self._classifier = classifier

    def channels_at_once(self, units: int, device: torch.device) -> int:
        """See ``Solver``."""
        return 1

    def fit(self, points: Tensor, labels: Tensor, cost: Tensor, gamma: Tensor) -> list[Machine]:
        """See ``Solver``."""
        channels = zip(points, labels, cost.tolist(), gamma.tolist(), strict=True)
        return [self._fit_one(*channel) for channel in channels]

    def fold_decisions(
        self, points: Tensor, labels: Tensor, training: Tensor, costs: Sequence[float], gamma: float
    ) -> Tensor:
        """See ``Solver``."""
        decisions = [
            _decide(self._fit_one(x[kept], y[kept], cost, gamma), x)
            for x, y in zip(points, labels, strict=True)
            for cost in costs
            for kept in training
        ]
        return torch.stack(decisions).view(len(points), len(costs), len(training), -1)

    def _fit_one(self, points: Tensor, labels: Tensor, cost: float, gamma: float) -> Machine:
        def tensor(values: object) -> Tensor:
            return points.new_tensor(np.array(values, order="C"))  # cuML's are column-major.

        if labels.all() or not labels.any():  # Both libraries refuse a single class.
            return Machine(points[:0], points[:0, 0], 2.0 * labels[0] - 1, tensor(gamma))
        with torch.cuda.device_of(points):  # cuML works on the thread's current GPU.
            fitted = self._classifier(
                C=cost, kernel="rbf", gamma=gamma, tol=_TOLERANCE, max_iter=_MAX_STEPS
            ).fit(points.numpy(force=True), labels.int().numpy(force=True))
        weights = tensor(fitted.dual_coef_).flatten()
        # With no support, cuML's vectors are (0, 0).
        vectors = tensor(fitted.support_vectors_).reshape(len(weights), points.shape[1])
        machine = Machine(vectors, weights, tensor(fitted.intercept_).reshape(()), tensor(gamma))
        stalled = len(weights) > 0 and not _is_optimal(machine, points, labels, cost)
        if stalled or np.max(fitted.n_iter_) >= _MAX_STEPS:
            raise ModelError(
                f"The SVM solver did not converge at C={cost:g}, gamma={gamma:g}. "
                "Lower svm.C, or use svm.solver=compact."
            )
        return machine
