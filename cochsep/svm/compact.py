"""The ``compact`` solver: an RBF SVM on a fixed set of centres, all in matrix products.

The kernel is restricted to the span of a few hundred training units (Nystroem), and the loss is
the squared hinge, so that Newton's method applies.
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

    The problems (the folds) share one Hessian, their mean over a sample of the units. Gradients
    and line searches use every unit and are each problem's own, so each reaches its own minimum.
    A ``cost`` is ``2 C``, or 0 for a unit left out, broadcast to ``(channels, problems, units)``.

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
        """On every unit, ``(channels, problems, units)``."""
        return self._signs * (1 - self._slack)

    def solve(self, cost: Tensor, steps: int) -> None:
        """Go on from the present weights, with ``steps`` Hessians that serve three moves each."""
        for _ in range(steps):
            self._move(cost, 3, 3)

    def take(self, weights: Tensor) -> None:
        """Go on from other weights."""
        self.weights, self._slack = weights, 1 - self._signs * self._embedding.decide(weights)

    def polish(self, cost: Tensor, moves: int) -> None:
        """Make a few moves from near the minimum, where the objective is almost quadratic."""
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
    """Choose a unit from each run of ``stride``, at random, since folds may come in a cycle."""
    runs, generator = units // stride, torch.Generator().manual_seed(0)
    return stride * torch.arange(runs) + torch.randint(stride, (runs,), generator=generator)


def _path(embedding: _Embedding, signs: Tensor, costs: Iterable[Tensor]) -> Iterator[Tensor]:
    """Give the decisions on every unit for each cost, going on from the last one's solution.

    With many units, passes over them take nearly all the time. Then a sample gives the start, and
    a third of the moves give nearly every decision its final sign, which is all a search uses.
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
        """Pick units at random. Any points would do, so they are rounded to take half the room."""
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
