"""Train a model of any task, unless its folder holds it already."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from cochsep.compute import resolve_device
from cochsep.corpora.intake import Intake
from cochsep.errors import ModelError
from cochsep.features.feature_set import custom_code
from cochsep.runs import Product, Record, Run
from cochsep.settings import TaskSettings
from cochsep.settings.data import Data
from cochsep.settings.verbs import TrainKeys
from cochsep.store.cache import open_cache
from cochsep.store.model_folder import CARD, read_card, read_model, write_model
from cochsep.tasks import Task
from cochsep.tasks.interface import Workspace

_MODEL = Product(CARD, ("*.safetensors",), "a model of other settings, data or features")

Card = dict[str, Any]


def train(keys: TrainKeys, data: Data, settings: TaskSettings) -> tuple[Card | None, bool]:
    """Give the model's card, or None if another shard will write it; and whether it was there."""
    settings = data.for_training(settings)
    run = Run("train", [keys, data, settings], _MODEL, custom_code(settings))
    with run.claim(finished=lambda record: _is_whole(keys.output, record)) as finished:
        return read_card(keys.output) if finished else _train(keys, data, settings, run), finished


def _is_whole(folder: Path, record: Record) -> bool:
    with suppress(ModelError):
        return bool(read_model(folder).card["id"] == record.get("model_id"))
    return False


def _train(keys: TrainKeys, data: Data, settings: TaskSettings, run: Run) -> Card | None:
    device = resolve_device(keys.device)
    with open_cache(keys.cache) as cache, ExitStack() as until_written:
        intake = Intake(cache)
        workspace = Workspace(run.folder, device, cache, until_written, intake)
        fitted = Task(settings.task).training.fit(settings, data, workspace)
        if fitted is None:
            return None
        with run.finishing(cache) as (new, record):
            card = write_model(new, fitted.settings, fitted.parts, intake.card(fitted.record))
            record |= {"device": str(device), "model_id": card["id"]} | intake.record()
    return card
