"""Train a model of any task, unless its folder holds it already."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.leakage.overlap import development_heard
from cochsep.errors import ModelError
from cochsep.runs import Product, Record, Run
from cochsep.runtime import distributed
from cochsep.runtime.devices import working_on
from cochsep.settings import TaskSettings
from cochsep.settings.data import Data
from cochsep.settings.shared import is_bundled
from cochsep.settings.verbs import TrainKeys
from cochsep.store.cache import open_cache
from cochsep.store.model_folder import CARD, bundled, read_card, read_model, write_model
from cochsep.store.own_code import custom_code, source_digests
from cochsep.tasks import Task
from cochsep.tasks.interface import Workspace
from cochsep.tasks.summary import with_development

_MODEL = Product(CARD, ("*.safetensors",), "a model of other settings, data or features")

Card = dict[str, Any]


def train(keys: TrainKeys, data: Data, settings: TaskSettings) -> tuple[Card | None, bool]:
    """Give the model's card, and whether the model was trained already.

    The card is None in a process that leaves the writing to another.
    """
    settings = data.for_training(settings)
    if data.start is not None and is_bundled(data.start):
        data = replace(data, start=bundled(settings.task))
    run = Run("train", [keys, data, settings], _MODEL, custom_code(settings, training=True))
    with distributed.joined(keys.device) as device, ExitStack() as claimed:
        claim = run.claim(finished=lambda record: _is_whole(keys.output, record))
        if distributed.from_leader(distributed.leads() and claimed.enter_context(claim)):
            return read_card(keys.output) if distributed.leads() else None, True
        with working_on(device):
            return _train(keys, data, settings, run, device), False


def _is_whole(folder: Path, record: Record) -> bool:
    with suppress(ModelError):
        return bool(read_model(folder).card["id"] == record.get("model_id"))
    return False


def _train(
    keys: TrainKeys, data: Data, settings: TaskSettings, run: Run, device: torch.device
) -> Card | None:
    # Taken now, since the code may be edited during a long training.
    own_code = source_digests(settings)
    with open_cache(keys.cache) as cache, ExitStack() as until_written:
        corpus_check = CorpusCheck(cache)
        workspace = Workspace(run.folder, device, cache, until_written, corpus_check)
        fitted = Task(settings.task).training.fit(settings, data, workspace)
        if fitted is None or not distributed.leads():
            return None
        with run.finishing(cache) as (new, record):
            made = corpus_check.card(with_development(fitted, new))
            if fitted.development:
                made["development_heard"] = development_heard(made["data"], fitted.development)
            card = write_model(new, fitted.settings, fitted.parts, made)
            record |= {
                "device": str(device),
                "processes": distributed.size(),
                "model_id": card["id"],
                "own_code": own_code,
            } | corpus_check.record()
    return card
