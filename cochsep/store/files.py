"""Scores, tables and tensors on disk, in files that appear whole or not at all."""

import csv
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from cochsep.errors import ModelError
from cochsep.store.atomic import replacing, write_json

SCORES, SCORES_TABLE, DEVELOPMENT_TABLE = "scores.json", "scores.csv", "development.csv"
PAGE = "index.html"
SCORES_FORMAT_VERSION = 1

# A negative number is not a formula.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?(e[-+]?\d+)?\Z)[=+\-@\t\r]")


def write_scores_json(folder: Path, content: Mapping[str, object]) -> None:
    """Write an evaluation's ``scores.json``, with its format version."""
    write_json(folder / SCORES, {"format_version": SCORES_FORMAT_VERSION, **content})


def write_csv(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Write rows under a header. Text that a spreadsheet would run as a formula gets a ``'``."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows([rows[0], *(map(inert, row.values()) for row in rows)])


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write safetensors with the user's umask; the library's own writer makes files private."""
    plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(safetensors.torch.save(plain, metadata))
        # Otherwise a node's crash can leave a file of the right name and size, full of zeros.
        file.flush()
        os.fsync(file.fileno())


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Read safetensors onto the CPU."""
    try:
        return safetensors.torch.load_file(path)
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path}: is missing or damaged ({error}).") from error
