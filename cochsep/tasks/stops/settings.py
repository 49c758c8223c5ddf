"""The settings of ``task=stops``. The recipes in ``conf/stops`` override some defaults."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from cochsep.scoring.ranking import Ranking
from cochsep.settings import NoisyMixingSettings, data
from cochsep.settings.checks import require, require_choice, require_range
from cochsep.settings.keys import BY_RECIPE, key, no_effect, not_for, retired
from cochsep.settings.refiner import SEVERAL_TALKERS, RefinerSettings, SceneSettings
from cochsep.settings.shared import BankSettings, ModelSettings


@dataclass(frozen=True)
class OnsetSettings:
    """The paper's onset detector and grouping, and the readings that its text leaves open.

    Attributes:
        threshold: The rise in firing rate, in spikes a second, that makes an onset in a channel.
        min_channels: How many channels of a frame need an onset, to make a candidate.
        coincidence_ms: How near a stop a channel's onset must be, to join its burst.
        align: Advance each channel by its filter's delay before anything else.
        align_voiced: Do so for the voiced speech, even where ``align`` is false.
        input_rms: The scale of 80 dB at the onset detector's hair cells. The paper gives none.
        candidates: ``every_frame`` classifies each frame that has enough onsets, as the paper
            says. ``centred`` keeps one frame for each burst, and allows for a fitted lag.
        position: With ``frame``, a candidate is at its frame's largest sample. With ``onsets``,
            it is at the largest within 3 ms of where the frame's onsets are densest.
        region: Which part of a channel's firing belongs to a burst; see ``burst_mask``.
    """

    threshold: float = 45.0
    min_channels: int = 10
    coincidence_ms: float = 5.0
    align: bool = True
    align_voiced: bool = False
    input_rms: float = 1e4
    candidates: str = "centred"
    position: str = "frame"
    region: str = "minimum"

    def __post_init__(self) -> None:
        require_range("onsets.", self, 1, 1024, "threshold", "min_channels")
        require_range("onsets.", self, 0.5, 25, "coincidence_ms")
        require_range("onsets.", self, 1, 1e6, "input_rms")
        require_choice("onsets.candidates", self.candidates, ("every_frame", "centred"))
        require_choice("onsets.position", self.position, ("frame", "onsets"))
        require_choice("onsets.region", self.region, ("minimum", "long", "offset"))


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
class StopsSettings(ModelSettings):
    """A model for ``task=stops``. Its ``speech`` is made as that of ``task=speech`` is.

    Attributes:
        removes_rumble: Whether the learned system takes rumble out before anything else.
        least_gain: The refiner's gain floor.
    """

    task: str = "stops"
    bank: BankSettings = field(default_factory=lambda: BankSettings(150, 80.0, 7000.0))
    method: str = "onsets"
    onsets: OnsetSettings = field(default_factory=OnsetSettings)
    bayes: BayesSettings = field(default_factory=BayesSettings)
    mixing: NoisyMixingSettings = field(default_factory=lambda: NoisyMixingSettings(count=120))
    false_stops_per_minute: float = 36.0
    release_probability: float = 0.25
    refiner: RefinerSettings = field(default_factory=RefinerSettings)
    scenes: SceneSettings = field(default_factory=SceneSettings)
    removes_rumble: bool = False
    least_gain: float = 0.03

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("onsets", "network"))
        super().__post_init__()
        require_choice("task", self.task, ("stops",))
        require_range("", self, 0, math.inf, "false_stops_per_minute")
        require_range("", self, 0, 1, "release_probability", "least_gain")
        usable = self.method == "network" or not self.refiner.enabled
        require(usable, "refiner.enabled", "true", "false with method=onsets")

    @property
    def keeps_detector(self) -> bool:
        """Whether only the refiner is trained, so that the starting model's detector is kept."""
        return self.refiner.train and not self.network.train

    @property
    def starts_from_bundled(self) -> bool:
        """Whether a training without ``start=`` inherits the bundled model's settings."""
        return self.method == "network" and not self.network.train

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        talkers = [f"scenes.{name}" for name in SEVERAL_TALKERS]
        always = BY_RECIPE | not_for(["train"], "pitch.refine", "custom", *talkers)
        always |= retired("network.variants")
        if self.method == "onsets":
            names = ("seed", "pitch", "network", "refiner", "scenes", "mixing", "loss", "optimizer")
            limits = (
                "false_stops_per_minute",
                "release_probability",
                "removes_rumble",
                "least_gain",
            )
            return always | no_effect("with recipe=paper", *names, *limits, *data.MORE, "start")
        learns = self.network.train or self.refiner.train
        return (
            always
            | super().unused
            | no_effect("with recipe=default", "onsets", "bayes", "pitch.salience")
            | self.refiner.unused
            | no_effect("without a refiner", "least_gain", when=not self.refiner.enabled)
            | no_effect("without refiner.train=true", "scenes", *data.MORE, when=not learns)
            | no_effect("without refiner.train=true", "optimizer", when=not learns)
            | no_effect("without refiner.train=true", "loss", when=not self.refiner.train)
            | no_effect("without refiner.train=true", "more_speech", when=not self.refiner.train)
            | no_effect(
                "when only the refiner is trained",
                "false_stops_per_minute",
                when=self.keeps_detector,
            )
        )

    @property
    def computations(self) -> list[str]:
        """See ``ModelSettings``."""
        return [*super().computations, self.method, *(["refiner"] * self.refiner.enabled)]


@dataclass(frozen=True, kw_only=True)
class Data(data.Data):
    """Speech with phone labels, which are beside it or in the tree ``labels``.

    Attributes:
        tier: The TextGrids' tier of phones, if it cannot be found automatically.
    """

    labels: Path | None = key(role="data")
    tier: str | None = None
    mixing: NoisyMixingSettings = key(factory=NoisyMixingSettings)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._only_with_corpus("labels")


Settings = StopsSettings
_LAST_STAGE = ("refiner", "least_gain", "scenes", *data.MORE, "loss", "optimizer")
RANKING = Ranking(
    {"e_m": False, "false_stops_per_minute": False, "p_el": False, "p_nr": False},
    "50 ms metronome",
    "metronome_",
    pooled={
        "e_m": lambda n: 100 * n["missed"] / n["stops"],
        "e_f": lambda n: 100 * n["interference_stops"] / n["interference_candidates"],
        "false_stops_per_minute": lambda n: n["false_stops"] / n["minutes"],
        "p_el": lambda n: 100 * n["lost_energy"] / n["ideal_energy"],
        "p_el_per_stop": lambda n: 100 * n["lost_shares"] / n["audible_stops"],
        "p_nr": lambda n: 100 * n["residue_energy"] / n["estimate_energy"],
        "p_outside": lambda n: 100 * n["outside_energy"] / n["estimate_energy"],
    },
    averaged=("si_snr_db", "stoi"),
    split="snr_db",
    groups="by_snr",
    errors=("e_f", "p_el_per_stop", "p_outside"),
    score_of_keys=dict.fromkeys(_LAST_STAGE, "si_snr_db") | {"release_probability": "p_el"},
)
