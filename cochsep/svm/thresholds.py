"""Each channel's decision threshold, chosen on development units, and the mask that it gives."""

import torch
from torch import Tensor


def best_thresholds(decisions: Tensor, labels: Tensor, criterion: str) -> Tensor:
    """Maximise ``accuracy`` or ``hit_fa``, each pooled over all channels as it is when scored.

    Args:
        decisions: ``(channels, units)``.
        labels: Boolean, of the same shape.
        criterion: ``accuracy`` or ``hit_fa``.

    Returns:
        ``(channels,)``. See ``most_rewarding``.
    """
    # Integer rewards, so that equal scores compare equal.
    if criterion == "hit_fa":
        reward = torch.where(labels, (~labels).sum().clamp_min(1), -labels.sum().clamp_min(1))
    else:
        reward = 2 * labels.long() - 1
    return most_rewarding(decisions, reward)


def most_rewarding(decisions: Tensor, reward: Tensor) -> Tensor:
    """Maximise the sum of ``reward`` over each channel's units above its threshold.

    A threshold lies midway between two decision values. If several are equally good, the one
    nearest to zero is taken, since zero is the SVM's own threshold.
    """
    values, order = decisions.sort(1)
    reward = reward.gather(1, order)
    # Candidate k rejects the k lowest values.
    score = -torch.cat([torch.zeros_like(reward[:, :1]), reward.cumsum(1)], 1)
    below = torch.cat([(values[:, :1] - 1).clamp_max(-values[:, :1]), values], 1)
    above = torch.cat([values, (values[:, -1:] + 1).clamp_min(-values[:, -1:])], 1)
    score = score.where(below < above, score.amin() - 1)
    middle = (below + above) / 2
    candidates = middle.where(middle < above, below)  # Adjacent floats have no middle.
    distance = candidates.abs().where(score == score.amax(1, keepdim=True), torch.inf)
    return candidates.gather(1, distance.argmin(1, keepdim=True))[:, 0]


def graded_mask(margins: Tensor, threshold: Tensor, levels: int) -> Tensor:
    """Turn decision values less their thresholds, ``(..., channels, units)``, into a mask.

    It has an even number of ``levels`` from 0 to 1, and is above one half exactly where the
    threshold is exceeded. On either side, a unit inside the SVM's margin gets a level nearer the
    middle. NaN gives 0.
    """
    steps, share = levels - 1, (margins + threshold[:, None] + 1).nan_to_num(0.0) / 2
    level = (steps * share).round()
    above, below = level.clamp(levels // 2, steps), level.clamp(0, levels // 2 - 1)
    return above.where(margins > 0, below) / steps
