"""Run a verb, in this process or in one that a launcher started."""

import gc
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from cochsep.cli.keys import defaults, literal, parse_keys, refuse_unused
from cochsep.cli.terminal import escaping_controls
from cochsep.settings.verbs import Writing
from cochsep.store.folder import Folder
from cochsep.store.requests import RUN, read_record
from cochsep.sweeps.names import differences, flatten
from cochsep.tasks import DEFAULT_TASK


@cache
def _load(verb: str) -> ModuleType:
    """Import a verb with the collector off: it would spend half a second on torch's objects."""
    gc.disable()
    module = import_module(f"cochsep.cli.{verb}")
    gc.freeze()
    return module


def resolved(config: DictConfig) -> dict[str, Any]:
    """Give a job's keys as plain values."""
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def _store_config(verb: str, values: Mapping[str, Any]) -> None:
    """Write what runs the job again, where Hydra's users look for it."""
    kept = {k: v for k, v in values.items() if k not in ("overwrite", "shard", "shards")}
    text = f"# cochsep {verb} --config-name THIS_FILE\n{OmegaConf.to_yaml(literal(kept))}"
    folder = Folder(Path(values["output"]), "hydra", overwrite=bool(values.get("overwrite")))
    with suppress(OSError), folder.writing(optional=True) as new:  # Results may be read-only.
        (new / ".hydra").mkdir()
        (new / ".hydra/config.yaml").write_text(text, encoding="utf-8")


@escaping_controls()
def run_verb(
    verb: str,
    values: Mapping[str, Any],
    recipe: Mapping[str, Any],
    swept: Collection[str] = (),
    load: Callable[[str], ModuleType] = _load,
) -> object:
    """Check a job's keys against its ``recipe``'s, run it, and give its score if it has one."""
    job = parse_keys(verb, values)
    # A finished run that recorded such a key is only found again with it.
    stored = read_record(Path(str(values.get("output")), RUN)).get("config")
    usual = flatten(defaults(verb, values.get("task", DEFAULT_TASK)))
    asked = differences(values, usual | flatten(stored)) if isinstance(stored, dict) else values
    refuse_unused(job, differences(asked, recipe), swept)
    log = logging.getLogger("cochsep")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    try:
        module = load(verb)
    finally:
        gc.enable()
    score = module.run(*job)
    if isinstance(job[0], Writing):
        _store_config(verb, values)
    return score
