"""Fit a bank of SVMs: standardise, cross-validate C and gamma per channel, and solve."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from cochsep.errors import ConfigError, CorpusError, DependencyError
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.progress import progress
from cochsep.settings import SvmSettings
from cochsep.svm.bank import Machine, SvmBank, stack_machines
from cochsep.svm.checkpoints import Checkpoints
from cochsep.svm.compact import CompactSolver
from cochsep.svm.exact import ExactSolver, cuml_classifier, libsvm_classifier

_log = logging.getLogger(__name__)
_FEWEST_GROUPS = 16  # So that up to 16 jobs can divide a bank between them.
_UNITS_PER_READ = 2**20  # 0.5 GB at 125 features.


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


def evenly_spread(count: int, limit: int | None) -> Tensor:
    """Choose at most ``limit`` of ``count`` units at even steps, so that few are neighbours."""
    return (
        torch.arange(count)
        if limit is None or count <= limit
        else torch.arange(limit) * count // limit
    )


class UnitSource(Protocol):
    """Labelled units that may be too many to hold at once."""

    @property
    def labels(self) -> Tensor:
        """See ``Units``."""

    @property
    def folds(self) -> Tensor:
        """See ``Units``."""

    def read(self, channels: Sequence[int]) -> "Units":
        """Give these channels' units."""


class Units(NamedTuple):
    """Labelled units. Every channel has one from each of the same frames."""

    features: Tensor
    """``(channels, units, size)``."""
    labels: Tensor
    """Boolean ``(channels, units)``."""
    folds: Tensor
    """The fold of each of the two talkers, ``(units, 2)``."""

    def at_most(self, limit: int | None) -> "Units":
        """Keep evenly spread units."""
        if limit is None or len(self.folds) <= limit:
            return self
        kept = evenly_spread(len(self.folds), limit)
        return Units(self.features[:, kept], self.labels[:, kept], self.folds[kept])

    def read(self, channels: Sequence[int]) -> "Units":
        """See ``UnitSource``."""
        return Units(self.features[list(channels)], self.labels[list(channels)], self.folds)


class FittedBank(NamedTuple):
    """A bank with thresholds of zero, and the C that each channel chose."""

    bank: SvmBank
    cost: Tensor
    accuracy: Tensor
    """Cross-validated percentages, ``(channels, gammas * Cs)``. It is empty without a search."""


class CompactSearch:
    """Cross-validates with the batched solver, and leaves each channel's final fit to an exact one.

    With the paper's grid that is one exact fit in place of 46.
    """

    def __init__(self, compact: CompactSolver, exact: ExactSolver) -> None:
        self.channels_at_once = compact.channels_at_once
        self.fold_decisions = compact.fold_decisions
        self.fit = exact.fit


def _exact_library(solver: str, device: torch.device) -> tuple[str, Callable[..., Any]] | None:
    """Name and load the library that fits, if any does. ``auto`` is cuML on CUDA if it loads."""
    if solver == "libsvm":
        return "libsvm", libsvm_classifier()
    if solver == "cuml":
        if device.type != "cuda":  # cuML loads without a GPU, and would fail at its first fit.
            raise ConfigError(
                "svm.solver=cuml needs a GPU, and this job runs on the CPU. Use device=cuda, or "
                "svm.solver=compact."
            )
        return "cuml", cuml_classifier()
    if solver == "auto" and device.type == "cuda":
        try:
            return "cuml", cuml_classifier()
        except DependencyError as error:
            if not isinstance(error.__cause__, ModuleNotFoundError):
                _log.warning("cuML is installed, but does not load (%s).", error.__cause__)
    return None


def choose_solver(settings: SvmSettings, seed: int, device: torch.device) -> tuple[str, Solver]:
    """Build the solver that the settings ask for, and name the one that makes the final fits."""
    compact = CompactSolver(settings.vectors, seed)
    if (library := _exact_library(settings.solver, device)) is None:
        if settings.search == "exact":
            raise ConfigError("svm.search=exact needs svm.solver=libsvm, or cuML and a GPU.")
        return "compact", compact
    name, exact = library[0], ExactSolver(library[1])
    return name, CompactSearch(compact, exact) if settings.searches_compactly(name) else exact


def fold_masks(folds: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Give each fold's training and validation units, ``(count, units)``, with no shared talker.

    A unit whose two talkers are in different folds is left out of those two folds, and is training
    data for the others.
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
) -> tuple[Tensor, Tensor, Tensor]:
    """Find each channel's best C and gamma, and all accuracies. Ties go to the smoother machine."""
    training, validation = masks
    correct = []
    for gamma in settings.gamma:
        decisions = solver.fold_decisions(units.features, units.labels, training, settings.C, gamma)
        correct.append((((decisions > 0) == units.labels[:, None, None]) & validation).sum((2, 3)))
    grid = units.features.new_tensor([(c, g) for g in settings.gamma for c in settings.C])
    counts = torch.cat(correct, 1)
    best = grid[counts.argmax(1)]
    return best[:, 0], best[:, 1], 100 * counts / validation.sum()


class BankFit:
    """Fits one bank. Several jobs may share the work, and a killed job can resume it.

    Channels are fitted in groups. The groups depend only on the units, and on the first job's
    solver and device. So on one kind of device the result is the same, bit for bit, however the
    work was divided.
    """

    def __init__(
        self,
        units: UnitSource,
        settings: SvmSettings,
        solver: Solver,
        device: torch.device,
        checkpoints: Checkpoints,
    ) -> None:
        self._units, self._settings, self._solver, self._device = units, settings, solver, device
        self._checkpoints = checkpoints
        self._masks = None
        if settings.searches:
            searched = units.folds[evenly_spread(len(units.folds), settings.search_units)]
            training, validation = fold_masks(searched, settings.folds)
            self._masks = training.to(device), validation.to(device)
        channels = len(units.labels)
        size = solver.channels_at_once(len(units.folds), device)
        size = checkpoints.group_size(max(1, min(size, channels // _FEWEST_GROUPS)))
        self._groups = [range(channels)[first : first + size] for first in range(0, channels, size)]

    def missing(self, shard: int = 0, shards: int = 1) -> list[int]:
        """List the channels, of all or of one shard, that no job has finished."""
        return [channel for group in self._unfinished(shard, shards) for channel in group]

    def fit(self, shard: int = 0, shards: int = 1) -> None:
        """Fit what is missing of every ``shards``-th group, starting from number ``shard``."""
        groups = self._unfinished(shard, shards)
        loaded = zip(groups, self._read(groups), strict=True)
        for group, units in progress(loaded, "Fitting SVMs", len(groups)):
            with true_float32(self._device):
                bank, cost, accuracy = self._fit_group(units)
            self._checkpoints.write(group, bank.tensors() | {"cost": cost, "accuracy": accuracy})

    def merge(self) -> FittedBank:
        """Join the finished groups, on the device."""
        parts = [self._checkpoints.read(group) or {} for group in self._groups]
        joined = {name: torch.cat([part.pop(name) for part in parts]) for name in list(parts[0])}
        bank = SvmBank.from_tensors(joined)
        return FittedBank(
            bank.to(self._device), joined["cost"].to(self._device), joined["accuracy"]
        )

    def _unfinished(self, shard: int, shards: int) -> list[range]:
        return [group for group in self._groups[shard::shards] if not self._checkpoints.read(group)]

    def _read(self, groups: Sequence[range]) -> Iterator[Units]:
        """Read several groups at once, since every read opens each mixture's files."""
        ahead = max(1, _UNITS_PER_READ // (len(self._units.folds) * len(self._groups[0])))
        for first in range(0, len(groups), ahead):
            run = groups[first : first + ahead]
            units = self._units.read([channel for group in run for channel in group])
            sizes = [len(group) for group in run]
            for part in zip(units.features.split(sizes), units.labels.split(sizes), strict=True):
                yield Units(*part, units.folds)

    def _fit_group(self, units: Units) -> FittedBank:
        features = units.features.to(self._device)
        deviation, mean = torch.std_mean(features, 1, correction=0)
        scale = deviation.where(deviation > 1e-6 * mean.abs() + 1e-12, 1.0)
        points = (features - mean[:, None]) / scale[:, None]
        units = Units(points, units.labels.to(self._device), units.folds)
        machines, cost, accuracy = self._solve(units)
        bank = SvmBank(stack_machines(machines), mean, scale, torch.zeros_like(cost))
        return FittedBank(bank, cost, accuracy)

    def _solve(self, units: Units) -> tuple[list[Machine], Tensor, Tensor]:
        """Search and fit standardised units, in halves if memory runs out."""
        settings, points = self._settings, units.features
        try:
            if self._masks is not None:
                searched = units.at_most(settings.search_units)
                cost, gamma, accuracy = _search(self._solver, searched, self._masks, settings)
            else:
                values = settings.C, settings.gamma
                cost, gamma = (points.new_tensor(value * len(points)) for value in values)
                accuracy = points.new_empty(len(points), 0)
            return self._solver.fit(points, units.labels, cost, gamma), cost, accuracy
        except RuntimeError as error:
            if len(points) == 1 or not out_of_memory(error):
                raise
        torch.cuda.empty_cache()
        halves = zip(points.chunk(2), units.labels.chunk(2), strict=True)
        solved = [self._solve(Units(*half, units.folds)) for half in halves]
        machines, costs, accuracies = zip(*solved, strict=True)
        return [*machines[0], *machines[1]], torch.cat(costs), torch.cat(accuracies)
