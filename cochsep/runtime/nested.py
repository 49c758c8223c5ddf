"""Tensors in nested named tuples, which is how batches are passed around."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Batch = TypeVar("Batch")


def stacked(examples: Sequence[Batch]) -> Batch:
    """Join tensors, or nested named tuples of them, along a new leading axis."""
    items: Sequence[Any] = examples
    if isinstance(items[0], Tensor):
        return cast(Batch, torch.stack(list(items)))
    return cast(Batch, type(items[0])(*map(stacked, zip(*items, strict=True))))


def each_tensor(change: Callable[[Tensor], Tensor], value: Batch) -> Batch:
    """Change the tensors in nested named tuples."""
    if isinstance(value, Tensor):
        return cast(Batch, change(value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(each_tensor(change, part) for part in value))
    return value


def moved(value: Batch, device: torch.device) -> Batch:
    """Move the tensors in nested named tuples to ``device``, without waiting for a GPU."""
    return each_tensor(lambda part: part.to(device, non_blocking=device.type == "cuda"), value)
