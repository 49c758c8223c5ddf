"""The settings of ``task=stops``. Defaults are the 2003 paper's values where it gives one."""

import math
from dataclasses import dataclass, field
from typing import Any

from cochsep.settings.checks import as_numbers, require_choice, require_range
from cochsep.settings.shared import BankSettings, ModelSettings


@dataclass(frozen=True)
class OnsetSettings:
    """The paper's onset detector and grouping, and the readings that its text leaves open."""

    threshold: float = 45.0
    min_channels: int = 10
    coincidence_ms: float = 5.0
    align: bool = True
    position: str = "frame"
    region: str = "minimum"

    def __post_init__(self) -> None:
        require_range("onsets.", self, 1, 1024, "threshold", "min_channels")
        require_range("onsets.", self, 0.5, 25, "coincidence_ms")
        require_choice("onsets.position", self.position, ("frame", "onsets"))
        require_choice("onsets.region", self.region, ("minimum", "offset"))


@dataclass(frozen=True)
class BayesSettings:
    """The paper's classifier. It accepts a candidate whose posterior odds exceed ``odds``."""

    densities: str = "fitted"
    correlation: str = "pearson"
    odds: float = 1.0

    def __post_init__(self) -> None:
        require_choice("bayes.densities", self.densities, ("fitted", "published"))
        require_choice("bayes.correlation", self.correlation, ("pearson", "cosine"))
        require_range("bayes.", self, 1e-12, 1e12, "odds")


@dataclass(frozen=True)
class NoisyMixingSettings:
    """Speech in noise: ``count`` mixtures at each SNR, or one for each utterance if it is null."""

    count: int | None = None
    snr_db: Any = (30.0, 20.0, 10.0, 0.0)
    synthetic_noise: bool = False

    def __post_init__(self) -> None:
        if self.count is not None:
            require_range("mixing.", self, 1, 10_000_000, "count")
        levels = as_numbers("mixing.snr_db", self.snr_db, -100, 100, "a number within 100 of 0")
        object.__setattr__(self, "snr_db", levels[::-1])


@dataclass(frozen=True)
class StopsSettings(ModelSettings):
    """A model for ``task=stops``."""

    task: str = "stops"
    bank: BankSettings = field(default_factory=lambda: BankSettings(150, 80.0, 7000.0))
    method: str = "onsets"
    onsets: OnsetSettings = field(default_factory=OnsetSettings)
    bayes: BayesSettings = field(default_factory=BayesSettings)
    mixing: NoisyMixingSettings = field(default_factory=lambda: NoisyMixingSettings(count=120))
    false_stops_per_minute: float = 36.0

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("onsets", "network"))
        super().__post_init__()
        require_choice("task", self.task, ("stops",))
        require_range("", self, 0, math.inf, "false_stops_per_minute")

    @property
    def computations(self) -> list[str]:
        """See ``ModelSettings``."""
        return [*super().computations, self.method]
