"""T-segments: stretches of one channel from an onset to its offset, which join a mask whole.

They follow Hu and Wang's (2007) onset and offset analysis, at its finest scale only.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import frame_sums, hop_sums, local_mean
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.regions import run_lengths
from cochsep.pitch.tandem.contours import Contours, earlier, later

_FLOOR = 1e-6  # Far under any unit that matters, for input at RMS 1.
_SMOOTHING_FRAMES = 2  # A Hann window that halves the amplitude of changes at 17 Hz.
_ONSET_DB_PER_FRAME = 1.0
_FRONT_CHANNELS = 3


class Segments(NamedTuple):
    """Both are ``(batch, frames, channels)``."""

    energy: Tensor
    """Of each unit. It is 0 in no segment."""
    starts: Tensor
    """Boolean: the units that are not in the same segment as the unit before."""


def find_segments(periphery: Periphery) -> Segments:
    """Cut each channel of a batch into T-segments."""
    energy = frame_sums(hop_sums(periphery.response.square()))
    return segments_of(energy, periphery.valid_frames[:, None])


def segments_of(energy: Tensor, valid: Tensor) -> Segments:
    """Cut a cochleagram ``(batch, channels, frames)``, of which ``valid`` frames are not padding.

    An onset is a peak in the rise of the smoothed level that three adjacent channels share within
    a frame. Its segment runs from the frame before it to the steepest fall before the next.
    """
    weight = valid.expand_as(energy).to(energy.dtype)
    level_db = local_mean(10 * (energy + _FLOOR).log10() * weight, weight, _SMOOTHING_FRAMES)
    rise = F.pad(level_db.diff(), (1, 0)) * valid
    around = F.pad(rise, (1, 1))
    peaks = (rise > around[..., :-2]) & (rise >= around[..., 2:]) & (rise > _ONSET_DB_PER_FRAME)
    shared = run_lengths((F.max_pool1d(peaks.float(), 3, 1, 1) > 0).mT) >= _FRONT_CHANNELS
    onsets, rise = earlier(peaks.mT & shared), rise.mT
    steepest = _over_runs(rise, onsets, "amin")
    # With no fall, the sound goes on until the next onset.
    ended = later((rise == steepest) & (steepest < 0)) & ~onsets
    count = ended.cumsum(1)
    inside = (count == _over_runs(count, onsets, "amin")) & (onsets.cumsum(1) > 0) & valid.mT
    return Segments(energy.mT * inside, onsets | ~inside)


def join_segments(segments: Segments, contours: Contours) -> Tensor:
    """Give the contours' masks, filled out with the T-segments that they dominate.

    A contour dominates a segment if over half the segment's energy lies in its frames, and over
    half of that in its mask. It then takes the segment's units in those frames, from its rival too.
    """
    (lag, mask), linked = contours
    energy, starts = (values[:, :, None] for values in segments)
    pieces = starts | ~linked[..., None]
    overlap = _over_runs(energy * (lag > 0)[..., None], pieces, "sum")
    masked = _over_runs(energy * mask, pieces, "sum")
    dominated = (2 * overlap > _over_runs(energy, starts, "sum")) & (2 * masked > overlap)
    return mask.where(dominated == dominated.flip(2), dominated)


def _over_runs(values: Tensor, starts: Tensor, how: str) -> Tensor:
    """Give each unit of ``(batch, frames, ...)`` the ``sum`` or ``amin`` over its run of frames."""
    run = starts.cumsum(1) - starts[:, :1].long()
    table = torch.zeros_like(values).scatter_reduce_(1, run, values, how, include_self=False)
    return table.gather(1, run)
