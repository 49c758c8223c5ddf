"""Decisions that need a whole recording. They are made on the CPU, whatever the model's device."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch

from cochsep.inference.separation import Separation


class SecondPass(ABC):
    """A model's second look at one recording, once all of it has been analysed."""

    @abstractmethod
    def note(self, piece: Separation) -> None:
        """Keep the little that is needed of the next piece's ``frame_notes``."""

    @abstractmethod
    def revise(self, pieces: Iterable[Separation]) -> Iterator[Separation]:
        """Decide, and change each of the same pieces to suit, one at a time.

        The decision must rest on what was noted alone. A piece's sources and masks are zeros if no
        file needs them, or if a run that was killed has dealt with that piece already.
        """


def state_of(owner: object) -> dict[str, Any]:
    """Give the attributes that a second pass or an aligner needs to go on after a kill.

    They must be made of tensors, Python's basic types, named tuples and dataclasses. Modules and
    functions are left out, since a new one has them too.
    """
    return {name: value for name, value in vars(owner).items() if not callable(value)}


def without_notes(piece: Separation) -> Separation:
    """Give a piece as it waits to be revised, once it has been noted."""
    return replace(piece, frame_notes={})


def revised(second_pass: SecondPass, pieces: Iterable[Separation]) -> Iterator[Separation]:
    """Revise the pieces. ``rest`` stays the last source, and new masks get their channels."""
    for piece in second_pass.revise(pieces):
        sources = {name: signal for name, signal in piece.sources.items() if name != "rest"}
        usual_hz = next(iter(piece.center_hz.values()), torch.empty(0))
        center_hz = dict.fromkeys(piece.masks, usual_hz) | piece.center_hz
        yield replace(piece, sources=sources | piece.sources, center_hz=center_hz)


class Backlog:
    """A recording's pieces, held in memory for its second pass."""

    def __init__(self, second_pass: SecondPass) -> None:
        self._second_pass = second_pass
        self._held: deque[Separation] = deque()

    def add(self, piece: Separation) -> None:
        """Take the next piece."""
        self._second_pass.note(piece)
        self._held.append(without_notes(piece))

    def revised(self) -> Iterator[Separation]:
        """Give up all the pieces in order, as the second pass changes them."""
        return revised(self._second_pass, (self._held.popleft() for _ in range(len(self._held))))
