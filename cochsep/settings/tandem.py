"""The settings of the tandem algorithm."""

import math
from dataclasses import dataclass

from cochsep.settings.checks import require_range


@dataclass(frozen=True)
class TandemSettings:
    """Its initial estimate, its iteration and its training. Defaults suit 128 channels.

    ``train`` gives a model the networks even though its own tracker does not need them.
    With ``compete``, contours contest the units before a period is estimated and as they grow.
    With ``segments``, T-segments fill out the final masks. Training and the study turn both on;
    they are off in a stored model that does not name them.
    """

    coherence: float = 0.985
    min_channels: int = 6
    passes: int = 50
    train: bool = False
    mixtures: int = 100
    steps: int = 1500
    compete: bool = False
    segments: bool = False

    def __post_init__(self) -> None:
        require_range("tandem.", self, -1, 1, "coherence")
        require_range("tandem.", self, 0, 1000, "passes")
        require_range("tandem.", self, 1, math.inf, "min_channels", "mixtures", "steps")
