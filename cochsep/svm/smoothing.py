"""Average each unit's decision value with those of the units around it. The paper does not."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.runtime.compute import true_float32

_BESIDE_IN_TIME = 0.5


def continues(frames: Tensor) -> Tensor:
    """Mark the selected ``(..., frames)`` whose previous frame is selected too."""
    return frames & F.pad(frames[..., :-1], (1, 0))


def smoothed(decisions: Tensor, linked: Tensor, reach: int) -> Tensor:
    """Take a weighted mean over the frame on each side, and over nearby channels.

    The weights fall in a straight line with distance, and sum to 1 over the units that exist.

    Args:
        decisions: ``(channels, units)``.
        linked: Boolean ``(units,)``: whether a unit's frame follows that of the unit before it.
        reach: The number of channels on each side. With 0, nothing is averaged, in time either.
    """
    if not reach or not decisions.numel():
        return decisions
    before, after = linked, F.pad(linked[1:], (0, 1))
    beside = decisions.roll(1, 1).where(before, 0.0) + decisions.roll(-1, 1).where(after, 0.0)
    count = before.to(decisions) + after
    in_time = decisions.add(beside, alpha=_BESIDE_IN_TIME) / (1 + _BESIDE_IN_TIME * count)
    channel = torch.arange(len(decisions), dtype=decisions.dtype, device=decisions.device)
    weights = (reach + 1 - (channel - channel[:, None]).abs()).relu()
    with true_float32(decisions.device):
        return F.normalize(weights, 1) @ in_time
