"""The ``compact`` solver: an RBF SVM on a fixed set of centres, all in matrix products.

The kernel is restricted to the span of a few hundred training units (Nystroem), and the loss is
the squared hinge, so that Newton's method applies.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.compute import block_size
from cochsep.svm.bank import Machine, rbf_kernel

# Weaker directions would need weights too large for the float32 predictor.
_EIGENVALUE_FLOOR = 1e-4
_BIAS_PENALTY = 1e-3
_HESSIAN_UNITS_PER_VECTOR = 12


def _embed(points: Tensor, centres: Tensor, gamma: Tensor) -> tuple[Tensor, Tensor]:
    """Give coordinates in which the SVM is linear, with a last column of ones, and their basis."""
    values, axes = torch.linalg.eigh(rbf_kernel(centres.double(), centres.double(), gamma.double()))
    basis = (axes * values.rsqrt().where(values > _EIGENVALUE_FLOOR, 0.0)[:, None]).float()
    return F.pad(rbf_kernel(points, centres, gamma) @ basis, (0, 1), value=1.0), basis


def _line_search(slack: Tensor, gain: Tensor, cost: Tensor, slope: Tensor, bend: Tensor) -> Tensor:
    """Minimise ``t slope + t^2 bend / 2 + sum(cost max(0, slack - t gain)^2) / 2`` over ``t``."""
    length = torch.ones_like(slope)
    weighted = cost * gain
    for _ in range(3):
        active = weighted * (slack > length * gain)
        pull = (active * slack).sum(-1, keepdim=True) - slope
        length = pull / ((active * gain).sum(-1, keepdim=True) + bend).clamp_min(1e-20)
    return length


def _descend(embedded: Tensor, signs: Tensor, cost: Tensor, weights: Tensor, steps: int) -> Tensor:
    """Minimise ``|w|^2 / 2 + sum(cost max(0, 1 - y w.x)^2) / 2`` for several costings at once.

    The problems (the folds) share one Hessian, their mean over a sample of the units. Gradients
    and line searches use every unit and are each problem's own, so each reaches its own minimum.

    Args:
        embedded: ``(channels, units, size)``.
        signs: Labels of 1 or -1, ``(channels, 1, units)``.
        cost: ``2 C``, or 0 for a unit left out; broadcasts to ``(channels, problems, units)``.
        weights: The start, ``(channels, problems, size)``.
        steps: How often to compute the Hessian. Each serves three moves.
    """
    penalty = F.pad(torch.ones_like(weights[0, 0, 1:]), (0, 1), value=_BIAS_PENALTY)
    slack = 1 - signs * (weights @ embedded.mT)
    stride = max(1, embedded.shape[1] // (_HESSIAN_UNITS_PER_VECTOR * embedded.shape[2]))
    sample = embedded[:, ::stride]
    for _ in range(steps):
        curvature = stride * (cost * (slack > 0))[..., ::stride].mean(1)[..., None]
        hessian = (sample.mT @ (sample * curvature)).double()
        # The margin covers float32 rounding, which could make a large Hessian indefinite.
        margin = 1e-6 * hessian.diagonal(dim1=1, dim2=2).amax(1, keepdim=True)
        factor = torch.linalg.cholesky_ex(hessian + torch.diag_embed(penalty + margin)).L
        for _ in range(3):
            downhill = (cost * signs * slack.relu()) @ embedded - penalty * weights
            move = torch.cholesky_solve(downhill.mT.double(), factor).mT.float()
            gain = signs * (move @ embedded.mT)
            slope, bend = ((penalty * move * w).sum(-1, keepdim=True) for w in (weights, move))
            length = _line_search(slack, gain, cost, slope, bend)
            weights, slack = weights + length * move, slack - length * gain
    return weights


class CompactSolver:
    """Fit many channels at once on the features' device."""

    def __init__(self, vectors: int, seed: int) -> None:
        self._vectors, self._seed = vectors, seed

    def channels_at_once(self, units: int, device: torch.device) -> int:
        """Count the channels whose kernel matrices should be held together."""
        return block_size(units * self._vectors // 4, device)

    def _centres(self, points: Tensor) -> Tensor:
        order = torch.randperm(points.shape[1], generator=torch.Generator().manual_seed(self._seed))
        return points[:, order[: self._vectors].to(points.device)]

    def fit(self, points: Tensor, labels: Tensor, cost: Tensor, gamma: Tensor) -> list[Machine]:
        """See ``Solver``."""
        centres = self._centres(points)
        embedded, basis = _embed(points, centres, gamma)
        signs, start = 2.0 * labels[:, None] - 1, torch.zeros_like(embedded[:, :1])
        solution = _descend(embedded, signs, 2 * cost[:, None, None], start, steps=6)[:, 0]
        weights = (basis @ solution[:, :-1, None])[..., 0]
        return [
            Machine(*part) for part in zip(centres, weights, solution[:, -1], gamma, strict=True)
        ]

    def fold_decisions(
        self, points: Tensor, labels: Tensor, training: Tensor, costs: Sequence[float], gamma: float
    ) -> Tensor:
        """See ``Solver``."""
        gammas = torch.full_like(points[:, 0, 0], gamma)
        embedded, _ = _embed(points, self._centres(points), gammas)
        signs = 2.0 * labels[:, None] - 1
        weights = embedded.new_zeros(len(points), len(training), embedded.shape[-1])
        decisions: list[Tensor] = []
        for cost in costs:
            # Each C starts from the last one's solution.
            weights = _descend(embedded, signs, 2 * cost * training, weights, 2 if decisions else 3)
            decisions.append(weights @ embedded.mT)
        return torch.stack(decisions, 1)
