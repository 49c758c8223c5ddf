"""The frames near detected stops, and those within labelled releases."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE
from cochsep.formats.labels import Phone

_BEFORE_FRAMES, _AFTER_FRAMES = 3, 15
_SLACK_FRAMES = 1e-3  # Allows for rounding in times that should lie on the grid.


def near_stops(offset_s: Tensor) -> Tensor:
    """Mark the frames whose centres lie from 30 ms before a stop to 150 ms after it.

    ``offset_s`` is ``(..., frames)``: from each frame's centre to its stop, at most 10 ms, or NaN.
    """
    around = F.pad(offset_s * FRAME_RATE, (_AFTER_FRAMES + 1, _BEFORE_FRAMES + 1), value=torch.nan)
    since = torch.arange(_AFTER_FRAMES + 1, -_BEFORE_FRAMES - 2, -1, device=offset_s.device)
    return _in_window(since - around.unfold(-1, len(since), 1))


def near_times(times_s: Tensor, frames: int) -> Tensor:
    """Mark the same frames, ``(frames,)``, for a list of times."""
    return _in_window(torch.arange(frames, device=times_s.device)[:, None] - times_s * FRAME_RATE)


def _in_window(frames_since: Tensor) -> Tensor:
    early, late = -_BEFORE_FRAMES - _SLACK_FRAMES, _AFTER_FRAMES + _SLACK_FRAMES
    return ((frames_since >= early) & (frames_since <= late)).any(-1)


def release_frames(stops: Sequence[Phone], frames: int) -> Tensor:
    """Mark the frames that overlap one of these segments, so that even the shortest has some."""
    limits = (
        torch.tensor([stop[:2] for stop in stops], dtype=torch.float64).view(-1, 2) * SAMPLE_RATE
    ).round()
    centre = HOP_SAMPLES * torch.arange(frames)[:, None]
    return ((centre + HOP_SAMPLES > limits[:, 0]) & (centre - HOP_SAMPLES < limits[:, 1])).any(1)
