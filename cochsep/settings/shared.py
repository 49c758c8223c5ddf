"""The settings that every task has."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from cochsep.settings.checks import require, require_choice, require_range
from cochsep.settings.features import FEATURES
from cochsep.settings.keys import no_effect, retired
from cochsep.settings.own_code import OWN_GROUPS, require_target

_SHARED_SALIENCES = ("correlogram", "network")
_HMM_SALIENCES = (*_SHARED_SALIENCES, "fitted")
_DYNAMICS = ("transitions", "step_mean", "step_scale", "max_step", "jump")


@dataclass(frozen=True)
class BankSettings:
    """The gammatone filterbank: how many channels, and the lowest and highest centre frequency.

    Example:
        >>> BankSettings(channels=64)
        BankSettings(channels=64, low_hz=50.0, high_hz=8000.0)
    """

    channels: int = 128
    low_hz: float = 50.0
    high_hz: float = 8000.0

    def __post_init__(self) -> None:
        require_range("bank.", self, 1, 1024, "channels")
        require_range("bank.", self, 1, 8000, "low_hz")
        require_range("bank.", self, self.low_hz, 8000, "high_hz")


@dataclass(frozen=True)
class PitchSettings:
    """The pitch tracker. Steps are in the salience's bins: lags, or the network's log grid.

    ``salience=tandem`` is the tandem algorithm alone. ``refine`` starts it from the HMM's pitch.
    ``salience=fitted`` stores its own transitions and steps in the model.

    Example:
        >>> PitchSettings(one_pitch_bonus=2.0).salience
        'correlogram'
    """

    salience: str = "correlogram"
    refine: bool = False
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
        require_choice("pitch.salience", self.salience, (*_HMM_SALIENCES, "tandem", "reference"))
        refinable = self.salience in _HMM_SALIENCES or not self.refine
        require(refinable, "pitch.refine", "true", f"false with pitch={self.salience}")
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
        for name in _DYNAMICS if self.salience == "fitted" else ():
            value, expected = getattr(self, name), "left out, or set with pitch=correlogram"
            untouched = value == getattr(PitchSettings(), name)
            require(untouched, f"pitch.{name}", value, f"{expected}: pitch=fitted fits it")

    @property
    def uses_tandem(self) -> bool:
        """Whether the tandem algorithm gives the pitch."""
        return self.refine or self.salience == "tandem"


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a network is trained. Each network's settings extend it.

    Attributes:
        steps: The number of weight updates.
        batch_size: The examples in each step.
        uses: How many steps reuse each batch. Making a batch can cost more than a step.
        learning_rate: The peak of the learning rate's schedule.
        bfloat16: Whether to multiply in that format, which recent GPUs and CPUs do faster.
        minutes: How much decoded speech is kept in memory, whatever the size of the corpus.
    """

    steps: int = 500
    batch_size: int = 8
    uses: int = 2
    learning_rate: float = 0.001
    bfloat16: bool = False
    minutes: int = 300

    def __post_init__(self) -> None:
        self._check("network.")

    def _check(self, group: str, *sizes: str) -> None:
        """Refuse a schedule, or one of a subclass's ``sizes``, that cannot be run."""
        require_range(group, self, 1, math.inf, *sizes, "batch_size", "uses", "minutes")
        require_range(group, self, 0, math.inf, "steps")
        require_range(group, self, 1e-6, 1, "learning_rate")


def schedule_keys(group: str) -> list[str]:
    """Name the keys of a network's ``Schedule``, such as ``refiner.steps``."""
    return [f"{group}.{one.name}" for one in fields(Schedule)]


@dataclass(frozen=True)
class NetworkSettings(Schedule):
    """The network's size, and its training when ``train`` is set."""

    train: bool = False
    pitch_width: int = 16
    band_width: int = 32
    frame_width: int = 96
    steps: int = 12000
    batch_size: int = 6
    uses: int = 3
    learning_rate: float = 0.007
    variants: int = 12
    minutes: int = 60
    held_out_share: float = 0.17

    def __post_init__(self) -> None:
        self._check("network.", *self.widths, "variants")
        require_range("network.", self, 0.01, 0.99, "held_out_share")

    @property
    def widths(self) -> dict[str, int]:
        """The layer widths, which stored weights must fit. Other settings only affect training."""
        return {name: size for name, size in vars(self).items() if name.endswith("_width")}


@dataclass(frozen=True)
class TaskSettings:
    """Everything that determines a trained model, apart from its data. Each task extends it."""

    task: str = "unvoiced"
    recipe: str = "paper"
    seed: int = 0

    def __post_init__(self) -> None:
        require_range("", self, 0, 2**32 - 1, "seed")

    @property
    def computations(self) -> list[str]:
        """The names of the versioned computations that the model's weights depend on."""
        return ["periphery"]


def is_bundled(start: Path) -> bool:
    """Say whether ``start=`` stands for the task's bundled model, and is no model's folder."""
    return start == Path("bundled") and not (start / "model.json").exists()


@dataclass(frozen=True)
class LearnedSettings(TaskSettings):
    """A model that has networks. Each group below is empty, or a ``_target_`` and its arguments.

    Attributes:
        custom: The user's own network, in place of ours.
        loss: The user's own loss.
        optimizer: The user's own choice of optimizer.
    """

    custom: dict[str, Any] = field(default_factory=dict)
    loss: dict[str, Any] = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in OWN_GROUPS:
            if options := getattr(self, name):
                require_target(name, options)
        rate = self.optimizer.get("lr")
        require(rate is None, "optimizer.lr", rate, "left out: network.learning_rate sets it")


@dataclass(frozen=True)
class ModelSettings(LearnedSettings):
    """A model with a front end of its own."""

    bank: BankSettings = field(default_factory=BankSettings)
    pitch: PitchSettings = field(default_factory=PitchSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)

    def __post_init__(self) -> None:
        has_tandem = self.task == "unvoiced"
        trackers = (*_HMM_SALIENCES, "tandem") if has_tandem else _SHARED_SALIENCES
        require_choice("pitch", self.pitch.salience, trackers)
        require(has_tandem or not self.pitch.refine, "pitch.refine", "true", "false for this task")
        super().__post_init__()
        channels = self.bank.channels
        fits = not self.uses_network or (channels % 4 == 0 and channels >= 16)
        require(fits, "bank.channels", channels, "a multiple of 4, from 16, for the network")
        used = self.uses_network or not self.network.train
        require(used, "network.train", "true", "false when no stage uses the network")
        alone = not (self.custom and self.network.train)
        require(alone, "network.train", "true", "false with custom. Train it first, as start=")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        network = self.network
        schedule = [*schedule_keys("network"), "network.held_out_share"]
        if self.custom:  # A custom classifier trains on the network's schedule.
            sizes = [f"network.{name}" for name in network.widths]
            return (
                no_effect("unless a stage uses the network", *sizes, when=not self.uses_network)
                | no_effect("with a custom classifier", "network.minutes", "network.held_out_share")
                | retired("network.variants")
            )
        return (
            no_effect("unless a stage uses the network", "network", when=not self.uses_network)
            | no_effect("without network.train=true", *schedule, when=not network.train)
            | retired("network.variants")
        )

    @property
    def uses_network(self) -> bool:
        """Whether any stage needs the network."""
        learned = (name for name, kind in FEATURES.items() if kind.uses_network)
        return not {"network", *learned}.isdisjoint(self.computations)
