"""Carry paths through Hydra's override grammar exactly as they were typed."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString

from cochsep.cli.keys import CIRCUMSTANCES, PATH_KEYS
from cochsep.errors import ConfigError
from cochsep.settings.checks import require_choice
from cochsep.tasks import DEFAULT_TASK, TASKS

MULTIRUN_FLAGS = ("-m", "--multirun")
_PRESETS = ("launcher", "sweeper")
_FLAGS_WITH_VALUE = ("-c", "--cfg", "-p", "--package", "-cd", "--config-dir", "-i", "--info")
_FLAGS = (*MULTIRUN_FLAGS, *_FLAGS_WITH_VALUE, "-h", "--help", "--hydra-help", "--resolve")


def _quoted(path: str) -> str:
    """Spell a path in one way, so that ``./speech/`` and ``speech`` are the same job."""
    text = path and str(Path(path))
    literal = re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + r"\${", text)
    return QuotedString(literal, Quote.double).with_quotes()


def _exists(text: str) -> bool:
    try:
        return Path(text).exists()
    except OSError:  # Too long to be a path.
        return False


def _models_in(folder: str) -> list[str]:
    """List the models of a sweep's folder; a model's own folder has none."""
    if not (folder and _exists(folder)) or Path(folder, "model.json").exists():
        return []
    return [str(card.parent) for card in sorted(Path(folder).glob("[!.]*/model.json"))]


def _choices(value: str) -> list[str]:
    """Split at commas, but not within a path that exists, and expand a leading ``~/``."""

    def expanded(text: str) -> str:
        return str(Path(text).expanduser()) if text[:2] == "~/" and not _exists(text) else text

    pieces, choices = value.split(","), []
    while pieces:
        joined = (expanded(",".join(pieces[:count])) for count in range(1, len(pieces) + 1))
        count = max((n for n, path in enumerate(joined, 1) if _exists(path)), default=1)
        choices.append(expanded(",".join(pieces[:count])))
        del pieces[:count]
    return choices


def _path_override(key: str, value: str, multirun: bool) -> str:
    if _exists(value) and value:
        models = _models_in(value) if multirun and key == "model" else []
        return ",".join(map(_quoted, models or [value]))
    if value in ("", "null") or "${" in value or (value[0] in "'\"" and value[-1] == value[0]):
        return value or "???"
    if key in ("corpus", "test_corpus") and value[0] + value[-1] == "[]":
        if multirun and "],[" in value:
            return value
        listed = value[1:-1] if _exists(value[1:-1]) else re.sub(r" *, +", ",", value[1:-1].strip())
        return f"[{','.join(_path_override('', part, False) for part in _choices(listed))}]"
    if not multirun or key in ("output", "cache"):
        return _quoted(str(Path(value).expanduser()) if value[:2] == "~/" else value)
    choices = _choices(value)
    if key == "model":
        choices = [model for choice in choices for model in _models_in(choice) or [choice]]
    return ",".join(map(_quoted, choices))


def with_presets(arguments: Sequence[str]) -> list[str]:
    """Take Hydra's names for two plugins as the presets.

    As they come, Optuna would minimise any score, and joblib would put every job on one GPU.
    """
    own = {"hydra/launcher=joblib": "launcher=joblib", "hydra/sweeper=optuna": "sweeper=optuna"}
    return [own.get(argument, argument) for argument in arguments]


def is_multirun(arguments: Sequence[str]) -> bool:
    """Say whether ``-m`` is among the arguments."""
    return any(argument in MULTIRUN_FLAGS for argument in arguments)


def value_of(key: str, arguments: Sequence[str]) -> str | None:
    """Give the last value that was typed for a key."""
    return dict(argument.partition("=")[::2] for argument in arguments).get(key)


def presets_of(arguments: Sequence[str]) -> dict[str, str]:
    """Give the ``launcher`` and the ``sweeper``, if they were chosen."""
    return {group: name for group in _PRESETS if (name := value_of(group, arguments)) is not None}


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """Quote path values, and move ``-m`` to the front, the only place Hydra always accepts it.

    ``launcher`` and ``sweeper`` keys become Hydra's own, which are no part of a job.
    """
    multirun = is_multirun(arguments)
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
        elif equals and (group := key.lstrip("+").partition(".")[0]) in _PRESETS:
            if not multirun:
                raise ConfigError(f"{key}= goes with -m.")
            if value_of(group, arguments) is None:
                raise ConfigError(f"{key}= goes with {group}=.")
            own = f"hydra/{group}=cochsep_{value}"
            prepared.append(own if key == group else argument.replace(group, f"hydra.{group}", 1))
        elif key == "features" and value.startswith("["):
            prepared.append(f"features.names={value}")  # As a group, the last would win.
        elif argument not in MULTIRUN_FLAGS:
            prepared.append(argument)
    return prepared


def task_of(arguments: Sequence[str]) -> str:
    """Find the task, which decides what keys there are: the one named, or else the model's."""
    values = dict(argument.partition("=")[::2] for argument in arguments)
    if "task" in values:
        if "," in values["task"]:
            raise ConfigError(
                "task cannot be swept, since each has its own keys. Run one at a time."
            )
        require_choice("task", values["task"], TASKS)
        return values["task"]
    model = values.get("model", "").strip("'\"")
    choices = _choices(model) if model else []
    for folder in [found for choice in choices for found in _models_in(choice) or [choice]]:
        # A model that cannot be read is reported when it is loaded.
        with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
            card = json.loads(Path(folder, "model.json").expanduser().read_bytes())
            if card["settings"]["task"] in TASKS:
                return str(card["settings"]["task"])
    return DEFAULT_TASK


def only_shards_vary(prepared: Sequence[str]) -> bool:
    """Say whether the result of ``for_hydra`` names a ``shard``, and sweeps no setting."""
    keys = [argument for argument in prepared if "=" in argument and argument[0] != "-"]
    overrides = OverridesParser.create().parse_overrides(keys)
    swept = {override.key_or_group for override in overrides if override.is_sweep_override()}
    return value_of("shard", keys) is not None and swept <= set(CIRCUMSTANCES)


def job_keys(overrides: Sequence[str]) -> dict[str, str]:
    """Give the keys that make a job what it is, with their values as they were typed."""
    pairs = (override.lstrip("+").partition("=")[::2] for override in overrides)
    return {key: value for key, value in sorted(dict(pairs).items()) if key not in CIRCUMSTANCES}


def job_name(overrides: Sequence[str]) -> str:
    """Name a sweep's job by its settings, so that the name holds when the grid is extended."""
    parts = []
    for key, value in job_keys(overrides).items():
        if key in PATH_KEYS or not re.fullmatch(r"[\w.,\[\]+-]*", value):
            readable = re.sub(r"[^\w.-]", "", Path(value.strip("'\"[]")).name)[:24]
            value = f"{readable}-{_short_hash(value)}"
        parts.append(f"{key.replace('/', '.')}={value}")
    name = ",".join(parts) or "default"
    return name if len(name.encode()) <= 200 else f"{name[:48]}-{_short_hash(name)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
