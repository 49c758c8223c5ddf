"""The settings of ``task=unvoiced``. Defaults are the 2012 paper's values where it gives one."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from cochsep.settings.checks import as_numbers, require, require_choice, require_range
from cochsep.settings.shared import ModelSettings
from cochsep.settings.tandem import TandemSettings

FEATURES = ("pitch", "gfcc", "ams", "learned")
_DOTTED_NAME = re.compile(r"\w+(\.\w+)+")


@dataclass(frozen=True)
class FeatureSettings:
    """The features that each unit's SVM sees: ``names`` in order, then ``custom`` by name.

    Each entry of ``custom`` holds a ``_target_`` and that function's or class's arguments.
    """

    names: list[str] = field(default_factory=lambda: ["pitch", "gfcc"])
    custom: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        some = bool(self.names or self.custom)
        require(some, "features.names", self.names, "a list of one or more features")
        for name in self.names:
            require_choice("features.names", name, FEATURES)
        for name, options in self.custom.items():
            target = options.get("_target_") if isinstance(options, dict) else None
            named = isinstance(target, str) and bool(_DOTTED_NAME.fullmatch(target))
            key = f"features.custom.{name}._target_"
            require(named, key, ascii(target), "a dotted name such as my_module.MyFeature")


@dataclass(frozen=True)
class SvmSettings:
    """The per-channel SVMs. ``C`` and ``gamma`` take a value or a list to cross-validate."""

    solver: str = "auto"
    C: Any = (0.5, 2.0, 8.0)
    gamma: Any = (0.001, 0.003, 0.01)
    folds: int = 5
    vectors: int = 256
    max_units: int | None = None
    search_units: int | None = None
    threshold: str = "accuracy"

    def __post_init__(self) -> None:
        require_choice("svm.solver", self.solver, ("auto", "compact", "libsvm", "cuml"))
        require_choice("svm.threshold", self.threshold, ("accuracy", "hit_fa"))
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


@dataclass(frozen=True)
class MixingSettings:
    """Two-talker mixtures. ``augment`` is the share of them that are changed at random.

    With ``pairs``, up to that many fixed pairs of speakers make them all.
    """

    count: int = 500
    pairs: int | None = None
    snr_db: float = 0.0
    augment: float = 0.0

    def __post_init__(self) -> None:
        require_range("mixing.", self, 1, 10_000_000, "count")
        if self.pairs is not None:
            require_range("mixing.", self, 1, math.inf, "pairs")
        require_range("mixing.", self, -100, 100, "snr_db")
        require_range("mixing.", self, 0, 1, "augment")


@dataclass(frozen=True)
class UnvoicedSettings(ModelSettings):
    """A model for ``task=unvoiced``."""

    features: FeatureSettings = field(default_factory=FeatureSettings)
    svm: SvmSettings = field(default_factory=SvmSettings)
    mixing: MixingSettings = field(default_factory=MixingSettings)
    tandem: TandemSettings = field(default_factory=TandemSettings)
    training_pitch: str = "reference"
    development_share: float = 0.05
    mask_levels: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("task", self.task, ("unvoiced",))
        even = self.mask_levels in range(2, 257, 2)
        require(even, "mask_levels", self.mask_levels, "an even number from 2 to 256")
        require_choice("training_pitch", self.training_pitch, ("reference", "tracked"))
        require_range("", self, 0.001, 0.9, "development_share")
        if "tandem" in self.computations:
            require_range("tandem.", self.tandem, 1, self.bank.channels, "min_channels")

    @property
    def computations(self) -> list[str]:
        """See ``ModelSettings``."""
        tandem = ["tandem"] if self.pitch.refine or self.tandem.train else []
        return [*super().computations, self.pitch.salience, *tandem, *self.features.names]
