"""The target of ``task=unvoiced``: the ideal binary mask of unvoiced speech."""

import torch
from torch import Tensor

from cochsep.auditory.masks import ideal_binary_mask


def one_pitch_frames(pitch_hz: Tensor) -> Tensor:
    """Mark the unvoiced-voiced (UV) frames: ``(..., 2, frames)`` to boolean ``(..., frames)``."""
    return (pitch_hz > 0).sum(-2) == 1


def ideal_unvoiced_mask(energy: Tensor, pitch_hz: Tensor) -> Tensor:
    """Mark the units of UV frames in which the unpitched talker is the stronger.

    Args:
        energy: The cochleagram of each source, ``(..., 2, channels, frames)``.
        pitch_hz: The pitch of each source, ``(..., 2, frames)``.

    Returns:
        Boolean ``(..., channels, frames)``.
    """
    first, second = energy.unbind(-3)
    second_is_pitched = pitch_hz[..., 1:, :] > 0
    leads = torch.where(
        second_is_pitched, ideal_binary_mask(first, second), ideal_binary_mask(second, first)
    )
    return leads & one_pitch_frames(pitch_hz)[..., None, :]
