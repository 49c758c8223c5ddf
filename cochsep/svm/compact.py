"""The ``compact`` solver: an RBF SVM on a fixed set of centres, all in matrix products.

The kernel is restricted to the span of a few hundred training units (Nystroem), and the loss is
the squared hinge, so that Newton's method applies.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.compute import block_size
from cochsep.svm.bank import Machine, rbf_kernel

# Weaker directions would need weights too large for the float32 predictor.
_EIGENVALUE_FLOOR = 1e-4
_BIAS_PENALTY = 1e-3
_HESSIAN_UNITS_PER_VECTOR = 12


class _Embedding(NamedTuple):
    """Coordinates in which the SVM is linear: ``basis.mT @ kernel``, which is never multiplied out.

    The last coordinate is always 1, and its weight is the bias.
    """

    kernel: Tensor
    """``(channels, size, units)``."""
    basis: Tensor
    """``(channels, size, size)``."""

    def decide(self, weights: Tensor) -> Tensor:
        """Map ``(channels, problems, size)`` to ``(channels, problems, units)``."""
        return (weights @ self.basis.mT) @ self.kernel


def _embed(points: Tensor, centres: Tensor, gamma: Tensor) -> _Embedding:
    values, axes = torch.linalg.eigh(rbf_kernel(centres.double(), centres.double(), gamma.double()))
    whitening = axes * values.rsqrt().where(values > _EIGENVALUE_FLOOR, 0.0)[:, None]
    basis = F.pad(whitening.float(), (0, 1, 0, 1))
    kernel = rbf_kernel(F.pad(centres, (0, 0, 0, 1)), points, gamma)
    kernel[:, -1] = basis[:, -1, -1] = 1.0
    return _Embedding(kernel, basis)


def _line_search(slack: Tensor, gain: Tensor, cost: Tensor, slope: Tensor, bend: Tensor) -> Tensor:
    """Minimise ``t slope + t^2 bend / 2 + sum(cost max(0, slack - t gain)^2) / 2`` over ``t``."""
    length = torch.ones_like(slope)
    weighted = cost * gain
    for _ in range(3):
        active = slack.addcmul(length, gain, value=-1).relu_().sign_().mul_(weighted)
        pull = (active * slack).sum(-1, keepdim=True) - slope
        length = pull / (active.mul_(gain).sum(-1, keepdim=True) + bend).clamp_min(1e-20)
    return length


def _descend(
    embedding: _Embedding, signs: Tensor, costings: Iterable[tuple[Tensor, int]]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Minimise ``|w|^2 / 2 + sum(cost max(0, 1 - y w.x)^2) / 2`` for several problems at once.

    The problems (the folds) share one Hessian, their mean over a sample of the units. Gradients
    and line searches use every unit and are each problem's own, so each reaches its own minimum.

    Args:
        embedding: Of the units.
        signs: Labels of 1 or -1, ``(channels, 1, units)``.
        costings: Each is solved from the last one's solution. It holds ``2 C``, or 0 for a unit
            left out, which broadcasts to ``(channels, problems, units)``; and how often to
            compute the Hessian, each of which serves three moves.

    Yields:
        Each costing's weights ``(channels, problems, size)``, and its decisions on every unit.
    """
    kernel, basis = embedding
    penalty = F.pad(torch.ones_like(basis[0, 0, 1:]), (0, 1), value=_BIAS_PENALTY)
    stride = max(1, kernel.shape[2] // (_HESSIAN_UNITS_PER_VECTOR * kernel.shape[1]))
    sample = basis.mT @ kernel[..., ::stride]
    weights, slack = torch.zeros_like(basis[:, :1]), torch.ones_like(signs)
    for cost, steps in costings:
        signed = cost * signs
        for _ in range(steps):
            curvature = stride * (cost[..., ::stride] * (slack[..., ::stride] > 0)).mean(1, True)
            hessian = ((sample * curvature) @ sample.mT).double()
            # The margin covers float32 rounding, which could make a large Hessian indefinite.
            margin = 1e-6 * hessian.diagonal(dim1=1, dim2=2).amax(1, keepdim=True)
            factor = torch.linalg.cholesky_ex(hessian + torch.diag_embed(penalty + margin)).L
            for _ in range(3):
                downhill = ((signed * slack.relu()) @ kernel.mT) @ basis - penalty * weights
                move = torch.cholesky_solve(downhill.mT.double(), factor).mT.float()
                gain = embedding.decide(move).mul_(signs)
                slope, bend = ((penalty * move * w).sum(-1, keepdim=True) for w in (weights, move))
                length = _line_search(slack, gain, cost, slope, bend)
                weights, slack = weights + length * move, slack.addcmul(length, gain, value=-1)
        yield weights, signs * (1 - slack)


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
        embedding, signs = _embed(points, centres, gamma), 2.0 * labels[:, None] - 1
        ((solution, _),) = _descend(embedding, signs, [(2 * cost[:, None, None], 6)])
        weights = (solution @ embedding.basis.mT)[:, 0]
        parts = zip(centres, weights[:, :-1], weights[:, -1], gamma, strict=True)
        return [Machine(*part) for part in parts]

    def fold_decisions(
        self, points: Tensor, labels: Tensor, training: Tensor, costs: Sequence[float], gamma: float
    ) -> Tensor:
        """See ``Solver``."""
        gammas = torch.full_like(points[:, 0, 0], gamma)
        embedding = _embed(points, self._centres(points), gammas)
        costings = ((2.0 * cost * training, 2 if index else 3) for index, cost in enumerate(costs))
        solved = _descend(embedding, 2.0 * labels[:, None] - 1, costings)
        return torch.stack([decisions for _, decisions in solved], 1)
