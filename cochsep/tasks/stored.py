"""A stored model of whichever task its card names."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook

from cochsep.corpora.leakage.speakers import Learned
from cochsep.errors import ConfigError, ModelError
from cochsep.inference.model import Model, Parts
from cochsep.runtime.devices import out_of_memory
from cochsep.settings import TaskSettings
from cochsep.store.digests import digest
from cochsep.store.model_folder import StoredModel, bundled, read_model
from cochsep.tasks import DEFAULT_TASK, TASKS, Task

_SPARE_WEIGHTS = 2**24
_WEIGHTS_LEFT = ContextVar("weights_left", default=math.inf)
_LONGEST_CAUSE = 200
_REMEDY = "Its model.json does not fit its files: copy or train it again."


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
    """Give the model on the CPU, or say that its settings and its weights do not fit together."""
    stored = sum(values.numel() for part in parts.values() for values in part.values())
    has_own_code = "_target_" in repr(settings)  # The user's code may load weights from elsewhere.
    try:
        with (
            torch.random.fork_rng(devices=[]),  # Initial weights must not use up a caller's seed.
            _at_most(math.inf if has_own_code else 2 * stored + _SPARE_WEIGHTS),
        ):
            return Task(settings.task).model.load(settings, parts)
    except KeyError as error:
        raise ModelError(f"The model lacks {error}, which its settings need. {_REMEDY}") from error
    except RuntimeError as error:
        if out_of_memory(error):
            raise ModelError(
                "There is too little memory for a model of the sizes in its model.json. Free some, "
                "or use another model."
            ) from error
        cause = " ".join(" ".join(str(error).splitlines()[:2]).split())[:_LONGEST_CAUSE]
        raise ModelError(f"The model cannot be built ({cause}). {_REMEDY}") from error


@contextmanager
def _at_most(weights: float) -> Iterator[None]:
    """Limit the weights that this thread may create, or an absurd width would exhaust memory."""
    _watch_parameters()
    token = _WEIGHTS_LEFT.set(weights)
    try:
        yield
    finally:
        _WEIGHTS_LEFT.reset(token)


@cache  # The hook stays, since torch's list of hooks must not change while another thread reads it.
def _watch_parameters() -> None:
    def count(module: object, name: str, parameter: Tensor) -> None:
        if (left := _WEIGHTS_LEFT.get()) < math.inf:
            _WEIGHTS_LEFT.set(left - parameter.numel())
            if parameter.numel() > left:
                raise RuntimeError("its settings ask for far more weights than it has")

    register_module_parameter_registration_hook(count)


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
    # Names can show that a speaker was heard, but not that none was.
    heard = card.get("development_heard", named or None)
    scores = {k: v for k, v in card["scores"].items() if not isinstance(v, list)}
    return {"fingerprint": mixtures, "speakers_heard_in_training": heard, "scores": scores}
