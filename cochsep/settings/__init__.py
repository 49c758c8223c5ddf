"""The settings of the stages that tasks share, as frozen dataclasses that check themselves.

``conf`` holds what each recipe changes. Nothing here imports torch.
"""

from cochsep.settings.features import FeatureSettings
from cochsep.settings.mixing import MixingSettings, NoisyMixingSettings
from cochsep.settings.shared import (
    BankSettings,
    ModelSettings,
    NetworkSettings,
    PitchSettings,
    TaskSettings,
)
from cochsep.settings.svm import SvmSettings
from cochsep.settings.tandem import TandemSettings

__all__ = [
    "BankSettings",
    "FeatureSettings",
    "MixingSettings",
    "ModelSettings",
    "NetworkSettings",
    "NoisyMixingSettings",
    "PitchSettings",
    "SvmSettings",
    "TandemSettings",
    "TaskSettings",
]
