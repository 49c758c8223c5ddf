"""Losses that several networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.network.cues import PITCH_BINS, hz_to_bin
from cochsep.network.network import NetworkOutput


def weighted_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Give the weighted mean of binary cross-entropies."""
    loss = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return loss / weight.sum().clamp_min(1e-12)


def pitch_loss(output: NetworkOutput, pitch_hz: Tensor) -> Tensor:
    """Add the cross-entropies of salience and pitch count, given ``(batch, talkers, frames)``."""
    bins = torch.arange(PITCH_BINS, device=pitch_hz.device)
    peaks = torch.exp(-(hz_to_bin(pitch_hz)[..., None] - bins).square()).amax(1)
    salience = F.binary_cross_entropy_with_logits(output.salience, peaks)
    # Only on flat frames does CUDA add this loss up in a fixed order.
    counts = F.nll_loss(output.pitch_count.flatten(0, 1), (pitch_hz > 0).sum(1).flatten())
    return 8 * salience + counts
