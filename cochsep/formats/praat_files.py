"""Praat's PitchTier and TextGrid, in its long text form."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cochsep.auditory.frames import FRAME_RATE


def _header(kind: str, duration_s: float) -> str:
    return f'File type = "ooTextFile"\nObject class = "{kind}"\n\nxmin = 0\nxmax = {duration_s}\n'


def pitch_tier(pitch_hz: NDArray[np.float32], duration_s: float) -> Iterator[str]:
    """Give the text of a point for each frame of ``(frames,)`` that has a pitch."""
    frames = np.flatnonzero(pitch_hz > 0)
    frames = frames[frames / FRAME_RATE <= duration_s]
    yield f"{_header('PitchTier', duration_s)}points: size = {len(frames)}\n"
    for index, frame in enumerate(frames, 1):
        yield f"points [{index}]:\n    number = {frame / FRAME_RATE}\n"
        yield f"    value = {pitch_hz[frame]:.3f}\n"


def _intervals(labels: NDArray[np.str_], duration_s: float) -> Iterator[str]:
    """Give each run of equal labels the time that is nearest to its frames."""
    starts = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    starts = starts[(starts - 0.5) / FRAME_RATE < duration_s]
    edges_s = [0.0, *((starts - 0.5) / FRAME_RATE), duration_s]
    yield f"        intervals: size = {len(starts) + 1}\n"
    for index, (frame, (start_s, end_s)) in enumerate(
        zip([0, *starts], pairwise(edges_s), strict=True), 1
    ):
        yield f"        intervals [{index}]:\n            xmin = {start_s}\n"
        yield f'            xmax = {end_s}\n            text = "{labels[frame]}"\n'


def _points(name: str, times_s: NDArray[np.float64]) -> Iterator[str]:
    times_s = np.unique(times_s)
    yield f"        points: size = {len(times_s)}\n"
    for index, time_s in enumerate(times_s, 1):
        yield f"        points [{index}]:\n            number = {time_s}\n"
        yield f'            mark = "{name}"\n'


def text_grid(
    labels: Mapping[str, NDArray[np.str_]],
    times_s: Mapping[str, NDArray[np.float64]],
    duration_s: float,
) -> Iterator[str]:
    """Give the text of an interval tier for each row of frame labels, then of the point tiers."""
    tiers = [("IntervalTier", name, _intervals(row, duration_s)) for name, row in labels.items()]
    tiers += [("TextTier", name, _points(name, row)) for name, row in times_s.items()]
    yield f"{_header('TextGrid', duration_s)}tiers? <exists>\nsize = {len(tiers)}\nitem []:\n"
    for index, (kind, name, body) in enumerate(tiers, 1):
        yield f'    item [{index}]:\n        class = "{kind}"\n        name = "{name}"\n'
        yield f"        xmin = 0\n        xmax = {duration_s}\n"
        yield from body
