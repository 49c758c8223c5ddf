"""Carry paths through Hydra's override grammar exactly as they were typed."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from cochsep.errors import ConfigError
from cochsep.settings import DEFAULT_TASK, TASKS
from cochsep.settings.checks import require_choice

PATH_KEYS = (
    "input",
    "output",
    "corpus",
    "mixtures",
    "model",
    "estimates",
    "noise",
    "labels",
    "cache",
)
MULTIRUN_FLAGS = ("-m", "--multirun")
_FLAGS_WITH_VALUE = ("-c", "--cfg", "-p", "--package", "-cd", "--config-dir", "-i", "--info")
_FLAGS = (*MULTIRUN_FLAGS, *_FLAGS_WITH_VALUE, "-h", "--help", "--hydra-help", "--resolve")


def _quoted(text: str) -> str:
    literal = re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + r"\${", text)
    return QuotedString(literal, Quote.double).with_quotes()


def _exists(text: str) -> bool:
    try:
        return Path(text).exists()
    except OSError:  # Too long to be a path.
        return False


def _path_override(key: str, value: str, multirun: bool) -> str:
    if _exists(value) and value:
        return _quoted(value)
    if value in ("", "null") or "${" in value or (value[0] in "'\"" and value[-1] == value[0]):
        return value or "???"
    if key == "corpus" and value[0] + value[-1] == "[]":
        if multirun and "],[" in value:
            return value
        folders = (_path_override("", part.strip(), False) for part in value[1:-1].split(","))
        return f"[{','.join(folders)}]"
    choices = value.split(",") if multirun and key != "output" else [value]
    return ",".join(
        _quoted(str(Path(choice).expanduser()) if choice[:2] == "~/" else choice)
        for choice in choices
    )


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """Quote path values, and move ``-m`` to the front, the only place Hydra always accepts it."""
    multirun = any(argument in MULTIRUN_FLAGS for argument in arguments)
    prepared = ["--multirun"] if multirun else []
    for before, argument in pairwise(["", *arguments]):
        is_key = "=" in argument and not argument.startswith("-")
        if not (
            is_key or argument.startswith("~") or argument in _FLAGS or before in _FLAGS_WITH_VALUE
        ):
            raise ConfigError(f"'{argument}' is not of the form key=value, as in input=a.wav.")
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if equals and key in PATH_KEYS:
            prepared.append(f"{key}={_path_override(key, value, multirun)}")
        elif key == "features" and value.startswith("["):
            prepared.append(f"features.names={value}")  # As a group, the last would win.
        elif argument not in MULTIRUN_FLAGS:
            prepared.append(argument)
    return prepared


def task_of(arguments: Sequence[str]) -> str:
    """Find the task, which decides what keys there are: the one named, or else the model's."""
    values = dict(argument.partition("=")[::2] for argument in arguments)
    if "task" in values:
        require_choice("task", values["task"], TASKS)
        return values["task"]
    model = values.get("model", "").strip("'\"")
    for folder in (model, model.partition(",")[0]) if model else ():
        # A model that cannot be read is reported when it is loaded.
        with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
            card = json.loads(Path(folder, "model.json").expanduser().read_bytes())
            if card["settings"]["task"] in TASKS:
                return str(card["settings"]["task"])
    return DEFAULT_TASK


def job_name(overrides: Sequence[str]) -> str:
    """Name a sweep's job by its settings, so that the name holds when the grid is extended."""
    parts = []
    for override in sorted(overrides):
        key, _, value = override.lstrip("+").partition("=")
        if key in ("output", "device", "overwrite", "cache", "shard", "shards"):
            continue
        if key in PATH_KEYS or not re.fullmatch(r"[\w.,\[\]+-]*", value):
            readable = re.sub(r"[^\w.-]", "", Path(value.strip("'\"[]")).name)[:24]
            value = f"{readable}-{_short_hash(value)}"
        parts.append(f"{key}={value}")
    name = ",".join(parts) or "default"
    return name if len(name.encode()) <= 200 else f"{name[:48]}-{_short_hash(name)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
