"""Hu and Wang's smoothing of one talker's pitch period within each voiced stretch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.regions import last_marked, next_marked, over_groups

SHORTEST_LAG = 32
LONGEST_LAG = 200
_STEP_LIMIT = 0.2
_SEARCH_RANGE = (0.65, 1.55)


def agreement(relative: Tensor, lag: Tensor) -> Tensor:
    """Read ``(..., channels, lags from 32)`` at each ``(...)`` lag, in samples."""
    return relative.take_along_dim(lag[..., None, None] - SHORTEST_LAG, -1)[..., 0]


def best_lag(correlogram: Tensor, units: Tensor) -> Tensor:
    """Find the lag that maximises the sum of ``(..., channels, lags from 32)`` over the units."""
    return (units[..., None, :].to(correlogram.dtype) @ correlogram)[..., 0, :].argmax(
        -1
    ) + SHORTEST_LAG


def longest_in_stretch(length: Tensor, stretch: Tensor) -> Tensor:
    """For each of ``(windows, places)``, find the first place in its stretch with most length."""
    size = length.shape[1]
    key = length * size + torch.arange(size - 1, -1, -1, device=length.device)
    return size - 1 - over_groups(key, stretch, "amax") % size


def _grow(state: list[Tensor], evidence: list[Tensor]) -> list[Tensor]:
    """Extend the settled frames forward in time, one frame after another."""
    lags, settled, known = (list(values.unbind(1)) for values in state)
    inside, valid, marked, correlogram, relative = (values.unbind(1) for values in evidence)
    choices = torch.arange(SHORTEST_LAG, LONGEST_LAG + 1, device=state[0].device)
    for frame in range(1, len(lags)):
        before, active = lags[frame - 1], settled[frame - 1] & inside[frame] & ~settled[frame]
        continues = valid[frame] & ((lags[frame] - before).abs() < _STEP_LIMIT * before)
        agreeing = (
            marked[frame] & marked[frame - 1] & (agreement(relative[frame - 1], before) > 0.95)
        )
        ratio = choices / before[:, None]
        near = (ratio >= _SEARCH_RANGE[0]) & (ratio <= _SEARCH_RANGE[1])
        searched = best_lag(correlogram[frame] * near[:, None], agreeing).where(
            agreeing.any(1), before
        )
        lags[frame] = torch.where(active & ~continues, searched, lags[frame])
        known[frame] = known[frame] | active & (continues | agreeing.any(1))
        settled[frame] = settled[frame] | active
    return [torch.stack(values, 1) for values in (lags, settled, known)]


def smooth_contour(
    lag: Tensor,
    valid: Tensor,
    stretch: Tensor,
    marked: Tensor,
    correlogram: Tensor,
    relative: Tensor,
) -> tuple[Tensor, Tensor]:
    """Grow each stretch's longest smooth run outwards, and interpolate the gaps.

    Args:
        lag: Raw periods in samples, ``(windows, frames)``.
        valid: Where they are reliable.
        stretch: The number of each frame's voiced stretch, or 0.
        marked: The low channels' units that lie in segments, ``(windows, frames, channels)``.
        correlogram: Of those channels, ``(windows, frames, channels, lags from 32)``.
        relative: The same, divided by each unit's maximum.

    Returns:
        The periods, and the frames in which they hold.
    """
    small = lag.diff().abs() < _STEP_LIMIT * lag[:, 1:].minimum(lag[:, :-1])
    run = (~F.pad(valid[:, 1:] & valid[:, :-1] & small, (1, 0))).cumsum(1)
    longest = longest_in_stretch(over_groups(valid, run, "sum"), stretch)
    anchor = valid & (run == run.gather(1, longest))

    state, evidence = [lag, anchor, anchor], [stretch > 0, valid, marked, correlogram, relative]
    state = _grow(
        [values.flip(1) for values in _grow(state, evidence)], [e.flip(1) for e in evidence]
    )
    lag, _, known = (values.flip(1) for values in state)

    frames = lag.shape[1]
    before, after = last_marked(known).clamp_min(0), next_marked(known).clamp_max(frames - 1)
    ends = [known.gather(1, end) & (stretch.gather(1, end) == stretch) for end in (before, after)]
    share = (torch.arange(frames, device=lag.device) - before) / (after - before).clamp_min(1)
    between = lag.gather(1, before).float().lerp(lag.gather(1, after).float(), share.clamp(0, 1))
    return between.round().long(), ends[0] & ends[1]
