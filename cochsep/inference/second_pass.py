"""Decisions that need a whole recording, and the pieces that wait for them."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from weakref import finalize

import torch

from cochsep.inference.separation import Separation
from cochsep.runtime.ipc import Parcel, pack, unpack


class SecondPass(ABC):
    """A model's second look at one recording, once all of it has been analysed."""

    @abstractmethod
    def note(self, piece: Separation) -> None:
        """Keep the little that is needed of the next piece's ``traits``."""

    @abstractmethod
    def revise(self, pieces: Iterable[Separation]) -> Iterator[Separation]:
        """Decide, and change each of the same pieces to suit."""


def state_of(owner: object) -> dict[str, Any]:
    """Give the attributes that a second pass or an aligner needs to go on after a kill.

    They must be made of tensors, Python's basic types, named tuples and dataclasses. Modules and
    functions are left out, since a new one has them too.
    """
    return {name: value for name, value in vars(owner).items() if not callable(value)}


def _completed(piece: Separation) -> Separation:
    """Put ``rest`` after any sources that were added, and give their masks the same channels."""
    sources = {name: signal for name, signal in piece.sources.items() if name != "rest"}
    usual_hz = next(iter(piece.center_hz.values()), torch.empty(0))
    center_hz = dict.fromkeys(piece.masks, usual_hz) | piece.center_hz
    return replace(piece, sources=sources | piece.sources, center_hz=center_hz)


class Backlog:
    """A recording's pieces, held for its second pass."""

    def __init__(self, second_pass: SecondPass, scratch: Path | None = None) -> None:
        """They wait in memory, or in a nameless file in ``scratch``."""
        self._second_pass, self._scratch = second_pass, scratch
        self._file: io.BufferedRandom | None = None
        self._sizes: list[int] = []
        self._held: list[Separation] = []

    def add(self, piece: Separation) -> None:
        """Take the next piece. The latest stays in memory, so a short recording needs no file."""
        self._second_pass.note(piece)
        if self._held and self._scratch is not None:
            if self._file is None:
                self._file = TemporaryFile(dir=self._scratch)  # noqa: SIM115
                finalize(self, self._file.close)
            # A view would be saved with the whole batch that it is a part of.
            torch.save(tuple(pack(self._held.pop()).map(torch.clone)), packed := io.BytesIO())
            self._sizes.append(self._file.write(packed.getbuffer()))
        self._held.append(replace(piece, traits=None))

    def __len__(self) -> int:
        return len(self._sizes) + len(self._held)

    def revised(self) -> Iterator[Separation]:
        """Give all the pieces in order, as the second pass changes them."""
        return map(_completed, self._second_pass.revise(self._pieces()))

    def _pieces(self) -> Iterator[Separation]:
        if self._file is not None:
            self._file.seek(0)
            for size in self._sizes:
                yield unpack(Parcel(*torch.load(io.BytesIO(self._file.read(size)))))
        while self._held:
            yield self._held.pop(0)
