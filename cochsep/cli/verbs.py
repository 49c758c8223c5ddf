"""Run a verb, in this process or in one that a launcher started."""

import gc
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from cochsep.cli.failures import explaining_memory
from cochsep.cli.keys import MODEL_KEYS, parse_keys
from cochsep.cli.terminal import escaping_controls
from cochsep.cli.unused import refuse_unused
from cochsep.runtime.address_space import require_room
from cochsep.settings.checks import literal
from cochsep.settings.verbs import Writing
from cochsep.store.folder import Folder
from cochsep.sweeps.best import chosen_model


@cache
def _load(verb: str) -> ModuleType:
    """Import a verb with garbage collection off, which saves half a second on torch."""
    gc.disable()
    module = import_module(f"cochsep.cli.{verb}")
    gc.freeze()
    return module


def _is_switched_off(value: object) -> bool:
    return isinstance(value, dict) and str(value.get("_target_", "")).lower() == "none"


def _in_use(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _in_use(value) if isinstance(value, dict) else value
        for name, value in values.items()
        if not _is_switched_off(value)
    }


def resolved(config: DictConfig) -> dict[str, Any]:
    """Give a job's keys as plain values. ``_target_=null`` drops the group that it is in."""
    return _in_use(cast(dict[str, Any], OmegaConf.to_container(config, resolve=True)))


def with_chosen_models(values: Mapping[str, Any]) -> dict[str, Any]:
    """Put the job's own folder in place of ``SWEEP/best``, so that a run records what it used."""
    given = {key: Path(values[key]) for key in MODEL_KEYS if isinstance(values.get(key), str)}
    chosen = {key: chosen_model(path) for key, path in given.items()}
    return {**values, **{key: str(path) for key, path in chosen.items() if path != given[key]}}


def show_log() -> None:
    """Print cochsep's messages as they are."""
    log = logging.getLogger("cochsep")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False


def _store_config(verb: str, values: Mapping[str, Any]) -> None:
    """Write what runs the job again, where Hydra's users look for it."""
    kept = {k: v for k, v in values.items() if k not in ("overwrite", "shard", "shards")}
    text = f"# cochsep {verb} --config-name THIS_FILE\n{OmegaConf.to_yaml(literal(kept))}"
    folder = Folder(Path(values["output"]), "hydra", overwrite=bool(values.get("overwrite")))
    with suppress(OSError), folder.writing(optional=True) as new:  # Results may be read-only.
        (new / ".hydra").mkdir()
        (new / ".hydra/config.yaml").write_text(text, encoding="utf-8")


@escaping_controls()
@explaining_memory()
def run_verb(
    verb: str,
    values: Mapping[str, Any],
    recipe: Mapping[str, Any],
    load: Callable[[str], ModuleType] = _load,
) -> object:
    """Check a job's keys against its ``recipe``'s, run it, and give its score if it has one."""
    show_log()
    values = with_chosen_models(values)
    job = parse_keys(verb, values)
    refuse_unused(verb, job, values, recipe)
    try:
        module = load(verb)
    finally:
        gc.enable()
    require_room()
    score = module.run(*job)
    if isinstance(job[0], Writing):
        _store_config(verb, values)
    return score
