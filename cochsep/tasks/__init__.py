"""Whole systems: their models, training and evaluation."""

from cochsep.settings import TaskSettings
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.talkers.settings import TalkersSettings
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

TASKS: dict[str, type[TaskSettings]] = {
    "unvoiced": UnvoicedSettings,
    "stops": StopsSettings,
    "talkers": TalkersSettings,
}
DEFAULT_TASK = "unvoiced"
