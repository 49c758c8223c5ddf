"""The settings of the SVMs."""

import math
from dataclasses import dataclass
from typing import Any

from cochsep.settings.checks import as_numbers, require_choice, require_range
from cochsep.settings.keys import no_effect


@dataclass(frozen=True)
class SvmSettings:
    """The per-channel SVMs. ``C`` and ``gamma`` take a value or a list to cross-validate.

    ``search`` says what cross-validates them for an exact solver: that solver (``exact``), or the
    much faster ``compact`` one. ``auto`` is ``compact`` for cuML, and ``exact`` for LIBSVM.
    """

    solver: str = "auto"
    C: Any = (0.5, 2.0, 8.0)
    gamma: Any = (0.001, 0.003, 0.01)
    folds: int = 5
    vectors: int = 256
    max_units: int | None = None
    search_units: int | None = None
    threshold: str = "accuracy"
    smoothing: int = 0
    search: str = "auto"

    def __post_init__(self) -> None:
        require_choice("svm.solver", self.solver, ("auto", "compact", "libsvm", "cuml"))
        require_choice("svm.search", self.search, ("auto", "compact", "exact"))
        require_choice(
            "svm.threshold", self.threshold, ("accuracy", "hit_fa", "joint", "joint_shared")
        )
        require_range("svm.", self, 0, math.inf, "smoothing")
        require_range("svm.", self, 2, math.inf, "folds", "vectors")
        limits = [name for name in ("max_units", "search_units") if getattr(self, name) is not None]
        require_range("svm.", self, 10, math.inf, *limits)
        for name in ("C", "gamma"):
            grid = as_numbers(f"svm.{name}", getattr(self, name), 0, math.inf, "a positive number")
            object.__setattr__(self, name, grid)

    @property
    def searches(self) -> bool:
        """Whether there is more than one pair of C and gamma to choose from."""
        return len(self.C) * len(self.gamma) > 1

    @property
    def folds_used(self) -> int:
        """The number of parts to divide the training speakers into."""
        return self.folds if self.searches else 1

    def searches_compactly(self, solver: str) -> bool:
        """Say whether the ``compact`` solver chooses C and gamma for an exact one."""
        return self.searches and (
            solver == "cuml" if self.search == "auto" else self.search != "exact"
        )

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        exact = self.solver in ("libsvm", "cuml") and not self.searches_compactly(self.solver)
        search = "svm.folds", "svm.search_units", "svm.search"
        return (
            no_effect(f"with svm.solver={self.solver}", "svm.vectors", when=exact)
            | no_effect("with svm.solver=compact", "svm.search", when=self.solver == "compact")
            | no_effect("with one svm.C and one svm.gamma", *search, when=not self.searches)
        )
