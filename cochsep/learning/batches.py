"""Each step's batch. It depends on the seed and the step alone, so a resumed run gets the same."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import TypeVar

Batch = TypeVar("Batch")

_REUSE_GAP = 40  # The number of fresh batches between two uses of the same one.
# A short training uses a shorter gap, or most of its batches would sit in memory.
_STEPS_PER_GAP = 50


def batch_number(step: int, uses: int, gap: int) -> int:
    """Give the number of the batch that a step trains on.

    Making a batch costs more than a step does, so each batch is used in ``uses`` steps.
    """
    newest, turn = divmod(step, uses)
    number = newest - turn * gap
    return number if number >= 0 else Random(step).randint(0, newest)


def reused(
    make: Callable[[Sequence[int]], Iterator[Batch]], steps: range, uses: int
) -> Iterator[Batch]:
    """Yield each step's batch. Up to 40 batches stay in memory for each use beyond the first.

    ``make`` is given the numbers of all the batches, in the order in which they are first needed.
    """
    gap = min(_REUSE_GAP, max(1, steps.stop // _STEPS_PER_GAP))
    numbers = [batch_number(step, uses, gap) for step in steps]
    last_use = {number: place for place, number in enumerate(numbers)}
    fresh, held = make(list(last_use)), {}
    for place, number in enumerate(numbers):
        if number not in held:
            held[number] = next(fresh)
        yield held.pop(number) if last_use[number] == place else held[number]


def piece_sizes(size: int, pieces: int) -> list[int]:
    """Divide a batch as evenly as possible."""
    return [(size + piece) // pieces for piece in reversed(range(pieces))]


def piece_generator(seed: int, number: int | str, piece: int) -> Random:
    """Give the generator that a piece of a batch is drawn from."""
    return Random(f"{seed}/{number}/{piece}" if piece else f"{seed}/{number}")
