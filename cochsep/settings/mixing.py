"""How mixtures are made."""

import math
from dataclasses import dataclass
from typing import Any

from cochsep.settings.checks import as_numbers, require_range


@dataclass(frozen=True)
class MixingSettings:
    """Two-talker mixtures. ``augment`` is the share of them that are changed at random.

    With ``pairs``, up to that many fixed pairs of speakers make them all. ``noise_snr_db`` is the
    level of both talkers together over that of ``noise=``.
    """

    count: int = 500
    pairs: int | None = None
    snr_db: float = 0.0
    augment: float = 0.0
    noise_snr_db: float = 10.0

    def __post_init__(self) -> None:
        require_range("mixing.", self, 1, 10_000_000, "count")
        if self.pairs is not None:
            require_range("mixing.", self, 1, math.inf, "pairs")
        require_range("mixing.", self, -100, 100, "snr_db", "noise_snr_db")
        require_range("mixing.", self, 0, 1, "augment")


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
