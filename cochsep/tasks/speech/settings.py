"""The settings of ``task=speech``."""

from dataclasses import dataclass, field

from cochsep.scoring.ranking import Ranking
from cochsep.settings import NoisyMixingSettings, data
from cochsep.settings.checks import require_choice, require_range
from cochsep.settings.keys import key, no_effect, not_for
from cochsep.settings.refiner import SEVERAL_TALKERS, RefinerSettings, SceneSettings
from cochsep.settings.shared import (
    BankSettings,
    LearnedSettings,
    NetworkSettings,
    PitchSettings,
    Schedule,
)

_EVERY_VOICE = SceneSettings(
    reverberant_share=0.24,
    narrow_share=0.07,
    coded_share=0.07,
    clean_share=0.06,
    silent_share=0.03,
    sung_share=0.2,
    whispered_share=0.04,
    rumble_share=0.25,
    highest_snr_db=45.0,
)


@dataclass(frozen=True)
class Architecture:
    """The sizes of a denoiser's stages. Training takes them from the model that it starts from."""

    bank: BankSettings = field(default_factory=BankSettings)
    pitch: PitchSettings = field(default_factory=PitchSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    refiner: RefinerSettings = field(default_factory=RefinerSettings)


@dataclass(frozen=True)
class SpeechSettings(LearnedSettings):
    """A model for ``task=speech``.

    Attributes:
        network: The training schedule of the refiner, or of a ``custom`` network. The auditory
            network is never changed.
        mixing: How the development mixtures are made.
        development_share: The share of the speakers and noises that is held out.
        least_gain: The gain floor, which limits the harm of a mistake.
    """

    task: str = "speech"
    recipe: str = "default"
    network: Schedule = field(default_factory=lambda: Schedule(batch_size=4))
    scenes: SceneSettings = field(default_factory=lambda: _EVERY_VOICE)
    mixing: NoisyMixingSettings = field(default_factory=lambda: NoisyMixingSettings(count=20))
    development_share: float = 0.1
    least_gain: float = 0.01
    architecture: Architecture = field(default_factory=Architecture)

    def __post_init__(self) -> None:
        require_choice("task", self.task, ("speech",))
        require_choice("recipe", self.recipe, ("default",))
        super().__post_init__()
        require_range("", self, 0.001, 0.9, "development_share")
        require_range("", self, 0, 1, "least_gain")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        talkers = [f"scenes.{name}" for name in SEVERAL_TALKERS]
        ours = no_effect("with a custom network", "least_gain", when=bool(self.custom))
        return not_for(["train"], "architecture", *talkers) | ours

    @property
    def starts_from_bundled(self) -> bool:
        """Whether a training without ``start=`` inherits the bundled model's settings."""
        return not self.custom

    @property
    def computations(self) -> list[str]:
        """See ``TaskSettings``."""
        return ["custom"] if self.custom else [*super().computations, "network", "refiner"]


@dataclass(frozen=True, kw_only=True)
class Data(data.Data):
    """Speech and noise to mix, or pairs of clean and noisy recordings as ``mixtures``."""

    mixing: NoisyMixingSettings = key(factory=NoisyMixingSettings)  # type: ignore[assignment]


Settings = SpeechSettings
RANKING = Ranking(
    {"si_snr_db": True, "stoi": True}, "the mixture", "mixture_", split="snr_db", groups="by_snr"
)
