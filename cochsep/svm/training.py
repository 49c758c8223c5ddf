"""Fit a bank of SVMs: standardise, cross-validate C and gamma per channel, and solve."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from cochsep.compute import true_float32
from cochsep.errors import CorpusError, DependencyError
from cochsep.progress import progress
from cochsep.settings import SvmSettings
from cochsep.svm.bank import Machine, SvmBank, stack_machines
from cochsep.svm.compact import CompactSolver
from cochsep.svm.exact import ExactSolver, cuml_classifier, libsvm_classifier


class Solver(Protocol):
    """Points are standardised, ``(channels, units, size)``; labels are ``(channels, units)``."""

    def channels_at_once(self, units: int, device: torch.device) -> int:
        """Count the channels to pass in one call."""

    def fit(self, points: Tensor, labels: Tensor, cost: Tensor, gamma: Tensor) -> list[Machine]:
        """Fit each channel with its own C and gamma."""

    def fold_decisions(
        self, points: Tensor, labels: Tensor, training: Tensor, costs: Sequence[float], gamma: float
    ) -> Tensor:
        """Fit on each row of ``training`` ``(folds, units)``, and decide every unit.

        Returns:
            ``(channels, costs, folds, units)``.
        """


class Units(NamedTuple):
    """Labelled units. Every channel has one from each of the same frames."""

    features: Tensor
    """``(channels, units, size)``."""
    labels: Tensor
    """Boolean ``(channels, units)``."""
    folds: Tensor
    """The fold of each of the two talkers, ``(units, 2)``."""

    def at_most(self, limit: int | None) -> "Units":
        """Keep evenly spread units, which are further apart in time than random ones."""
        if limit is None or len(self.folds) <= limit:
            return self
        kept = torch.arange(limit, device=self.folds.device) * len(self.folds) // limit
        return Units(self.features[:, kept], self.labels[:, kept], self.folds[kept])


class FittedBank(NamedTuple):
    """A bank with thresholds of zero, and the C that each channel chose."""

    bank: SvmBank
    cost: Tensor


def choose_solver(settings: SvmSettings, seed: int, device: torch.device) -> tuple[str, Solver]:
    """Build the named solver. ``auto`` is cuML on CUDA if it loads, and otherwise ``compact``."""
    if settings.solver == "libsvm":
        return "libsvm", ExactSolver(libsvm_classifier())
    if settings.solver == "cuml":
        return "cuml", ExactSolver(cuml_classifier())
    if settings.solver == "auto" and device.type == "cuda":
        with suppress(DependencyError):
            return "cuml", ExactSolver(cuml_classifier())
    return "compact", CompactSolver(settings.vectors, seed)


def fold_masks(folds: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Give each fold's training and validation units, ``(count, units)``, with no shared talker.

    A unit whose talkers are in two folds validates neither, and trains the others.
    """
    inside = folds == torch.arange(count, device=folds.device)[:, None, None]
    training, validation = ~inside.any(-1), inside.all(-1)
    if not (training.any(1) & validation.any(1)).all():
        raise CorpusError(
            f"Some of the {count} folds have no frames with one pitch. Use more mixtures, "
            "lower svm.folds, or give svm.C and svm.gamma one value each."
        )
    return training, validation


def _search(
    solver: Solver, units: Units, masks: tuple[Tensor, Tensor], settings: SvmSettings
) -> tuple[Tensor, Tensor]:
    """Find each channel's most accurate C and gamma. Ties go to the smoother machine."""
    training, validation = masks
    correct = []
    for gamma in settings.gamma:
        decisions = solver.fold_decisions(units.features, units.labels, training, settings.C, gamma)
        correct.append((((decisions > 0) == units.labels[:, None, None]) & validation).sum((2, 3)))
    grid = units.features.new_tensor([(c, g) for g in settings.gamma for c in settings.C])
    best = grid[torch.cat(correct, 1).argmax(1)]
    return best[:, 0], best[:, 1]


def fit_bank(
    units: Units, settings: SvmSettings, solver: Solver, device: torch.device
) -> FittedBank:
    """Fit every channel on ``device``, to which the units move a few channels at a time."""
    if settings.searches:
        training, validation = fold_masks(
            units.at_most(settings.search_units).folds, settings.folds
        )
        masks = training.to(device), validation.to(device)
    count = solver.channels_at_once(len(units.folds), device)
    groups = list(zip(units.features.split(count), units.labels.split(count), strict=True))
    machines, statistics = [], []
    with true_float32(device):
        for features, labels in progress(groups, "Fitting SVMs"):
            deviation, mean = torch.std_mean(features.to(device), 1, correction=0)
            scale = deviation.where(deviation > 1e-6 * mean.abs() + 1e-12, 1.0)
            points = (features.to(device) - mean[:, None]) / scale[:, None]
            group = Units(points, labels.to(device), units.folds)
            if settings.searches:
                cost, gamma = _search(solver, group.at_most(settings.search_units), masks, settings)
            else:
                cost, gamma = (
                    points.new_tensor(v * len(points)) for v in (settings.C, settings.gamma)
                )
            machines += solver.fit(points, group.labels, cost, gamma)
            statistics.append((mean, scale, cost))
    mean, scale, cost = (torch.cat(parts) for parts in zip(*statistics, strict=True))
    return FittedBank(SvmBank(stack_machines(machines), mean, scale, torch.zeros_like(cost)), cost)
