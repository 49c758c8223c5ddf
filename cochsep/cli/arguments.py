"""Carry paths through Hydra's override grammar exactly as they were typed."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from cochsep.cli.keys import LIST_KEYS, PATH_KEYS
from cochsep.errors import ConfigError
from cochsep.settings.checks import literal
from cochsep.sweeps.best import BEST

FOLDERS = ("output", "cache", "hydra.run.dir", "hydra.sweep.dir")
"""The paths that are never swept."""


def _quoted(path: str) -> str:
    return QuotedString(literal(path and str(Path(path))), Quote.double).with_quotes()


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
    """Split at commas, except within a path that exists, and expand a leading ``~/``."""

    def expanded(text: str) -> str:
        return str(Path(text).expanduser()) if text[:2] == "~/" and not _exists(text) else text

    pieces, choices = value.split(","), []
    while pieces:
        joined = (expanded(",".join(pieces[:count])) for count in range(1, len(pieces) + 1))
        places = (path.removesuffix(f"/{BEST}") for path in joined)
        count = max((n for n, path in enumerate(places, 1) if _exists(path)), default=1)
        choices.append(expanded(",".join(pieces[:count])))
        del pieces[:count]
    return choices


def _path_override(key: str, value: str, multirun: bool) -> str:
    if _exists(value) and value:
        models = _models_in(value) if multirun and key == "model" else []
        return ",".join(map(_quoted, models or [value]))
    if value in ("", "null") or "${" in value or (value[0] in "'\"" and value[-1] == value[0]):
        return value or "???"
    if key in LIST_KEYS and value[0] + value[-1] == "[]":
        if multirun and "],[" in value:
            return value
        listed = value[1:-1] if _exists(value[1:-1]) else re.sub(r" *, +", ",", value[1:-1].strip())
        return f"[{','.join(_path_override('', part, False) for part in _choices(listed))}]"
    if not multirun or key in FOLDERS:
        return _quoted(str(Path(value).expanduser()) if value[:2] == "~/" else value)
    choices = _choices(value)
    if key == "model":
        choices = [model for choice in choices for model in _models_in(choice) or [choice]]
    return ",".join(map(_quoted, choices))


def with_quoted_paths(overrides: Sequence[str], multirun: bool) -> list[str]:
    """Quote the values of the keys that are paths. In a sweep, commas also divide them."""
    quoted = []
    for override in overrides:
        key, equals, value = override.partition("=")
        if not (equals or key.startswith("~")):
            raise ConfigError(f"'{override}' is not of the form key=value, as in input=a.wav.")
        is_path = equals and key in (*PATH_KEYS, *FOLDERS)
        quoted.append(f"{key}={_path_override(key, value, multirun)}" if is_path else override)
    return quoted


def task_of_model(value: str) -> str | None:
    """Give the task of the first model that ``model=`` names."""
    choices = _choices(value.strip("'\"")) if value else []
    choices = [
        str(Path(one).parent) if Path(one).name == BEST and not _exists(one) else one
        for one in choices
    ]
    for folder in [found for choice in choices for found in _models_in(choice) or [choice]]:
        # A model that cannot be read is reported when it is loaded.
        with suppress(OSError, ValueError, LookupError, TypeError, RuntimeError):
            card = json.loads(Path(folder, "model.json").expanduser().read_bytes())
            return str(card["settings"]["task"])
    return None
