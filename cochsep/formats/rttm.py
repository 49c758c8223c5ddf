"""NIST's RTTM, the usual file of who speaks when."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from cochsep.auditory.frames import FRAME_RATE

_NOT_IN_KEYS = re.compile(r"\s|[\udc80-\udcff]|%(?=[0-9A-F]{2})")


def without_blanks(name: str) -> str:
    """Percent-encode blanks, bytes that are not UTF-8, and a ``%`` that could be taken for that."""
    return _NOT_IN_KEYS.sub(lambda found: quote(found[0], errors="surrogateescape"), name)


def rttm(name: str, speaking: Mapping[str, NDArray[np.bool_]], duration_s: float) -> Iterator[str]:
    """Give a line for each run of a person's frames, in order of time."""
    word, turns = without_blanks(name), []
    for person, frames in speaking.items():
        edges = np.flatnonzero(np.diff(frames, prepend=False, append=False))
        spans_s = ((edges - 0.5) / FRAME_RATE).clip(0, duration_s).reshape(-1, 2)
        turns += [(start_s, end_s, person) for start_s, end_s in spans_s if end_s > start_s]
    for start_s, end_s, person in sorted(turns):
        times = f"{start_s:.3f} {end_s - start_s:.3f}"
        yield f"SPEAKER {word} 1 {times} <NA> <NA> {person} <NA> <NA>\n"
