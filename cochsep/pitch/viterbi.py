"""Viterbi's algorithm over states of zero, one and two pitches that move independently."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.compute import Fused

_Scores = tuple[Tensor, Tensor, Tensor]


def _move(scores: Tensor, moves: Tensor) -> Tensor:
    """Step one pitch: ``(..., other, old)`` and ``(..., old, new)`` give ``(..., new, other)``."""
    return (moves[:, :, :, None] + scores.mT.contiguous()[:, :, None]).amax(1)


def _best(none: Tensor, one: Tensor, two: Tensor) -> Tensor:
    """Find the best state, as two candidates ``(windows, 2)``; one past the last means absent."""
    absent = one.shape[1]
    one_score, single = one.max(1)
    two_score, first = two.amax(2).max(1)
    second = two.gather(1, first[:, None, None].expand(-1, 1, absent))[:, 0].argmax(1)
    count = torch.stack([none, one_score, two_score]).argmax(0)
    leading = torch.where(count == 2, first, single.where(count == 1, absent))
    return torch.stack([leading, second.where(count == 2, absent)], 1)


def _advance(scores: _Scores, moves: Tensor, changes: list[tuple[Tensor, ...]]) -> _Scores:
    """Score the best way into each state. A pair moves one pitch at a time."""
    (none, one, two), (from_none, from_one, from_two) = scores, changes
    half_moved = _move(two, moves)
    single, survivor = (one[:, :, None] + moves).amax(1), half_moved.amax(2)
    ended = (one.amax(1) + from_one[0]).maximum(two.amax((1, 2)) + from_two[0])
    alone = (single + from_one[1]).maximum(survivor + from_two[1])
    joined = (single + from_one[2]).maximum(none[:, None] + from_none[2])
    both = _move(half_moved, moves) + from_two[2]
    return (
        ended.maximum(none + from_none[0]),
        alone.maximum(none[:, None] + from_none[1]),
        both.maximum(joined[:, :, None]).maximum(joined[:, None, :]),
    )


def _predecessor(scores: _Scores, moves: Tensor, entries: Tensor, state: Tensor) -> Tensor:
    """Find the way into one state again, which costs less than storing the way into all."""
    none, one, two = scores
    count = (state < one.shape[1]).sum(1)
    entry = entries[count]
    # An absent pitch costs nothing to reach.
    first, second = moves.gather(2, state[:, None].expand(-1, one.shape[1], -1)).unbind(2)
    either = torch.where(count[:, None] == 2, first.maximum(second), first)
    pairs = two + (first + entry[:, 2:])[:, :, None] + second[:, None, :]
    return _best(none + entry[:, 0], one + either + entry[:, 1:2], pairs)


def _best_path(none: Tensor, one: Tensor, two: Tensor, moves: Tensor, changes: Tensor) -> Tensor:
    """Decode windows of frames.

    Args:
        none: Log scores of no pitch, ``(windows, frames)``.
        one: Of one pitch, ``(windows, frames, bins)``.
        two: Of two, ``(windows, frames, bins, bins)``.
        moves: The log probability of each step, ``(windows, frames - 1, old bin, new bin)``.
        changes: Likewise from each pitch count to each, ``(3, 3)``.

    Returns:
        Each frame's bins, ``(windows, frames, 2)``. One past the last bin means absent.
    """
    first, *later = zip(none.unbind(1), one.unbind(1), two.unbind(1), strict=True)
    history, table, entries = [first], [row.unbind() for row in changes], changes.T
    for scores, move in zip(later, moves.unbind(1), strict=True):
        arriving = _advance(history[-1], move, table)
        history.append((scores[0] + arriving[0], scores[1] + arriving[1], scores[2] + arriving[2]))
    path = [_best(*history.pop())]
    for move in reversed(F.pad(moves, (0, 1)).unbind(1)):
        path.append(_predecessor(history.pop(), move, entries, path[-1]))
    return torch.stack(path[::-1], 1)


best_path = Fused(_best_path, "cochsep.pitch.viterbi_kernel.best_path")
