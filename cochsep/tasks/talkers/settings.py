"""The settings of ``task=talkers``. Defaults are Hu and Wang's (2013) where they give one."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from cochsep.scoring.ranking import Ranking
from cochsep.settings import MixingSettings, data
from cochsep.settings.checks import require, require_choice, require_range
from cochsep.settings.keys import BY_RECIPE, no_effect, not_for, only_for
from cochsep.settings.refiner import TWO_TALKERS, RefinerSettings, SceneSettings
from cochsep.settings.shared import LearnedSettings, Schedule, schedule_keys
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

_CONVERSATIONS = replace(
    TWO_TALKERS, reverberant_share=0.25, solo_share=0.1, turns_share=0.08, level_spread_db=2.2
)
_REFINER = RefinerSettings(window_samples=1024, cell_width=16, batch_size=2, uses=2)


@dataclass(frozen=True)
class GroupingSettings(Schedule):
    """The grouping network's size and schedule. Without ``train``, an earlier one is adapted."""

    train: bool = False
    band_width: int = 32
    voice_width: int = 128
    steps: int = 3800
    adaptation_steps: int = 200
    batch_size: int = 3
    uses: int = 3
    learning_rate: float = 0.005

    def __post_init__(self) -> None:
        self._check("network.", "band_width", "voice_width")
        require_range("network.", self, 0, math.inf, "adaptation_steps")


VOICE_SIZES = ("width", "band_width", "traits")
"""The voice network's settings that fix the shapes of its weights."""


@dataclass(frozen=True)
class VoiceSettings(Schedule):
    """The size and schedule of the voice network, which gives speaker embeddings for diarization.

    A model has it only if it is ``enabled``, and learns it only if ``train`` is set. One example in
    a batch is a group of 16 speakers.

    Attributes:
        width: The width of the layers that convolve over time.
        band_width: The width of the layers before those, which also convolve over frequency. With
            0 there are none.
        traits: The size of a speaker embedding.
    """

    enabled: bool = False
    train: bool = False
    width: int = 128
    band_width: int = 0
    traits: int = 48
    steps: int = 5000
    batch_size: int = 2
    learning_rate: float = 0.005

    def __post_init__(self) -> None:
        self._check("voices.", "width", "traits")
        require_range("voices.", self, 0, 1024, "band_width")
        trainable = self.enabled or not self.train
        require(trainable, "voices.train", "true", "false unless voices.enabled=true")


@dataclass(frozen=True)
class ClusteringSettings:
    """The beam search of ``recipe=paper``.

    If less than ``least_overlap`` of a chunk's voiced frames have two pitches, the chunk is taken
    to hold one talker.
    """

    beam: int = 16
    overlap_weight: float = 0.5
    least_overlap: float = 0.03

    def __post_init__(self) -> None:
        require_range("clustering.", self, 1, 4096, "beam")
        require_range("clustering.", self, 0, 1, "overlap_weight", "least_overlap")


@dataclass(frozen=True)
class TalkersSettings(LearnedSettings):
    """The settings of a model for ``task=talkers``.

    Attributes:
        mixing: How the development mixtures are made.
        full_band: Whether the input's band above 8 kHz is divided between the tracks.
        end_to_end: Whether the pitch network and the refiner are trained together with the grouping
            network, on its schedule.
        unvoiced: The settings of the unvoiced model that this one is built on. Training sets them.
    """

    task: str = "talkers"
    method: str = "clustering"
    clustering: ClusteringSettings = field(default_factory=ClusteringSettings)
    network: GroupingSettings = field(default_factory=GroupingSettings)
    voices: VoiceSettings = field(default_factory=VoiceSettings)
    refiner: RefinerSettings = field(default_factory=lambda: _REFINER)
    scenes: SceneSettings = field(default_factory=lambda: _CONVERSATIONS)
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))
    development_share: float = 0.07
    full_band: bool = False
    end_to_end: bool = False
    unvoiced: UnvoicedSettings = field(default_factory=UnvoicedSettings)

    def __post_init__(self) -> None:
        require_choice("task", self.task, ("talkers",))
        require_choice("method", self.method, ("clustering", "grouping"))
        super().__post_init__()
        require_range("", self, 0.001, 0.9, "development_share")
        used = self.method == "grouping" or not self.network.train
        require(used, "network.train", "true", "false with recipe=paper, which learns nothing")
        whole = (self.network.train and self.refiner.train) or not self.end_to_end
        require(whole, "end_to_end", "true", "false unless network.train and refiner.train are")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        always = BY_RECIPE | not_for(["demo"], "seed")
        if self.method == "clustering":
            names = "network", "voices", "refiner", "scenes", "development_share"
            own = "custom", "loss", "optimizer"
            return always | no_effect("with recipe=paper", *names, *own, *data.MORE, "start")
        if self.custom:
            sizes = "train", "band_width", "voice_width", "adaptation_steps"
            ours = "clustering", "voices", "refiner", "end_to_end", *(f"network.{n}" for n in sizes)
            return always | no_effect("with a custom network", *ours, "unvoiced")
        anew, schedule = self.network.train, schedule_keys("voices")
        schedule += [f"voices.{name}" for name in VOICE_SIZES]
        last = schedule_keys("refiner")
        return (
            always
            | no_effect("with recipe=default", "clustering")
            | no_effect("with network.train=true", "network.adaptation_steps", when=anew)
            | no_effect("without network.train=true", "network.steps", when=not anew)
            | no_effect("without voices.train=true", *schedule, when=not self.voices.train)
            | no_effect("with end_to_end=true", *last, when=self.end_to_end)
            | self.refiner.unused
        )

    @property
    def starts_from_bundled(self) -> bool:
        """Whether a training without ``start=`` inherits the bundled model's settings."""
        return self.method == "grouping" and not (self.network.train or self.custom)

    @property
    def computations(self) -> list[str]:
        """See ``TaskSettings``."""
        if self.custom:
            return ["custom"]
        upper = ["voices"] * self.voices.enabled + ["refiner"] * self.refiner.enabled
        return [*self.unvoiced.computations, self.method, *upper]


@dataclass(frozen=True, kw_only=True)
class Data(data.Data):
    """Adds ``speakers``, a table of the speakers' sexes, and ``unvoiced``, a model to build on."""

    speakers: Path | None = None
    unvoiced: Path | None = None

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        names = ("mixing.pairs", "mixing.snr_db", "mixing.augment")
        return (
            super().unused
            | only_for(["train", "evaluate"], "speakers")
            | only_for(["train"], "unvoiced")
            | no_effect("with mixtures=", *names, when=self.mixtures is not None)
        )


Settings = TalkersSettings
RANKING = Ranking(
    {"si_snri_db": True, "stoi": True}, "the mixture", "mixture.", split="pair", groups="by_pair"
)
