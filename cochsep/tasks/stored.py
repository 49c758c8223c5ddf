"""A stored model of whichever task its card names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from cochsep.corpora.leakage.speakers import Learned
from cochsep.errors import ConfigError, ModelError
from cochsep.inference.model import Model, Parts
from cochsep.settings import TaskSettings
from cochsep.store.digests import digest
from cochsep.store.model_folder import StoredModel, bundled, read_model
from cochsep.tasks import DEFAULT_TASK, TASKS, Task


def find_model(
    task: str | None, recipe: str | None, folder: Path | None
) -> tuple[TaskSettings, StoredModel]:
    """Read ``folder``, or else a bundled model. A task or recipe that is given must be its own."""
    name = Task(task or DEFAULT_TASK).name
    stored = read_model(bundled(name, recipe or "default") if folder is None else folder)
    if stored.task not in TASKS:
        raise ModelError(f"{folder}: is a model for task={stored.task}. Upgrade cochsep.")
    settings = stored.settings(Task(stored.task).settings.Settings)
    for key, asked, own in (("task", task, settings.task), ("recipe", recipe, settings.recipe)):
        if asked not in (None, own):
            raise ConfigError(f"{folder}: is a model for {key}={own}, not {asked}.")
    return settings, stored


def build_model(settings: TaskSettings, parts: Parts) -> Model:
    """Give the model on the CPU."""
    with torch.random.fork_rng(devices=[]):  # Initial weights must not use up a caller's seed.
        return Task(settings.task).model.load(settings, parts)


def development_of(card: Mapping[str, Any]) -> dict[str, Any] | None:
    """Give a model's development scores, with a name for the mixtures that they are of."""
    if not card["scores"]:
        return None
    data, settings = card["data"]["development"], card["settings"]
    mixtures = data.get("fingerprint") or digest(data, settings["mixing"], settings["seed"])[:16]
    if Task(settings["task"]).settings.RANKING.depends_on_bank:
        mixtures = digest(mixtures, settings["bank"])[:16]
    learned = Learned({name: part for name, part in card["data"].items() if name != "development"})
    named = learned.among({name: data.get("corpora", {}).get(name) for name in data["speakers"]})
    heard = card.get("development_heard", named or None)  # Names alone cannot show that none was.
    scores = {k: v for k, v in card["scores"].items() if not isinstance(v, list)}
    return {"fingerprint": mixtures, "speakers_heard_in_training": heard, "scores": scores}
