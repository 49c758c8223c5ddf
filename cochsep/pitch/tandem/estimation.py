"""The two halves of the tandem: masks from periods, and periods from masks.

``support`` is the unit networks' output at every lag, ``(batch, frames, channels, lags from 40)``.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.pitch.tandem.contours import along
from cochsep.pitch.tandem.evidence import LONGEST_LAG, SHORTEST_LAG, Evidence
from cochsep.pitch.tandem.networks import REACH_FRAMES, Perceptrons
from cochsep.runtime.compute import block_size

CHALLENGE_MARGIN = 0.1
_CHALLENGERS = 4


def unit_support(unit: Perceptrons, evidence: Evidence) -> Tensor:
    """Give every unit's output at every lag, ``(frames, channels, lags from 40)``.

    The passes search the same lags again and again, so one table costs less than their searches.
    Channels come last in memory, since all of them are read at each lag.
    """
    channels, _, frames, lags = evidence.correlogram.shape
    count = block_size(16 * channels * lags, evidence.frequency.device)
    support = evidence.frequency.new_empty(frames, LONGEST_LAG - SHORTEST_LAG + 1, channels)
    for first in range(0, frames, count):
        block = evidence.of_frames(slice(first, first + count))
        support[first : first + count] = unit(block.features()).tanh_().movedim(0, -1)
    return support.mT


def outputs_at(support: Tensor, lag: Tensor) -> Tensor:
    """Read each slot's unit outputs, ``(batch, frames, slots, channels)``; -1 in an empty slot."""
    index = (lag - SHORTEST_LAG).clamp_min(0)[..., None].expand(*lag.shape, support.shape[-2])
    return support.mT.gather(-2, index).where(lag[..., None] > 0, -1.0)


def wins(outputs: Tensor) -> Tensor:
    """Give each unit of ``(..., 2, channels)`` to the slot with the larger positive output."""
    first, second = outputs.unbind(-2)
    return torch.stack([first >= second, second > first], -2) & (outputs > 0)


def neighbourhoods(outputs: Tensor, linked: Tensor) -> Tensor:
    """Lay out the neighbourhood networks' input. A unit claimed and lost to the rival is 0."""
    return along(outputs.where(wins(outputs) | (outputs < 0), 0.0), linked, REACH_FRAMES)


def mean_support(support: Tensor, mask: Tensor) -> Tensor:
    """Average over masks ``(..., slots, channels)``, giving ``(..., slots, lags from 40)``."""
    weight = mask.to(support.dtype)
    return (weight / weight.sum(-1, keepdim=True).clamp_min(1)) @ support


def challenges(
    score: Tensor, best: Tensor, allowed: Tensor | None, margin: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Set the highest other peaks of ``score`` ``(..., lags from 40)`` against the lag ``best``.

    Returns:
        The peaks' lags ``(..., 4)``; which of them are ``allowed`` and within ``margin`` of the
        best's score; and the octave network's input for each, ``(1, 4, ..., 4)``.
    """
    padded, place = F.pad(score, (1, 1), value=2.0), best[..., None] - SHORTEST_LAG
    peak = (score > padded[..., :-2]) & (score >= padded[..., 2:])
    peak = peak if allowed is None else peak & allowed
    height, index = score.where(peak, -9.0).scatter(-1, place, -9.0).topk(_CHALLENGERS)
    own, rival = score.gather(-1, place), index + SHORTEST_LAG
    longer = index > place
    ratio = rival.maximum(best[..., None]) / rival.minimum(best[..., None])
    multiple = ratio.round()
    heights = own.where(longer, height), height.where(longer, own)
    inputs = torch.stack([*heights, 1 / multiple, ratio - multiple])
    return rival, height > own - margin, inputs[None]


def settle(octave: Perceptrons, score: Tensor, best: Tensor, allowed: Tensor | None) -> Tensor:
    """Let the octave network compare ``best`` with peaks of similar score. Give the winner."""
    rival, close, inputs = challenges(score, best, allowed, CHALLENGE_MARGIN)
    verdict = octave(inputs)[0] * (rival - best[..., None]).sign() * close
    strength, winner = verdict.max(-1, keepdim=True)
    return rival.gather(-1, winner)[..., 0].where(strength[..., 0] > 0, best)
