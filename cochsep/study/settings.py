"""What the 2012 paper's study needs, beyond the settings of its proposed system."""

import math
from dataclasses import dataclass, field
from typing import Any

from cochsep.settings import MixingSettings
from cochsep.settings.checks import require, require_range
from cochsep.settings.data import Data
from cochsep.settings.features import FEATURES
from cochsep.settings.keys import key, not_for
from cochsep.settings.tandem import TandemSettings
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

FEATURE_LABELS = {name: kind.label for name, kind in FEATURES.items() if not kind.uses_network}
_PAPERS_RIVALS = (["pitch"], ["gfcc"], ["ams"], ["pitch", "ams"], ["pitch", "gfcc", "ams"])
_RIVALS = (*_PAPERS_RIVALS, ["pitch", "spectral_gfcc"])


@dataclass(frozen=True, kw_only=True)
class StudyData(Data):
    """Without ``test_corpus``, the test speakers come from ``corpus``."""

    test_corpus: Any = key(role="data")


@dataclass(frozen=True)
class StudySettings(UnvoicedSettings):
    """The inherited settings are the proposed system's.

    Attributes:
        rivals: The other feature sets, each a list of names.
        test: The test mixtures.
        exact_channels: How many channels to fit again with LIBSVM, as a check on the solver.
        track_pitch: Also score the proposed system with the pitch of ``recipe=accurate``.
    """

    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(pairs=50))
    tandem: TandemSettings = field(default_factory=lambda: TandemSettings(train=True))
    rivals: Any = field(default_factory=lambda: [list(names) for names in _RIVALS])
    test: MixingSettings = field(default_factory=lambda: MixingSettings(count=60, pairs=6))
    exact_channels: int = 0
    track_pitch: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        hmm = self.pitch.salience in ("fitted", "correlogram") and not self.pitch.refine
        require(hmm, "pitch", "changed", "the HMM's, since the study runs every pitch source")
        require(self.tandem.train, "tandem.train", "false", "true in the study")
        expected = "the paper's kinds or your own; score learned ones with train and evaluate"
        require(not self.uses_network, "features", "learned", expected)
        require_range("", self, 0, self.bank.channels, "exact_channels")
        require_range("test.", self.test, 2, math.inf, "count")
        proper = isinstance(self.rivals, list) and all(
            isinstance(names, list) and names and all(str(n) in FEATURE_LABELS for n in names)
            for names in self.rivals
        )
        expected = f"lists of {', '.join(FEATURE_LABELS)}, such as [[pitch],[gfcc,ams]]"
        require(proper, "rivals", self.rivals, expected)
        ordered = (tuple(n for n in FEATURE_LABELS if n in names) for names in self.rivals)
        object.__setattr__(self, "rivals", [list(names) for names in dict.fromkeys(ordered)])

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        noise = "noise", "rooms", "mixing.noise_snr_db", "test.noise_snr_db"
        learned = "network", "scenes", "tracks", "custom", "loss", "optimizer"
        return super().unused | not_for(["study"], "recipe", *learned, *noise)
