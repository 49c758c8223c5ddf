"""The settings of ``task=talkers``."""

import math
from dataclasses import dataclass

from cochsep.settings.checks import require_range


@dataclass(frozen=True)
class GroupingSettings:
    """The grouping network's size, and its training when ``train`` is set."""

    train: bool = False
    band_width: int = 32
    voice_width: int = 128
    steps: int = 3500
    batch_size: int = 4
    uses: int = 3
    learning_rate: float = 0.005
    bfloat16: bool = False
    minutes: int = 600

    def __post_init__(self) -> None:
        sizes = ("band_width", "voice_width", "steps", "batch_size", "uses", "minutes")
        require_range("grouping.", self, 1, math.inf, *sizes)
        require_range("grouping.", self, 1e-6, 1, "learning_rate")
