"""Checkpoints of an SVM bank: its finished channels, to which several jobs may add."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from torch import Tensor

from cochsep.errors import ModelError
from cochsep.store.atomic import write_json
from cochsep.store.checked import read_checked, write_checked
from cochsep.store.locks import locked
from cochsep.store.requests import read_record

_TERMS, _LOCK = "terms.json", ".terms.lock"
_CHANNELS, _SOLVERS = "channels-*.safetensors", "solver-*"


class Checkpoints:
    """The folder of one training's checkpoints. A damaged file counts as missing."""

    def __init__(self, folder: Path, made_with: str = "", *, shared: bool = False) -> None:
        """``made_with`` names the code and weights. ``shared`` says that other jobs add to it."""
        self._folder, self._made_with, self._shared = folder, made_with, shared

    def group_size(self, own: int) -> int:
        """Give the number of channels in a group. The first job's ``own`` value holds for all."""
        with locked(self._folder / _LOCK):
            terms = read_record(self._folder / _TERMS)
            if terms.get("made_with") == self._made_with:
                return int(terms["group_size"])
            if terms and self._shared:
                raise ModelError(
                    f"{self._folder}: was begun with other code, libraries or network weights. Run "
                    "every shard from one installation, and delete this folder if that has changed."
                )
            self._delete(_CHANNELS, _SOLVERS)
            write_json(self._folder / _TERMS, {"made_with": self._made_with, "group_size": own})
        return own

    def read(self, group: range) -> dict[str, Tensor] | None:
        """Give what was written for a group, if anything."""
        return read_checked(self._path(group))

    def write(self, group: range, tensors: Mapping[str, Tensor]) -> None:
        """Keep a finished group."""
        write_checked(self._path(group), tensors)

    def note_solver(self, name: str) -> None:
        """Record that a solver fits some of the groups, since ``auto`` depends on the node."""
        (self._folder / f"solver-{name}").touch()

    def solvers(self) -> list[str]:
        """Name the solvers that fitted any group."""
        return sorted(path.name.removeprefix("solver-") for path in self._folder.glob(_SOLVERS))

    def remove(self) -> None:
        """Delete the checkpoints, and their folders if nothing else is kept there."""
        self._delete(_CHANNELS, f".*.{_CHANNELS}", _SOLVERS, _TERMS, _LOCK)
        with suppress(OSError):
            self._folder.rmdir()
            self._folder.parent.rmdir()

    def _delete(self, *patterns: str) -> None:
        for path in [path for pattern in patterns for path in self._folder.glob(pattern)]:
            path.unlink(missing_ok=True)

    def _path(self, group: range) -> Path:
        return self._folder / f"channels-{group[0]}-{group[-1]}.safetensors"
