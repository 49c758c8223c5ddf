"""The settings of ``task=unvoiced``. Defaults are the 2012 paper's values where it gives one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cochsep.scoring.ranking import Ranking
from cochsep.settings import FeatureSettings, MixingSettings, PitchSettings, SvmSettings, data
from cochsep.settings.checks import parse, require, require_choice, require_range
from cochsep.settings.keys import BY_RECIPE, key, no_effect, not_for, only_for
from cochsep.settings.refiner import TWO_TALKERS, SceneSettings
from cochsep.settings.shared import ModelSettings
from cochsep.settings.tandem import TandemSettings
from cochsep.settings.verbs import require_shard


@dataclass(frozen=True)
class TrackSettings:
    """The first stage of ``recipe=accurate``, which puts each talker on a track.

    Attributes:
        enabled: Take the pitch, and further features, from those tracks.
        talkers: The settings of the ``talkers`` model that makes them. Training fills them in.
    """

    enabled: bool = False
    talkers: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class UnvoicedSettings(ModelSettings):
    """A model for ``task=unvoiced``."""

    features: FeatureSettings = field(default_factory=FeatureSettings)
    svm: SvmSettings = field(default_factory=SvmSettings)
    mixing: MixingSettings = field(default_factory=MixingSettings)
    tandem: TandemSettings = field(default_factory=TandemSettings)
    training_pitch: str = "reference"
    development_share: float = 0.05
    mask_levels: int = 2
    scenes: SceneSettings = field(default_factory=lambda: TWO_TALKERS)
    tracks: TrackSettings = field(default_factory=TrackSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("task", self.task, ("unvoiced",))
        even = self.mask_levels in range(2, 257, 2)
        require(even, "mask_levels", self.mask_levels, "an even number from 2 to 256")
        require_choice("training_pitch", self.training_pitch, ("reference", "tracked"))
        require_range("", self, 0.001, 0.9, "development_share")
        if "tandem" in self.computations:
            require_range("tandem.", self.tandem, 1, self.bank.channels, "min_channels")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        alone, tandem = vars(PitchSettings(salience="tandem")), "tandem" in self.computations
        hmm = [f"pitch.{name}" for name, value in vars(self.pitch).items() if value != alone[name]]
        scenes, custom = ("scenes", *data.MORE), bool(self.custom)
        svms = [f"svm.{n}" for n in ("solver", "C", "gamma", "vectors", "search", "search_units")]
        learns, has_weights = custom or self.network.train, custom or self.uses_network
        return (
            super().unused
            | not_for(["demo"], "seed")
            | no_effect("without network.train=true", *scenes, when=not self.network.train)
            | no_effect("without tandem.train=true or a tandem pitch", "tandem", when=not tandem)
            | no_effect("with pitch.salience=tandem", *hmm, when=self.pitch.salience == "tandem")
            | no_effect("with recipe=accurate", "pitch", when=self.tracks.enabled)
            | {"tracks": BY_RECIPE["method"]}
            | no_effect("without a network", "start", when=not has_weights)
            | no_effect("without a custom classifier", "loss", when=not custom)
            | no_effect("without network.train=true or custom", "optimizer", when=not learns)
            | (no_effect("with a custom classifier", *svms) if custom else self.svm.unused)
        )

    @property
    def computations(self) -> list[str]:
        """See ``ModelSettings``."""
        tandem = ["tandem"] if self.pitch.refine or self.tandem.train else []
        tracks = ["grouping", "refiner", "tracks"] if self.tracks.enabled else []
        return [*super().computations, self.pitch.salience, *tandem, *self.features.names, *tracks]


@dataclass(frozen=True, kw_only=True)
class Data(data.Data):
    """The keys of ``task=unvoiced`` that are no part of a model.

    Attributes:
        pitch: Replaces the tracker of the model that is scored.
        shards: How many jobs divide the channels of one training.
        shard: Which of them this is.
    """

    pitch: Any = None
    shards: int = key(1, "circumstance")
    shard: int | None = key(role="circumstance")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shard(self.shard, self.shards)
        if self.pitch is not None:
            require(self.estimates is None, "pitch", "set", "left out with estimates=")
            whole = isinstance(self.pitch, dict) and "salience" in self.pitch
            require(
                whole, "pitch", self.pitch, "chosen first: pitch=network, fitted or correlogram"
            )
            object.__setattr__(self, "pitch", parse(PitchSettings, self.pitch))

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        names = ("mixing.pairs", "mixing.augment")
        return (
            super().unused
            | only_for(["evaluate"], "pitch")
            | only_for(["train"], "shards", "shard")
            | no_effect("with mixtures=", *names, when=self.mixtures is not None)
        )

    @property
    def reference_pitch(self) -> bool:
        """Whether Praat's pitch of the sources replaces the tracker."""
        return self.pitch is not None and self.pitch.salience == "reference"

    def for_training(self, settings: Any) -> Any:
        """Stored mixtures are used as they are. Without a tandem, its keys keep their defaults."""
        if "tandem" not in settings.computations:
            settings = replace(settings, tandem=TandemSettings())
        if self.mixtures is None:
            return settings
        snr_db = settings.mixing.snr_db
        require(snr_db == 0, "mixing.snr_db", snr_db, "left out with mixtures=")
        return replace(settings, mixing=replace(settings.mixing, augment=0.0))

    def for_scoring(self, settings: Any) -> Any:
        """Put in the tracker that was asked for."""
        kept = self.pitch is None or self.reference_pitch
        expected = "reference or left out, since recipe=accurate finds the pitch on its tracks"
        require(kept or not settings.tracks.enabled, "pitch", "a tracker", expected)
        return settings if kept else replace(settings, pitch=self.pitch)


def _percent(part: Any, rest: Any) -> Any:
    return 100 * part / (part + rest)


def _hit(sums: Mapping[str, Any]) -> Any:
    return _percent(sums["hits"], sums["misses"])


def _fa(sums: Mapping[str, Any]) -> Any:
    return _percent(sums["false_alarms"], sums["correct_rejections"])


Settings = UnvoicedSettings
RANKING = Ranking(
    {"hit_fa": True, "accuracy": True, "output_snr_db": True},
    "all-zero mask",
    "all_zero_mask.",
    depends_on_bank=True,
    pooled={
        "accuracy": lambda n: _percent(
            n["hits"] + n["correct_rejections"], n["misses"] + n["false_alarms"]
        ),
        "hit": _hit,
        "fa": _fa,
        "hit_fa": lambda n: _hit(n) - _fa(n),
    },
    averaged=("snr_gain_db",),
    errors=("fa", "gross_pitch_error"),
)
