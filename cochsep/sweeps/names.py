"""Name a job by how its composed config differs from its recipe's, however it was spelled."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

_LONGEST = 200  # Bytes. File systems allow 255, and a job's record adds to its name.


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Join nested keys with dots."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def as_text(value: object) -> str:
    """Spell a value in one way: ``1``, ``1.0`` and ``[1]`` are the same."""
    if isinstance(value, list):
        return as_text(value[0]) if len(value) == 1 else f"[{','.join(map(as_text, value))}]"
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value)


def differences(values: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """Give the values that are not the base's, by their dotted keys in order."""
    usual = flatten(base)
    return {
        key: value
        for key, value in sorted(flatten(values).items())
        if key not in usual or as_text(value) != as_text(usual[key])
    }


def with_option(
    changed: Mapping[str, Any], values: Mapping[str, Any], group: str, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Say ``pitch=network`` in place of a group's changed keys, where an option is no longer."""
    rest = {key: value for key, value in changed.items() if not key.startswith(f"{group}.")}
    own = {key: value for key, value in values.items() if key.startswith(f"{group}.")}
    spellings = [
        rest | {group: name} | differences(own, {group: option})
        for name, option in sorted(options.items())
    ]
    return dict(sorted(min([*spellings, dict(changed)], key=len).items()))


def job_name(changed: Mapping[str, Any], path_keys: Collection[str]) -> str:
    """Give the name of a folder. A path counts by the place that it leads to."""
    parts = []
    for key, value in changed.items():
        text = as_text(value)
        if key in path_keys:
            listed = value if isinstance(value, list) else [value]
            text = as_text([os.path.realpath(str(one)) for one in listed])
        if not re.fullmatch(r"[\w.,\[\]+-]*", text):
            readable = re.sub(r"[^\w.-]", "", Path(text).name)[:24]
            text = f"{readable}-{_short_hash(text)}"
        parts.append(f"{key.replace('/', '.')}={text}")
    name = ",".join(parts) or "default"
    if len(name.encode()) <= _LONGEST:
        return name
    return f"{name.encode()[: _LONGEST - 9].decode(errors='ignore')}-{_short_hash(name)}"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
