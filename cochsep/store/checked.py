"""Tensors stored with checksums, for cache entries and checkpoints, which can be made again."""

import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from cochsep.store.digests import bytes_of
from cochsep.store.files import write_tensors

_ROWED_AXES = 3  # Features are (channels, frames, size), and are read a few channels at a time.


def _checksum(label: str, values: Tensor) -> int:
    """Hash the type, shape and position too, so that misplaced data is detected."""
    start = zlib.crc32(f"{label} {values.dtype} {tuple(values.shape)}".encode())
    return zlib.crc32(bytes_of(values), start)


def _checksums(label: str, values: Tensor, rows: Sequence[int] | None = None) -> list[int]:
    """Give a checksum for each of the ``rows`` of a large tensor, or one for a small tensor."""
    if values.ndim < _ROWED_AXES:
        return [_checksum(label, values)]
    numbers = range(len(values)) if rows is None else rows
    return [_checksum(f"{label} {n}", row) for n, row in zip(numbers, values, strict=True)]


def write_checked(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write safetensors, with the checksums in the header."""
    plain = {name: value.detach().cpu() for name, value in tensors.items()}
    checksums = {name: _checksums(f"{path.name} {name}", value) for name, value in plain.items()}
    write_tensors(path, plain, {"crc32": json.dumps(checksums)})


def read_checked(path: Path, rows: Sequence[int] | None = None) -> dict[str, Tensor] | None:
    """Read what ``write_checked`` wrote, or give ``None`` if it is missing or damaged.

    With ``rows``, only those of each tensor's first axis are read and checked.
    """
    try:
        with safe_open(path, "pt") as file:
            stored, tensors = json.loads(file.metadata()["crc32"]), {}
            for name in stored.keys() | file.keys():
                values, label = file.get_tensor(name), f"{path.name} {name}"  # Mapped, not read.
                if rows is not None and values.ndim >= _ROWED_AXES:
                    tensors[name] = values[list(rows)]
                    whole = _checksums(label, tensors[name], rows) == [
                        stored[name][n] for n in rows
                    ]
                else:
                    tensors[name] = values.clone() if rows is None else values[list(rows)]
                    whole = _checksums(label, values) == stored[name]
                if not whole:
                    return None
    except (OSError, SafetensorError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return dict(sorted(tensors.items()))
