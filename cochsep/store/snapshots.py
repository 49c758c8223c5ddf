"""Python values on disk, as JSON beside tensors. Unlike a pickle, reading one runs no code."""

import json
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cochsep.store.checked import read_checked, write_checked

_BASIC, _ARRAYS = (str, int, float, type(None)), (Tensor, np.ndarray)


def write_snapshot(path: Path, value: object, owner: object, see: Callable[[object], None]) -> None:
    """Store tensors, arrays, numbers and text, in containers, named tuples and dataclasses.

    ``owner`` may appear among them, and is not stored. ``see`` is called with each named tuple and
    dataclass.
    """
    data = bytearray(1)  # All tensors share one buffer and one checksum. It must not be empty.

    def each(values: Iterable[Any]) -> list[object]:
        return [value if isinstance(value, _BASIC) else plain(value) for value in values]

    def plain(value: Any) -> object:
        if isinstance(value, tuple):  # First, since a long recording has thousands of them.
            if type(value) is tuple:
                return ["tuple", each(value)]
            return record(value, ["tuple", each(value)])
        if value is owner:
            return ["owner", None]
        if isinstance(value, _ARRAYS):
            array = value.numpy(force=True) if isinstance(value, Tensor) else value
            place = [len(data), array.dtype.str, list(array.shape)]
            data.extend(array.tobytes())
            return ["tensor" if isinstance(value, Tensor) else "array", place]
        if isinstance(value, dict):
            return ["dict", list(map(each, value.items()))]
        if type(value) is list:
            return ["list", each(value)]
        return record(value, plain(vars(value)) if is_dataclass(value) else None)

    def record(value: object, parts: object) -> object:
        kind: Any = type(value)  # mypy does not take a class for hashable, as the cache needs.
        if not _is_record(kind):
            raise TypeError(f"A {kind.__name__} cannot be stored in a snapshot.")
        see(value)
        return [f"{kind.__module__}:{kind.__name__}", parts]

    text = bytearray(json.dumps(each([value])[0]).encode())
    parts = {"value": text, "data": data}
    write_checked(path, {n: torch.frombuffer(one, dtype=torch.uint8) for n, one in parts.items()})


def read_snapshot(path: Path, owner: object, see: Callable[[object], None]) -> Any:
    """Undo ``write_snapshot``, or give ``None`` if the file is missing or damaged."""
    if (tensors := read_checked(path)) is None:
        return None

    def rebuilt(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        match value:
            case "owner", _:
                return owner
            case "tensor" | "array" as kind, (start, dtype, shape):
                flat = np.frombuffer(tensors["data"].numpy().data, dtype, math.prod(shape), start)
                array = flat.reshape(shape).copy()
                return torch.from_numpy(array) if kind == "tensor" else array
            case "dict", pairs:
                return {rebuilt(key): rebuilt(part) for key, part in pairs}
            case "list" | "tuple" as kind, parts:
                return (list if kind == "list" else tuple)(map(rebuilt, parts))
        see(record := _record(value[0], rebuilt(value[1])))
        return record

    try:
        return rebuilt(json.loads(tensors["value"].numpy().tobytes()))
    except (LookupError, TypeError, ValueError):  # Another version of cochsep wrote it.
        return None


@cache
def _is_record(kind: type) -> bool:
    return is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))


def _record(name: str, parts: Any) -> object:
    """Rebuild a named tuple or a dataclass of an imported module, without running its code."""
    module, _, own = name.partition(":")
    kind = vars(sys.modules[module])[own]
    if not _is_record(kind):
        raise TypeError(name)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts)
    vars(record := object.__new__(kind)).update(parts)
    return record
