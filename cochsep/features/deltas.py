"""Differences of features ``(..., channels, frames, size)`` across time and frequency."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def time_delta(features: Tensor, present: Tensor) -> Tensor:
    """Subtract the previous frame, within each run of ``present`` frames ``(..., frames)``.

    A run's first frame copies the second's difference. A run of one frame gets 0.
    """
    linked = (present[..., 1:] & present[..., :-1])[..., None, :, None]
    steps = features.diff(dim=-2) * linked
    edge = torch.zeros_like(features[..., :1, :])
    has_previous = torch.cat([torch.zeros_like(linked[..., :1, :]), linked], -2)
    return torch.where(has_previous, torch.cat([edge, steps], -2), torch.cat([steps, edge], -2))


def channel_delta(features: Tensor) -> Tensor:
    """Subtract the channel below. The lowest channel copies the next, or gets 0 if alone."""
    if features.shape[-3] == 1:
        return torch.zeros_like(features)
    steps = features.diff(dim=-3)
    return torch.cat([steps[..., :1, :, :], steps], -3)


def nine_frame_delta(features: Tensor, frame_lengths: Tensor) -> Tensor:
    """Sum ``k (v[m + k] - v[m - k])`` for k up to 4, repeating each recording's edge frames."""
    *leading, frames, size = features.shape
    index = torch.arange(-4, frames + 4, device=features.device).clamp_min(0)
    index = index.minimum(frame_lengths[..., None] - 1)[..., None, :]
    firsts = torch.arange(math.prod(leading), device=features.device) * frames
    padded = F.embedding(firsts.view(*leading, 1) + index, features.reshape(-1, size))
    delta = torch.zeros_like(features)
    for k in range(1, 5):
        delta.add_(padded.narrow(-2, 4 + k, frames) - padded.narrow(-2, 4 - k, frames), alpha=k)
    return delta
