"""Runs and connected regions of marked places, found without reading a value on the host."""

import torch
import torch.nn.functional as F
from torch import Tensor

_SWEEPS = 8


def last_marked(marked: Tensor) -> Tensor:
    """Give the index of the latest mark at or before each place on the last axis, or -1."""
    return torch.arange(marked.shape[-1], device=marked.device).where(marked, -1).cummax(-1).values


def next_marked(marked: Tensor) -> Tensor:
    """Give the index of the first mark at or after each place on the last axis, or its length."""
    return marked.shape[-1] - 1 - last_marked(marked.flip(-1)).flip(-1)


def run_lengths(marked: Tensor) -> Tensor:
    """Give each marked place the length of its run along the last axis, and the others 0."""
    return (next_marked(~marked) - last_marked(~marked) - 1).clamp_min(0)


def local_best(scores: Tensor, reach: int) -> Tensor:
    """Mark the places that score highest within ``reach`` of them; of equals, the first."""
    around = F.pad(scores, (reach, reach), value=-torch.inf).unfold(-1, 2 * reach + 1, 1)
    return around.argmax(-1) == reach


def over_groups(values: Tensor, groups: Tensor, how: str) -> Tensor:
    """Give each place the ``sum``, ``amax`` or ``amin`` of ``values`` over its group.

    Both are ``(batch, ...)``. Groups are numbered within a batch row, from 0 to its size.
    """
    flat, index = values.expand_as(groups).flatten(1).long(), groups.flatten(1)
    table = flat.new_zeros(len(flat), flat.shape[1] + 1)
    return (
        table.scatter_reduce_(1, index, flat, how, include_self=False)
        .gather(1, index)
        .view(groups.shape)
    )


def label_regions(marked: Tensor) -> Tensor:
    """Number the 4-connected regions of ``(batch, rows, columns)``; unmarked places get 0.

    A region's number is one more than the flat index of its last place. Each of a fixed number of
    sweeps carries numbers along whole rows and columns and then follows them, so only a maze with
    many more turns than speech makes would be left in pieces.
    """
    _, rows, columns = marked.shape
    place = torch.arange(1, rows * columns + 1, device=marked.device).view(rows, columns)
    along_rows = (place[:, :1] + last_marked(~marked) + 1) * marked
    along_columns = (place[:1] + columns * (last_marked(~marked.mT).mT + 1)) * marked
    labels = place * marked
    for _ in range(_SWEEPS):
        merged = over_groups(over_groups(labels, along_rows, "amax"), along_columns, "amax")
        merged = over_groups(merged, labels, "amax").flatten(1)
        labels = F.pad(merged, (1, 0)).gather(1, merged).view(marked.shape)
    return labels


def touches(labels: Tensor, other: Tensor) -> Tensor:
    """Mark the regions that overlap or adjoin a place marked in ``other``."""
    wide = F.pad(other, (1, 1, 1, 1))
    near = other | wide[:, :-2, 1:-1] | wide[:, 2:, 1:-1] | wide[:, 1:-1, :-2] | wide[:, 1:-1, 2:]
    return (over_groups(near, labels, "amax") > 0) & (labels > 0)


def region_heights(labels: Tensor) -> Tensor:
    """Give each place the number of rows that its region spans, or 0 outside any."""
    row = torch.arange(labels.shape[1], device=labels.device)[:, None]
    return (over_groups(row, labels, "amax") - over_groups(row, labels, "amin") + 1) * (labels > 0)
