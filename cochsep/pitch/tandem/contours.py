"""Pitch contours and their masks, held in two slots per frame so that all move at once.

A contour is a run of linked frames in one slot. Links are found anew after every change, so
contours that come to abut continuously are one contour from then on.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.regions import last_marked, next_marked, over_groups

STEP_LIMIT = 0.2
"""A period that continues another differs from it by less than this share of the smaller."""
SAME_PERIOD = 0.05


class Pitches(NamedTuple):
    """Periods and their masks, in any number of slots."""

    lag: Tensor
    """In samples, ``(batch, frames, slots)``; 0 is an empty slot."""
    mask: Tensor
    """Boolean ``(batch, frames, slots, channels)``."""

    def only(self, kept: Tensor) -> "Pitches":
        """Empty the slots that are not ``kept``."""
        return Pitches(self.lag * kept, self.mask & kept[..., None])

    def of_slots(self, slots: Tensor) -> "Pitches":
        """Choose each frame's slots by index, ``(batch, frames, chosen)``."""
        units = slots[..., None].expand(*slots.shape, self.mask.shape[3])
        return Pitches(self.lag.gather(2, slots), self.mask.gather(2, units))


class Contours(NamedTuple):
    """Two slots of pitches, joined up in time."""

    pitches: Pitches
    linked: Tensor
    """Whether each slot continues the same slot of the frame before, ``(batch, frames, 2)``."""


def later(values: Tensor) -> Tensor:
    """Move ``(batch, frames, ...)`` one frame on, with zeros in the first."""
    return torch.cat([torch.zeros_like(values[:, :1]), values[:, :-1]], 1)


def earlier(values: Tensor) -> Tensor:
    """Move ``(batch, frames, ...)`` one frame back, with zeros in the last."""
    return torch.cat([values[:, 1:], torch.zeros_like(values[:, :1])], 1)


def joined(*parts: Pitches) -> Pitches:
    """Put sets of slots side by side."""
    return Pitches(*(torch.cat(values, 2) for values in zip(*parts, strict=True)))


def near(first: Tensor, second: Tensor, share: float) -> Tensor:
    """Mark periods that differ by less than ``share`` of the smaller; 0 is near nothing."""
    return (first - second).abs() < share * first.minimum(second)


def _overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Count the channels that each pair of masks shares, and those of each mask."""
    first, second = first.float(), second.float()
    return first @ second.mT, first.sum(-1)[..., None], second.sum(-1)[..., None, :]


def link(pitches: Pitches) -> Contours:
    """Swap each frame's two slots where that continues the frame before better, and link them.

    Two pitches are continuous if their periods are near and they share over half of each mask.
    """
    lag, before = pitches.lag[..., None], later(pitches.lag)[..., None, :]
    shared, size, size_before = _overlaps(pitches.mask, later(pitches.mask))
    continuous = near(lag, before, STEP_LIMIT) & (2 * shared > size.maximum(size_before))
    merit = continuous * (2 - (lag - before).abs() / lag.clamp_min(1))
    straight, crossed = (m.diagonal(dim1=2, dim2=3) for m in (merit, merit.flip(3)))
    swapped = (crossed.sum(2) > straight.sum(2))[..., None]
    # A swap carries through all later frames, so a frame's order is the parity of those so far.
    slots = (swapped.cumsum(1) + torch.arange(2, device=lag.device)) % 2
    linked = torch.where(swapped, crossed, straight) > 0
    return Contours(pitches.of_slots(slots), linked.gather(2, slots))


def prune(contours: Contours) -> Contours:
    """Delete the pitches that are not among three continuous frames."""
    middle = contours.linked & earlier(contours.linked)
    kept = middle | earlier(middle) | later(middle)
    return Contours(contours.pitches.only(kept), contours.linked & kept)


def distinct(lag: Tensor, claims: Tensor) -> Tensor:
    """Mark the pitches that do not share a period and most of a mask with an earlier slot's."""
    shared, size, other = _overlaps(claims, claims)
    same = near(lag[..., None], lag[..., None, :], SAME_PERIOD) & (2 * shared > size.minimum(other))
    return (lag > 0) & ~same.tril(-1).any(-1)


def along(values: Tensor, linked: Tensor, reach: int) -> Tensor:
    """Gather ``reach`` frames to each side along a contour; past its ends, repeat the end frame.

    ``(batch, frames, 2, channels)`` becomes ``(batch, frames, 2, 2 reach + 1, channels)``.
    """
    batch, frames, slots, channels = values.shape
    first, last = last_marked(~linked.mT).mT, next_marked(~earlier(linked).mT).mT
    offset = torch.arange(-reach, reach + 1, device=values.device)
    frame = torch.arange(frames, device=values.device)[:, None, None] + offset
    frame = frame.clamp(first[..., None], last[..., None])
    rows = torch.arange(batch * frames * slots, device=values.device).view(batch, frames, slots, 1)
    return F.embedding(rows[:, :1] + slots * frame, values.reshape(-1, channels))


def anywhere(marked: Tensor, linked: Tensor) -> Tensor:
    """Spread marks ``(batch, frames, 2)`` over their whole contours."""
    number = (~linked).mT.flatten(1).cumsum(1)
    return over_groups(marked.mT.flatten(1), number, "amax").view(len(marked), 2, -1).mT > 0
