"""Every setting of a model and of its training, as frozen dataclasses that check themselves.

Defaults are the 2012 paper's values where it gives one. ``conf/recipe`` holds what each recipe
changes. This module does not import torch.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from cochsep.errors import ConfigError

TASKS = ("unvoiced",)
FEATURES = ("pitch", "gfcc", "learned")

Schema = TypeVar("Schema")


def _writable(node: DictConfig) -> DictConfig:
    """Lift the read-only flag that OmegaConf gives to each frozen dataclass."""
    OmegaConf.set_readonly(node, False)
    for _, child in node.items_ex(resolve=False):
        if isinstance(child, DictConfig):
            _writable(child)
    return node


def parse(schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Build settings from nested values, rejecting unknown keys and wrong types."""
    try:
        parsed = OmegaConf.to_object(
            OmegaConf.merge(_writable(OmegaConf.structured(schema)), values)
        )
    except MissingMandatoryValue as error:
        raise ConfigError(f"{error.full_key}= is required.") from error
    except ConfigKeyError as error:
        raise ConfigError(f"{error.full_key} is not a setting.") from error
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}.") from error
    assert isinstance(parsed, schema)
    return parsed


def require(condition: bool, key: str, value: object, expected: str) -> None:
    """Refuse a setting, saying what it should have been."""
    if not condition:
        raise ConfigError(f"{key} must be {expected}, not {value}.")


def require_choice(key: str, value: str, choices: tuple[str, ...]) -> None:
    """Refuse a setting that is not one of ``choices``."""
    require(value in choices, key, value, f"one of {', '.join(choices)}")


def require_range(group: str, owner: object, low: float, high: float, *names: str) -> None:
    """Refuse any of the named fields of ``owner`` that lies outside ``[low, high]``."""
    expected = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    for name in names:
        value = getattr(owner, name)
        require(low <= value <= high and math.isfinite(value), group + name, value, expected)


def _grid(key: str, value: Any) -> list[float]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    numbers = all(type(v) in (int, float) and 0 < v < math.inf for v in values)
    require(bool(values) and numbers, key, value, "a positive number or a list of them")
    return sorted({float(v) for v in values})


@dataclass(frozen=True)
class BankSettings:
    """The gammatone filterbank."""

    channels: int = 128
    low_hz: float = 50.0
    high_hz: float = 8000.0

    def __post_init__(self) -> None:
        require_range("bank.", self, 1, 1024, "channels")
        require_range("bank.", self, 1, 8000, "low_hz")
        require_range("bank.", self, self.low_hz, 8000, "high_hz")


@dataclass(frozen=True)
class FeatureSettings:
    """The features that each unit's SVM sees, joined in this order."""

    names: list[str] = field(default_factory=lambda: ["pitch", "gfcc"])

    def __post_init__(self) -> None:
        require(bool(self.names), "features.names", self.names, "a list of one or more features")
        for name in self.names:
            require_choice("features.names", name, FEATURES)


@dataclass(frozen=True)
class PitchSettings:
    """The tracker. Steps are in the salience's own bins: lags, or the network's log grid."""

    salience: str = "correlogram"
    sharpness: float = 50.0
    one_pitch_bonus: float = 0.0
    transitions: list[list[float]] = field(
        default_factory=lambda: [[0.90, 0.10, 0.0], [0.01, 0.97, 0.02], [0.0, 0.03, 0.97]]
    )
    step_mean: float = 0.4
    step_scale: float = 2.4
    max_step: int = 20
    jump: float = 0.0
    candidates: int = 64

    def __post_init__(self) -> None:
        require_choice("pitch.salience", self.salience, ("correlogram", "network", "reference"))
        require_range("pitch.", self, 0.01, 1000, "sharpness", "step_scale")
        require_range("pitch.", self, -100, 100, "one_pitch_bonus", "step_mean")
        require_range("pitch.", self, 1, 200, "max_step", "candidates")
        require_range("pitch.", self, 0, 1, "jump")
        rows = self.transitions
        proper = [len(row) for row in rows] == [3, 3, 3] and all(
            min(row) >= 0 and abs(sum(row) - 1) < 1e-6 for row in rows
        )
        expected = "three rows of three probabilities that sum to 1, the very first above 0"
        require(proper and rows[0][0] > 0, "pitch.transitions", rows, expected)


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
            object.__setattr__(self, name, _grid(f"svm.{name}", getattr(self, name)))

    @property
    def searches(self) -> bool:
        """Whether there is more than one pair of C and gamma to choose from."""
        return len(self.C) * len(self.gamma) > 1


@dataclass(frozen=True)
class NetworkSettings:
    """The network's size, and its training when ``train`` is set."""

    train: bool = False
    pitch_width: int = 24
    band_width: int = 32
    frame_width: int = 128
    steps: int = 6000
    batch_size: int = 6
    learning_rate: float = 0.008
    variants: int = 8
    minutes: int = 60
    held_out_share: float = 0.17

    def __post_init__(self) -> None:
        sizes = ("pitch_width", "band_width", "frame_width", "steps", "batch_size", "variants")
        require_range("network.", self, 1, math.inf, *sizes, "minutes")
        require_range("network.", self, 1e-6, 1, "learning_rate")
        require_range("network.", self, 0.01, 0.99, "held_out_share")


@dataclass(frozen=True)
class MixingSettings:
    """Two-talker mixtures. ``augment`` is the share of them that are changed at random."""

    count: int = 500
    snr_db: float = 0.0
    augment: float = 0.0

    def __post_init__(self) -> None:
        require_range("mixing.", self, 1, 10_000_000, "count")
        require_range("mixing.", self, -100, 100, "snr_db")
        require_range("mixing.", self, 0, 1, "augment")


@dataclass(frozen=True)
class ModelSettings:
    """Everything that determines a trained model, apart from its data."""

    task: str = "unvoiced"
    recipe: str = "paper"
    seed: int = 0
    bank: BankSettings = field(default_factory=BankSettings)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    pitch: PitchSettings = field(default_factory=PitchSettings)
    svm: SvmSettings = field(default_factory=SvmSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    mixing: MixingSettings = field(default_factory=MixingSettings)
    training_pitch: str = "reference"
    development_share: float = 0.05

    def __post_init__(self) -> None:
        require_choice("task", self.task, TASKS)
        require_choice("pitch", self.pitch.salience, ("correlogram", "network"))
        require_choice("training_pitch", self.training_pitch, ("reference", "tracked"))
        require_range("", self, 0, 2**32 - 1, "seed")
        require_range("", self, 0.001, 0.9, "development_share")
        channels = self.bank.channels
        fits = not self.uses_network or (channels % 4 == 0 and channels >= 16)
        require(fits, "bank.channels", channels, "a multiple of 4, from 16, for the network")

    @property
    def uses_network(self) -> bool:
        """Whether the features or the tracker need the network."""
        return "learned" in self.features.names or self.pitch.salience == "network"
