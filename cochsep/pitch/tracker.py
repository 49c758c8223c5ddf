"""A hidden Markov model over zero, one and two pitches, decoded by Viterbi's algorithm."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.compute import block_size
from cochsep.settings import PitchSettings

BLOCK_FRAMES = 50
"""Frames are decided in blocks of this many, counted from the recording's start."""
MARGIN_FRAMES = 15
"""Each block's path is decoded over this many further frames on both sides."""


class Salience(NamedTuple):
    """Log scores of every state. Each tensor starts with the axes ``(batch, frames)``."""

    none: Tensor
    """No pitch."""
    one: Tensor
    """One pitch, ``(..., bins)``."""
    two: Tensor
    """Two pitches, symmetric ``(..., bins, bins)``."""
    pitch_hz: Tensor
    """The frequency that each bin stands for in each frame, ``(..., bins)``."""


_Scores = tuple[Tensor, Tensor, Tensor]


def _log(probability: float) -> float:
    return math.log(probability) if probability > 0 else -math.inf


class PitchTracker(nn.Module):
    """Find the best path through any saliences.

    The pitch count follows ``settings.transitions``. A new pitch is uniform over the bins. A
    continuing one takes a Laplacian step of at most ``max_step`` bins, or jumps anywhere with
    probability ``jump``. Every recording and block is decoded at once, so the number of sequential
    steps does not grow with length.
    """

    moves: Tensor
    band: Tensor
    entries: Tensor

    def __init__(self, bins: int, settings: PitchSettings) -> None:
        super().__init__()
        self._reach = min(settings.max_step, bins - 1)
        self._jump = _log(settings.jump)
        self._changes = [
            [_log(p) - max(0, new - old) * math.log(bins) for new, p in enumerate(row)]
            for old, row in enumerate(settings.transitions)
        ]

        def log_density(step: Tensor) -> Tensor:
            scale = settings.step_scale
            laplacian = -(step - settings.step_mean).abs() / scale - math.log(2 * scale)
            return laplacian.where(step.abs() <= self._reach, -math.inf).clamp_min(self._jump)

        # moves[new, old], with a last row of zeros for a pitch that the new state does not have.
        moves = F.pad(log_density(torch.arange(bins)[:, None] - torch.arange(bins)), (0, 0, 0, 1))
        band = log_density(torch.arange(self._reach, -self._reach - 1, -1))
        self.register_buffer("moves", moves, persistent=False)
        self.register_buffer("band", band, persistent=False)
        self.register_buffer("entries", torch.tensor(self._changes).T, persistent=False)

    def forward(self, salience: Salience, audible: Tensor | None = None) -> Tensor:
        """Give the pitch in Hz, ``(batch, 2, frames)``, with 0 for none.

        A single pitch is in the first row; of two, the lower is. Frames that are not ``audible``
        ``(batch, frames)`` have no pitch, like those beyond the ends.
        """
        batch, frames, bins = salience.one.shape
        device, span = salience.one.device, BLOCK_FRAMES + 2 * MARGIN_FRAMES
        starts = torch.arange(0, frames, BLOCK_FRAMES, device=device) - MARGIN_FRAMES
        frame = starts[:, None] + torch.arange(span, device=device)
        index = (
            frame.clamp(0, frames - 1) + frames * torch.arange(batch, device=device)[:, None, None]
        )
        heard = ((frame >= 0) & (frame < frames)).expand_as(index)
        if audible is not None:
            heard = heard & audible.flatten()[index]
        flat = (salience.none.flatten(), salience.one.flatten(0, 1), salience.two.flatten(0, 1))
        count = block_size(len(self.band) * bins * bins, device)
        groups = zip(
            index.flatten(0, 1).split(count), heard.flatten(0, 1).split(count), strict=True
        )
        paths = torch.cat([self._decode(flat, *group) for group in groups])
        path = paths[:, MARGIN_FRAMES:-MARGIN_FRAMES].reshape(batch, -1, 2)[:, :frames]
        found = F.pad(salience.pitch_hz, (0, 1), value=math.inf).gather(-1, path)
        return found.sort(-1).values.nan_to_num(posinf=0.0).mT

    def _decode(self, salience: _Scores, index: Tensor, heard: Tensor) -> Tensor:
        """Decode windows of frames into ``(windows, frames, 2)`` bins; ``bins`` means absent."""
        barred = torch.where(heard, 0.0, -math.inf)
        history: list[_Scores] = []
        for step in range(index.shape[1]):
            none, one, two = (scores.index_select(0, index[:, step]) for scores in salience)
            none = none.where(heard[:, step], 0.0)
            one += barred[:, step, None]
            two += barred[:, step, None, None]
            if history:
                arriving = self._advance(*history[-1])
                none, one, two = none + arriving[0], one + arriving[1], two.add_(arriving[2])
            history.append((none, one, two))
        path = [self._best(*history.pop())]
        while history:
            path.append(self._predecessor(history.pop(), path[-1]))
        return torch.stack(path[::-1], 1)

    def _move(self, scores: Tensor) -> Tensor:
        """Let the pitch on the middle axis of ``(windows, bins, others)`` take its best step."""
        padded = F.pad(scores, (0, 0, self._reach, self._reach), value=-math.inf)
        moved = (padded.unfold(1, scores.shape[1], 1).mT + self.band[:, None, None]).amax(1)
        if self._jump == -math.inf:
            return moved
        return moved.maximum(scores.amax(1, keepdim=True) + self._jump)

    def _advance(self, none: Tensor, one: Tensor, two: Tensor) -> _Scores:
        """Score the best way into each state. Pitches move independently, so pairs separate."""
        from_none, from_one, from_two = self._changes
        first_moved = self._move(two).mT.contiguous()
        single, survivor = self._move(one[..., None])[..., 0], first_moved.amax(1)
        ended = (one.amax(1) + from_one[0]).maximum(two.amax((1, 2)) + from_two[0])
        alone = (single + from_one[1]).maximum(survivor + from_two[1])
        joined = (single + from_one[2]).maximum(none[:, None] + from_none[2])
        both = self._move(first_moved).add_(from_two[2])
        return (
            ended.maximum(none + from_none[0]),
            alone.maximum(none[:, None] + from_none[1]),
            both.maximum(joined[:, :, None]).maximum(joined[:, None, :]),
        )

    def _predecessor(self, scores: _Scores, state: Tensor) -> Tensor:
        """Find the way into one state again, which costs less than storing the way into all."""
        none, one, two = scores
        count = (state < one.shape[1]).sum(1)
        entry, (first, second) = self.entries[count], self.moves[state].unbind(1)
        either = torch.where(count[:, None] == 2, first.maximum(second), first)
        pairs = two + (first + entry[:, 2:])[:, :, None] + second[:, None, :]
        return self._best(none + entry[:, 0], one + either + entry[:, 1:2], pairs)

    @staticmethod
    def _best(none: Tensor, one: Tensor, two: Tensor) -> Tensor:
        bins = one.shape[1]
        one_score, single = one.max(1)
        two_score, first = two.amax(2).max(1)
        second = two.take_along_dim(first[:, None, None], 1)[:, 0].argmax(1)
        count = torch.stack([none, one_score, two_score]).argmax(0)
        leading = torch.where(count == 2, first, single.where(count == 1, bins))
        return torch.stack([leading, second.where(count == 2, bins)], 1)
