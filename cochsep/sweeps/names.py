"""Identify and name a job by how its config differs from its recipe's, however it was spelled."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

_LONGEST = 200  # The most bytes in an identity. Earlier releases used it as a folder's name.
_LONGEST_LABEL, _LONGEST_VALUE = 48, 24


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Join nested keys with dots."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def below(keys: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """Pick the dotted keys that are among ``names`` or below one, each with the first such name."""
    pairs = ((key, name) for key in keys for name in reversed([*names]))
    return {key: name for key, name in pairs if f"{key}.".startswith(f"{name}.")}


def replaced(values: Mapping[str, Any], keys: Collection[str], source: Any) -> dict[str, Any]:
    """Give dotted keys the values that they have in ``source``, and drop those that it lacks."""
    result: dict[str, Any] = {}
    source = source if isinstance(source, Mapping) else {}
    for name, value in values.items():
        inner = [key.removeprefix(f"{name}.") for key in keys if key.startswith(f"{name}.")]
        if name in keys:
            result |= {name: source[name]} if name in source else {}
        elif inner and isinstance(value, Mapping):
            result[name] = replaced(value, inner, source.get(name))
        else:
            result[name] = value
    return result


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
    """Write ``pitch=network`` in place of a group's changed keys, if that is as short."""
    rest = {key: value for key, value in changed.items() if not key.startswith(f"{group}.")}
    own = {key: value for key, value in values.items() if key.startswith(f"{group}.")}
    spellings = [
        rest | {group: name} | differences(own, {group: option})
        for name, option in sorted(options.items())
    ]
    return dict(sorted(min([*spellings, dict(changed)], key=len).items()))


def job_identity(changed: Mapping[str, Any], path_keys: Collection[str]) -> str:
    """Write a job's changed keys as one text. Paths are resolved first.

    Jobs' records store this text, so its form must stay as it is.
    """
    parts = []
    for key, value in changed.items():
        text = as_text(value)
        if key in path_keys:
            listed = value if isinstance(value, list) else [value]
            text = as_text([os.path.realpath(str(one)) for one in listed])
        if not re.fullmatch(r"[\w.,\[\]+-]*", text):
            text = f"{_last_word(text)[:24]}-{short_hash(text)}"
        parts.append(f"{key.replace('/', '.')}={text}")
    name = ",".join(parts) or "default"
    if len(name.encode()) <= _LONGEST:
        return name
    return f"{name.encode()[: _LONGEST - 9].decode(errors='ignore')}-{short_hash(name)}"


def folder_name(identity: str, swept: Mapping[str, str]) -> str:
    """Name a new job's folder by the keys that are swept, and a hash of all its settings."""
    parts = [f"{key.removesuffix('._target_')}={_label_of(value)}" for key, value in swept.items()]
    label = re.sub(r"[^\w.,=-]", "", ",".join(parts))[:_LONGEST_LABEL].lstrip(".-")
    return f"{label or 'job'}_{short_hash(identity)}"


def rounded(value: str) -> str:
    """Round the long numbers that a sampler draws, and leave other text as it is."""
    try:
        return f"{float(value):.4g}" if "." in value else value
    except ValueError:
        return value


def _label_of(value: str) -> str:
    """Shorten a typed value. Of a path only the end is kept."""
    return _last_word(re.sub("[,=]", "-", rounded(value)))[-_LONGEST_VALUE:]


def _last_word(text: str) -> str:
    """Give the end of a path, without the characters that a shell or Hydra would mind."""
    return re.sub(r"[^\w.-]", "", Path(text).name)


def short_hash(text: str) -> str:
    """Give eight hexadecimal digits."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
