"""Train a model of any task, unless its folder holds it already."""

from contextlib import ExitStack, suppress
from typing import Any

from cochsep.compute import resolve_device
from cochsep.errors import ConfigError, ModelError
from cochsep.features.feature_set import custom_code
from cochsep.settings import TaskSettings
from cochsep.settings.data import Data
from cochsep.settings.verbs import TrainKeys
from cochsep.store.atomic import write_json
from cochsep.store.cache import open_cache
from cochsep.store.model_folder import CARD, read_model, write_model
from cochsep.store.runs import Run, read_record
from cochsep.tasks import Task
from cochsep.tasks.interface import Workspace

_STARTED = ".started.json"

Card = dict[str, Any]


def train(keys: TrainKeys, data: Data, settings: TaskSettings) -> tuple[Card | None, bool]:
    """Give the model's card, or None if another shard will write it; and whether it was there."""
    settings = data.for_training(settings)
    record = Run("train", [keys, data, settings], custom_code(settings))
    with record.alone():
        finished = _finished(keys, record)
        return finished or _train(keys, data, settings, record), finished is not None


def _finished(keys: TrainKeys, record: Run) -> Card | None:
    """Give the card of the model that this request has made, and refuse to replace another."""
    if keys.overwrite or not (keys.output / CARD).exists():
        return None
    if earlier := record.earlier():
        with suppress(ModelError):
            card = read_model(keys.output).card
            if card["id"] == earlier.get("model_id"):
                return card
    # A run that was killed as it wrote its model may write it again.
    if read_record(keys.output / _STARTED).get("request") == record.request:
        return None
    raise ConfigError(
        f"{keys.output}: already holds a model, which is damaged or has other settings, data or "
        "features. Add overwrite=true to replace it."
    )


def _train(keys: TrainKeys, data: Data, settings: TaskSettings, record: Run) -> Card | None:
    device = resolve_device(keys.device)
    if not (keys.output / CARD).exists():
        write_json(keys.output / _STARTED, {"request": record.request})
    with open_cache(keys.cache) as cache, ExitStack() as until_written:
        workspace = Workspace(keys.output, device, cache, until_written)
        fitted = Task(settings.task).training.fit(settings, data, workspace)
        if fitted is None:
            return None
        card = write_model(keys.output, *fitted)
    record.finish(cache, device=str(device), model_id=card["id"])
    (keys.output / _STARTED).unlink(missing_ok=True)
    return card
