"""A job's keys as a record stores them, and whether a stored record asked for the same.

A record holds the keys of the version that wrote it. A key that it lacks counts as its field's
default, as it does in a stored model. Nothing here imports torch.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

from cochsep.settings.keys import Role, default_of, keys_of, not_taken, role_of

RUN = "run.json"


def read_record(path: Path) -> dict[str, Any]:
    """Read a JSON object, or give an empty one if it is missing or damaged."""
    with suppress(OSError, ValueError):
        if isinstance(record := json.loads(path.read_bytes()), dict):
            return record
    return {}


def plain(value: Any) -> Any:
    """Give a value as it comes back from JSON."""

    def fallback(one: Any) -> object:
        return asdict(one) if is_dataclass(one) and not isinstance(one, type) else str(one)

    return json.loads(json.dumps(value, default=fallback))


def _as_stored(value: Any, default: Any, stored: Any) -> Any:
    """Give a value with the fields of a stored one, without new fields that are at defaults."""
    if not (is_dataclass(value) and isinstance(stored, dict)):
        return plain(value)
    keys = {
        one.name: (getattr(value, one.name), getattr(default, one.name, default_of(one)))
        for one in fields(value)
    }
    return _keys_as_stored(keys, stored)


def _keys_as_stored(keys: Mapping[str, tuple[Any, Any]], stored: dict[str, Any]) -> dict[str, Any]:
    """``keys`` are values and defaults. A key that only the record has keeps its stored value."""
    return stored | {
        name: _as_stored(value, default, stored.get(name))
        for name, (value, default) in keys.items()
        if name in stored or plain(value) != plain(default)
    }


class Keys:
    """The keys that a verb takes from a job's dataclasses. If two share a name, the first wins.

    Attributes:
        values: Each key's value.
        roles: Each key's ``Role``.
    """

    def __init__(self, verb: str, job: Sequence[Any]) -> None:
        self.values: dict[str, Any] = {}
        self.roles: dict[str, Role] = {}
        self._defaults: dict[str, Any] = {}
        self._retired: list[str] = []
        for part in job:
            self._retired += [name for name, gone in not_taken(type(part), verb).items() if gone]
            for one in (one for one in keys_of(type(part), verb) if one.name not in self.values):
                self.values[one.name] = getattr(part, one.name)
                self.roles[one.name], self._defaults[one.name] = role_of(one), default_of(one)

    def having(self, *roles: Role) -> dict[str, Any]:
        """Give the values of the keys with these roles."""
        return {name: value for name, value in self.values.items() if self.roles[name] in roles}

    def as_stored(self, config: object, *roles: Role) -> dict[str, Any]:
        """Give the keys with these roles as the version that stored ``config`` would have."""
        own = {name: (value, self._defaults[name]) for name, value in self.having(*roles).items()}
        stored = config if isinstance(config, dict) else {}
        found = _keys_as_stored(own, {name: stored[name] for name in own if name in stored})
        for group, _, leaf in (name.partition(".") for name in self._retired):
            if group in found and leaf in stored.get(group, ()):  # Its value changed no result.
                found[group][leaf] = stored[group][leaf]
        return found

    def match(self, config: object) -> bool:
        """Say whether a record's ``config`` has these keys, apart from the likes of ``device``.

        Paths are compared as they were typed, and no file is read.
        """
        own = self.as_stored(config, "setting", "data", "system")
        return isinstance(config, dict) and own.items() <= config.items()
