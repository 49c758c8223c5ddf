"""The settings of ``task=talkers``. Defaults are Hu and Wang's (2013) where they give one."""

import math
from dataclasses import dataclass, field

from cochsep.settings import MixingSettings
from cochsep.settings.checks import require, require_choice, require_range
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
class TalkersChoices(TaskSettings):
    """What a user chooses when training. ``mixing`` is for the development mixtures."""

    task: str = "talkers"
    method: str = "clustering"
    clustering: ClusteringSettings = field(default_factory=ClusteringSettings)
    network: GroupingSettings = field(default_factory=GroupingSettings)
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))
    development_share: float = 0.07

    def __post_init__(self) -> None:
        require_choice("task", self.task, ("talkers",))
        require_choice("method", self.method, ("clustering", "grouping"))
        super().__post_init__()
        require_range("", self, 0.001, 0.9, "development_share")
        used = self.method == "grouping" or not self.network.train
        require(used, "network.train", "true", "false with recipe=paper, which learns nothing")


@dataclass(frozen=True)
class TalkersSettings(TalkersChoices):
    """A model for ``task=talkers``, with the unvoiced model that it is built on."""

    unvoiced: UnvoicedSettings = field(default_factory=UnvoicedSettings)

    @property
    def computations(self) -> list[str]:
        """See ``TaskSettings``."""
        return [*self.unvoiced.computations, self.method]
