"""Every setting of a model and of its training, as frozen dataclasses that check themselves.

``conf`` holds what each recipe changes. Nothing here imports torch.
"""

from cochsep.settings.shared import (
    BankSettings,
    ModelSettings,
    NetworkSettings,
    PitchSettings,
    TaskSettings,
)
from cochsep.settings.stops import BayesSettings, NoisyMixingSettings, OnsetSettings, StopsSettings
from cochsep.settings.talkers import TalkersSettings
from cochsep.settings.tandem import TandemSettings
from cochsep.settings.unvoiced import FeatureSettings, MixingSettings, SvmSettings, UnvoicedSettings

TASKS: dict[str, type[TaskSettings]] = {
    "unvoiced": UnvoicedSettings,
    "stops": StopsSettings,
    "talkers": TalkersSettings,
}
DEFAULT_TASK = "unvoiced"

__all__ = [
    "DEFAULT_TASK",
    "TASKS",
    "BankSettings",
    "BayesSettings",
    "FeatureSettings",
    "MixingSettings",
    "ModelSettings",
    "NetworkSettings",
    "NoisyMixingSettings",
    "OnsetSettings",
    "PitchSettings",
    "StopsSettings",
    "SvmSettings",
    "TalkersSettings",
    "TandemSettings",
    "TaskSettings",
    "UnvoicedSettings",
]
