"""The ``compact`` solver: an RBF SVM with a fixed set of support vectors, by matrix products.

The kernel is restricted to the span of a few hundred training units (the Nystroem approximation).
The loss is the squared hinge, so that Newton's method applies.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.runtime.compute import block_size
from cochsep.svm.bank import Machine, rbf_kernel

# Weaker directions would need weights too large for the float32 predictor.
_EIGENVALUE_FLOOR = 1e-4
_BIAS_PENALTY = 1e-3
_HESSIAN_UNITS_PER_VECTOR = 12
_START_UNITS_PER_VECTOR = 36
_LEAST_START_STRIDE = 4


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


def _line_search(
    slack: Tensor, gain: Tensor, cost: Tensor, slope: Tensor, bend: Tensor, rounds: int
) -> Tensor:
    """Minimise ``t slope + t^2 bend / 2 + sum(cost max(0, slack - t gain)^2) / 2`` over ``t``."""
    length = torch.ones_like(slope)
    weighted = cost * gain
    for _ in range(rounds):
        active = slack.addcmul(length, gain, value=-1).relu_().sign_().mul_(weighted)
        pull = (active * slack).sum(-1, keepdim=True) - slope
        length = pull / (active.mul_(gain).sum(-1, keepdim=True) + bend).clamp_min(1e-20)
    return length


class _Descent:
    """Minimises ``|w|^2 / 2 + sum(cost max(0, 1 - y w.x)^2) / 2`` for several problems at once.

    The problems are the cross-validation folds. They share one approximate Hessian, averaged over
    the folds and a sample of the units. Each has its own gradient and line search on all units, so
    each reaches its own minimum.

    ``cost`` is ``2 C``, or 0 for a unit that is left out. It broadcasts to ``(channels, problems,
    units)``.

    Attributes:
        weights: ``(channels, problems, size)``.
    """

    def __init__(self, embedding: _Embedding, signs: Tensor) -> None:
        """``signs`` are labels of 1 or -1, ``(channels, 1, units)``."""
        self._embedding, self._signs = embedding, signs
        kernel, basis = embedding
        self._penalty = F.pad(torch.ones_like(basis[0, 0, 1:]), (0, 1), value=_BIAS_PENALTY)
        self._stride = max(1, kernel.shape[2] // (_HESSIAN_UNITS_PER_VECTOR * kernel.shape[1]))
        self._sample = basis.mT @ kernel[..., :: self._stride]
        self.weights, self._slack = torch.zeros_like(basis[:, :1]), torch.ones_like(signs)

    @property
    def decisions(self) -> Tensor:
        """The decision value of every unit, ``(channels, problems, units)``."""
        return self._signs * (1 - self._slack)

    def solve(self, cost: Tensor, steps: int) -> None:
        """Compute the Hessian ``steps`` times, and take three Newton steps with each."""
        for _ in range(steps):
            self._move(cost, 3, 3)

    def take(self, weights: Tensor) -> None:
        """Continue from these weights."""
        self.weights, self._slack = weights, 1 - self._signs * self._embedding.decide(weights)

    def polish(self, cost: Tensor, moves: int) -> None:
        """Take a few Newton steps with one Hessian. Near the minimum, that is enough."""
        self._move(cost, moves, 1)

    def _move(self, cost: Tensor, moves: int, rounds: int) -> None:
        (kernel, basis), signs, penalty = self._embedding, self._signs, self._penalty
        factor, signed = self._hessian_factor(cost), cost * signs
        for _ in range(moves):
            weights, slack = self.weights, self._slack
            downhill = ((signed * slack.relu()) @ kernel.mT) @ basis - penalty * weights
            move = torch.cholesky_solve(downhill.mT.double(), factor).mT.float()
            gain = self._embedding.decide(move).mul_(signs)
            slope, bend = ((penalty * move * w).sum(-1, keepdim=True) for w in (weights, move))
            length = _line_search(slack, gain, cost, slope, bend, rounds)
            self.weights = weights + length * move
            self._slack = slack.addcmul(length, gain, value=-1)

    def _hessian_factor(self, cost: Tensor) -> Tensor:
        stride, sample = self._stride, self._sample
        active = cost[..., ::stride] * (self._slack[..., ::stride] > 0)
        hessian = ((sample * (stride * active.mean(1, True))) @ sample.mT).double()
        # The margin covers float32 rounding, which could make a large Hessian indefinite.
        margin = 1e-6 * hessian.diagonal(dim1=1, dim2=2).amax(1, keepdim=True)
        factor: Tensor = torch.linalg.cholesky_ex(
            hessian + torch.diag_embed(self._penalty + margin)
        ).L
        return factor


def _one_in(stride: int, units: int) -> Tensor:
    """Choose one unit at random from every ``stride``. A fixed step could miss some folds."""
    runs, generator = units // stride, torch.Generator().manual_seed(0)
    return stride * torch.arange(runs) + torch.randint(stride, (runs,), generator=generator)


def _path(embedding: _Embedding, signs: Tensor, costs: Iterable[Tensor]) -> Iterator[Tensor]:
    """Yield every unit's decision value for each cost, starting from the last cost's solution.

    With many units, the passes over them take nearly all the time. So the start is solved on a
    sample, and only a third as many steps follow. That settles the sign of nearly every decision,
    which is all that cross-validation uses.
    """
    kernel, descent = embedding.kernel, _Descent(embedding, signs)
    stride = kernel.shape[2] // (_START_UNITS_PER_VECTOR * kernel.shape[1])
    for index, cost in enumerate(costs):
        if stride < _LEAST_START_STRIDE:
            descent.solve(cost, 2 if index else 3)
        elif index:
            descent.polish(cost, 2)
        else:
            few = _one_in(stride, kernel.shape[2]).to(kernel.device)
            rough = _Descent(embedding._replace(kernel=kernel[..., few]), signs[..., few])
            rough.solve(stride * cost[..., few], 2)
            descent.take(rough.weights)
            descent.polish(cost, 3)
        yield descent.decisions


class CompactSolver:
    """Fit many channels at once on the features' device."""

    def __init__(self, vectors: int, seed: int) -> None:
        self._vectors, self._seed = vectors, seed

    def channels_at_once(self, units: int, device: torch.device) -> int:
        """Count the channels whose kernel matrices should be held together."""
        return block_size(units * self._vectors // 4, device)

    def _centres(self, points: Tensor) -> Tensor:
        """Pick random units as support vectors, rounded to float16 to halve the model's size."""
        order = torch.randperm(points.shape[1], generator=torch.Generator().manual_seed(self._seed))
        return points[:, order[: self._vectors].to(points.device)].half().to(points.dtype)

    def fit(self, points: Tensor, labels: Tensor, cost: Tensor, gamma: Tensor) -> list[Machine]:
        """See ``Solver``."""
        centres = self._centres(points)
        embedding, signs = _embed(points, centres, gamma), 2.0 * labels[:, None] - 1
        descent = _Descent(embedding, signs)
        descent.solve(2 * cost[:, None, None], 6)
        weights = (descent.weights @ embedding.basis.mT)[:, 0]
        parts = zip(centres, weights[:, :-1], weights[:, -1], gamma, strict=True)
        return [Machine(*part) for part in parts]

    def fold_decisions(
        self, points: Tensor, labels: Tensor, training: Tensor, costs: Sequence[float], gamma: float
    ) -> Tensor:
        """See ``Solver``."""
        gammas = torch.full_like(points[:, 0, 0], gamma)
        embedding = _embed(points, self._centres(points), gammas)
        folds = (2.0 * cost * training for cost in costs)
        return torch.stack(list(_path(embedding, 2.0 * labels[:, None] - 1, folds)), 1)
