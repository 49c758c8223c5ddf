"""Give a training the settings of the model that it starts from, except for keys that are given."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cochsep.cli.keys import MODEL_KEYS
from cochsep.cli.verbs import resolved
from cochsep.errors import CochsepError, ConfigError
from cochsep.settings.checks import literal, parse
from cochsep.settings.own_code import TARGET, require_trust
from cochsep.settings.shared import is_bundled, schedule_keys
from cochsep.store.requests import read_record
from cochsep.sweeps.best import chosen_model
from cochsep.sweeps.names import below, differences, flatten
from cochsep.tasks import Task

_PRETRAINED = Path(__file__).parents[1] / "pretrained"
_NETWORKS = ("network", "refiner", "voices")
_OF_ONE_RUN = (
    *("seed", "mixing", "scenes", "development_share", "end_to_end", "loss", "optimizer"),
    *("network.adaptation_steps", "network.held_out_share"),
    *(key for network in _NETWORKS for key in (f"{network}.train", *schedule_keys(network))),
)
"""These say how a model was trained, and not what it is, so each training chooses its own."""


def inherit(
    config: DictConfig, task: str, recipe: Mapping[str, Any], given: Collection[str]
) -> None:
    """Change a composed config of ``train``. ``given`` are the dotted keys that the user set."""
    own = {name: one for name, one in _plain(config).items() if name not in MODEL_KEYS}
    stored = _stored_settings(config, task)
    if (stored.get("task"), stored.get("recipe")) != (task, own.get("recipe")):
        return
    values, keys = flatten({k: v for k, v in stored.items() if k in own}), flatten(own)
    fixed = {*given, *differences(own, recipe), *_OF_ONE_RUN}
    # A _target_ that the user gives inherits no arguments. A stage that is trained is enabled.
    fixed |= {key.removesuffix(f".{TARGET}") for key in fixed}
    fixed |= {f"{network}.enabled" for network in _NETWORKS if keys.get(f"{network}.train")}
    taken = {
        key: value
        for key, value in differences(values, keys).items()
        if not below([key], fixed) and (key in keys or "custom" in key.split("."))
    }
    if not taken:
        return
    unused = getattr(_settings(_changed(config.copy(), taken), task), "unused", {})
    taken = {key: value for key, value in taken.items() if not below([key], unused)}
    # Read the result, since OmegaConf has other spellings of a key, such as `group[_target_]`.
    new = differences(_plain(_changed(config.copy(), taken)), _plain(config))
    require_trust({TARGET: value} for key, value in new.items() if key.endswith(f".{TARGET}"))
    _changed(config, taken)


def _plain(config: DictConfig) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(config)
    return {name: value for name, value in values.items() if name != "hydra"}


def _changed(config: DictConfig, values: Mapping[str, Any]) -> DictConfig:
    for key, value in values.items():
        OmegaConf.update(config, key, literal(value), force_add=True)
    return config


def _settings(config: DictConfig, task: str) -> object:
    """Give the model's settings, or None if they are wrong. The job then says why."""
    schema = Task(task).settings.Settings
    names = [one.name for one in fields(schema) if one.name not in MODEL_KEYS]
    with suppress(ConfigError, OmegaConfBaseException):
        return parse(schema, literal(resolved(OmegaConf.masked_copy(config, names))))
    return None


def _starts_from_bundled(config: DictConfig, task: str) -> bool:
    """Read the property ``starts_from_bundled`` of the task's settings, if there is one."""
    name = "starts_from_bundled"
    has_it = hasattr(Task(task).settings.Settings, name)  # Parsing them takes longer.
    return has_it and bool(getattr(_settings(config, task), name, False))


def _stored_settings(config: DictConfig, task: str) -> Mapping[str, Any]:
    """Read the settings of ``start``, or of the bundled model if the training starts from that."""
    start = OmegaConf.select(config, "start", throw_on_resolution_failure=False)
    if start is None and not _starts_from_bundled(config, task):
        return {}
    folder = (
        _PRETRAINED / task if start is None or is_bundled(Path(str(start))) else Path(str(start))
    )
    with suppress(CochsepError):  # The job says what is wrong with a model.
        stored = read_record(chosen_model(folder) / "model.json").get("settings")
        return stored if isinstance(stored, dict) else {}
    return {}
