"""Refuse the keys that a job was given and would not use. ``settings/keys.py`` declares them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cochsep.cli.keys import defaults, keys_only
from cochsep.errors import ConfigError
from cochsep.store.requests import RUN, read_record
from cochsep.sweeps.names import below, differences, flatten
from cochsep.tasks import DEFAULT_TASK


def unused_among(job: Sequence[Any], keys: Iterable[str]) -> dict[str, str]:
    """Pick the keys that a job's dataclasses do not use, each with the reason."""
    reasons = {name: why for part in job for name, why in getattr(part, "unused", {}).items()}
    return {key: reasons[name] for key, name in below(keys, reasons).items()}


def refuse_unused(
    verb: str, job: Sequence[Any], values: Mapping[str, Any], recipe: Mapping[str, Any]
) -> None:
    """Refuse an unused key that differs from the recipe's, unless a finished run recorded it.

    The key must be accepted then, because that run is only recognised with it.
    """
    task = values.get("task", DEFAULT_TASK)
    asked = keys_only(verb, task, values)
    stored = read_record(Path(str(values.get("output")), RUN)).get("config")
    if isinstance(stored, dict):
        asked = differences(asked, flatten(defaults(verb, task)) | flatten(stored))
    for key, reason in unused_among(job, differences(asked, recipe)).items():
        raise ConfigError(f"{key} {reason}.")
