"""The settings of ``task=talkers``. Defaults are Hu and Wang's (2013) where they give one."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from cochsep.scoring.ranking import Ranking
from cochsep.settings import MixingSettings, data
from cochsep.settings.checks import require, require_choice, require_range
from cochsep.settings.keys import BY_RECIPE, key, no_effect
from cochsep.settings.shared import TaskSettings
from cochsep.tasks.unvoiced.settings import UnvoicedSettings


@dataclass(frozen=True)
class GroupingSettings:
    """The grouping network's size and training. Unless ``train`` is set, the bundled one adapts."""

    train: bool = False
    band_width: int = 32
    voice_width: int = 128
    steps: int = 3800
    adaptation_steps: int = 200
    batch_size: int = 3
    uses: int = 3
    learning_rate: float = 0.005
    bfloat16: bool = False
    minutes: int = 300

    def __post_init__(self) -> None:
        sizes = ("band_width", "voice_width", "steps", "batch_size", "uses", "minutes")
        require_range("network.", self, 1, math.inf, *sizes)
        require_range("network.", self, 0, math.inf, "adaptation_steps")
        require_range("network.", self, 1e-6, 1, "learning_rate")


@dataclass(frozen=True)
class ClusteringSettings:
    """The beam search. With two pitches in under ``least_overlap`` of its frames, one talks."""

    beam: int = 16
    overlap_weight: float = 0.5
    least_overlap: float = 0.03

    def __post_init__(self) -> None:
        require_range("clustering.", self, 1, 4096, "beam")
        require_range("clustering.", self, 0, 1, "overlap_weight", "least_overlap")


@dataclass(frozen=True)
class TalkersSettings(TaskSettings):
    """A model for ``task=talkers``. ``mixing`` is for the development mixtures.

    ``unvoiced`` is that of the model which it is built on, and training fills it in.
    """

    task: str = "talkers"
    method: str = "clustering"
    clustering: ClusteringSettings = field(default_factory=ClusteringSettings)
    network: GroupingSettings = field(default_factory=GroupingSettings)
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))
    development_share: float = 0.07
    unvoiced: UnvoicedSettings = field(default_factory=UnvoicedSettings)

    def __post_init__(self) -> None:
        require_choice("task", self.task, ("talkers",))
        require_choice("method", self.method, ("clustering", "grouping"))
        super().__post_init__()
        require_range("", self, 0.001, 0.9, "development_share")
        used = self.method == "grouping" or not self.network.train
        require(used, "network.train", "true", "false with recipe=paper, which learns nothing")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        if self.method == "clustering":
            return BY_RECIPE | no_effect("with recipe=paper", "network", "development_share")
        anew = self.network.train
        return (
            BY_RECIPE
            | no_effect("with recipe=default", "clustering")
            | no_effect("with network.train=true", "network.adaptation_steps", when=anew)
            | no_effect("without network.train=true", "network.steps", when=not anew)
        )

    @property
    def computations(self) -> list[str]:
        """See ``TaskSettings``."""
        return [*self.unvoiced.computations, self.method]


@dataclass(frozen=True, kw_only=True)
class Data(data.Data):
    """``speakers`` is a table of their sexes, and ``unvoiced`` the model to build on."""

    speakers: Path | None = key(verbs=["train", "evaluate"])
    unvoiced: Path | None = key(verbs=["train"])

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        names = ("mixing.pairs", "mixing.snr_db", "mixing.augment")
        return super().unused | no_effect("with mixtures=", *names, when=self.mixtures is not None)


Settings = TalkersSettings
NO_KEYS = {"demo": ["seed"]}
RANKING = Ranking(
    {"si_snri_db": True, "stoi": True}, "the mixture", "mixture.", split="pair", groups="by_pair"
)
