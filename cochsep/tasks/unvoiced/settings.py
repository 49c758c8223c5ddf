"""The settings of ``task=unvoiced``. Defaults are the 2012 paper's values where it gives one."""

from dataclasses import dataclass, field

from cochsep.settings import FeatureSettings, MixingSettings, SvmSettings
from cochsep.settings.checks import require, require_choice, require_range
from cochsep.settings.shared import ModelSettings
from cochsep.settings.tandem import TandemSettings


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
    def computations(self) -> list[str]:
        """See ``ModelSettings``."""
        tandem = ["tandem"] if self.pitch.refine or self.tandem.train else []
        return [*super().computations, self.pitch.salience, *tandem, *self.features.names]
