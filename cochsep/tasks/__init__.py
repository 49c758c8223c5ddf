"""The tasks. Each is a package of four modules, which ``interface`` describes."""

import re
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from cochsep.errors import ConfigError
from cochsep.settings.checks import require_choice

if TYPE_CHECKING:
    from cochsep.tasks.interface import ModelModule, ScoringModule, SettingsModule, TrainingModule

TASKS = ("unvoiced", "speech", "stops", "talkers")
DEFAULT_TASK = TASKS[0]

_FOR_NOISE = re.compile("nois|enhanc|clean|suppress|^se$", re.IGNORECASE)


def require_task(name: object) -> None:
    """Refuse an unknown task. One that sounds like denoising is pointed to ours."""
    if name not in TASKS and _FOR_NOISE.search(str(name)):
        raise ConfigError(f"There is no task={name}. To remove noise from speech, use task=speech.")
    require_choice("task", str(name), TASKS)


@dataclass(frozen=True)
class Task:
    """A task's modules, each imported when it is first used.

    So ``--help`` needs no torch, and separating needs no training code.
    """

    name: str

    def __post_init__(self) -> None:
        require_task(self.name)

    def _module(self, part: str) -> Any:
        return import_module(f"{__name__}.{self.name}.{part}")

    @property
    def settings(self) -> "SettingsModule":
        """Its keys."""
        return cast("SettingsModule", self._module("settings"))

    @property
    def model(self) -> "ModelModule":
        """How a stored model is rebuilt."""
        return cast("ModelModule", self._module("model"))

    @property
    def training(self) -> "TrainingModule":
        """How a model is fitted."""
        return cast("TrainingModule", self._module("training"))

    @property
    def scoring(self) -> "ScoringModule":
        """Its test mixtures, and how results are scored and shown."""
        return cast("ScoringModule", self._module("scoring"))
