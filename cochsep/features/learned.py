"""The features that the SVMs of ``recipe=default`` take from the network."""

import torch
from torch import Tensor

from cochsep.network.network import NetworkOutput


def learned_features(output: NetworkOutput) -> Tensor:
    """Join each unit's embedding and log odds with its frame's pitch-count probabilities.

    Returns:
        ``(batch, channels, frames, 17)``.
    """
    count = output.pitch_count.exp()[:, :, None].expand(-1, -1, output.embedding.shape[2], -1)
    return torch.cat([output.embedding, output.dominance.clamp(-6, 6), count], -1).transpose(1, 2)
