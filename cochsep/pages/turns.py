"""Who speaks when over a whole recording, as bars that a page draws at any width."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
"""One for each talker. All but the last are Okabe and Ito's, which colour-blind readers can tell
apart."""

DOUBTS = {
    "count": "The number of talkers may be wrong: another was nearly as likely, the voices "
    "contradict the number that was given, or there seem to be more than eight.",
    "third_voice": "One track seems to hold two people.",  # In earlier releases' results.
}
"""The meaning of each of a result's ``doubts``."""


class Lane(NamedTuple):
    """One talker's turns, each as its first step and its number of steps."""

    name: str
    colour: str
    spoken_s: float
    turns: list[tuple[int, int]]


class Timeline(NamedTuple):
    """A recording's turns, on a grid of ``steps`` that spans ``duration_s``."""

    lanes: list[Lane]
    steps: int
    duration_s: float


def runs(frames: Tensor) -> list[tuple[int, int]]:
    """Give the start and the length of each run of true values."""
    edges = F.pad(frames.bool(), (1, 1)).diff().nonzero().view(-1, 2)
    return [(first, end - first) for first, end in edges.tolist()]


def timeline(speaking: Mapping[str, Tensor], most_steps: int = 4000) -> Timeline | None:
    """Lay out a result's ``speaking``. A long recording is sampled, which bounds a page's size."""
    if not speaking:
        return None
    frames = len(next(iter(speaking.values())))
    stride = math.ceil(frames / most_steps)
    lanes = [
        Lane(name, colour, int(on.count_nonzero()) / FRAME_RATE, runs(on[::stride]))
        for (name, on), colour in zip(speaking.items(), cycle(COLOURS))
    ]
    return Timeline(lanes, math.ceil(frames / stride), max(1, frames - 1) / FRAME_RATE)


def clock(seconds: float) -> str:
    """Write a time in seconds if it is short, and otherwise in minutes or hours."""
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, whole = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{whole:02} min"
    if minutes >= 600:
        return f"{minutes / 60:,.0f} h"
    return f"{minutes // 60}:{minutes % 60:02}:{whole:02} h"
