"""Viterbi's algorithm over states of zero, one and two pitches that move independently."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.runtime.compute import Fused

_Scores = tuple[Tensor, Tensor, Tensor]


def _move(scores: Tensor, moves: Tensor) -> Tensor:
    """Step one pitch: ``(..., other, old)`` and ``(..., old, new)`` give ``(..., new, other)``."""
    return (moves[:, :, :, None] + scores.mT.contiguous()[:, :, None]).amax(1)


def _best(none: Tensor, one: Tensor, two: Tensor) -> Tensor:
    """Number the best state: no pitch is 0, then come the single pitches, then the pairs."""
    return torch.cat([none[:, None], one, two.flatten(1)], 1).argmax(1)


def _states(bins: int, device: torch.device) -> Tensor:
    """Give the two candidates of each such number. One past the last means absent."""
    each = torch.arange(bins, device=device)
    single = F.pad(each[:, None], (0, 1, 1, 0), value=bins)
    return torch.cat(
        [single, torch.stack(torch.meshgrid(each, each, indexing="ij"), -1).view(-1, 2)]
    )


def _advance(scores: _Scores, moves: Tensor, changes: list[tuple[Tensor, ...]]) -> _Scores:
    """Score the best transition into each state. A pair moves one pitch at a time."""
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


def _predecessor(scores: _Scores, moves: Tensor, entry: Tensor, state: Tensor) -> Tensor:
    """Recompute one state's best predecessor, which costs less than storing all backpointers."""
    (none, one, two), (from_none, from_one, from_two) = scores, entry.unbind(1)
    # An absent pitch costs nothing to reach.
    first, second = moves.gather(2, state[:, None].expand(-1, one.shape[1], -1)).unbind(2)
    either = torch.where(state[:, 1:] < one.shape[1], first.maximum(second), first)
    pairs = two + (first + from_two[:, None])[:, :, None] + second[:, None]
    return _best(none + from_none, one + either + from_one[:, None], pairs)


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
    history, table = [first], [row.unbind() for row in changes]
    for scores, move in zip(later, moves.unbind(1), strict=True):
        arriving = _advance(history[-1], move, table)
        history.append((scores[0] + arriving[0], scores[1] + arriving[1], scores[2] + arriving[2]))
    states = _states(one.shape[2], one.device)
    entries = changes.T[(states < one.shape[2]).sum(1)]
    path = [_best(*history.pop())]
    for move in reversed(F.pad(moves, (0, 1)).unbind(1)):
        entry, state = entries.index_select(0, path[-1]), states.index_select(0, path[-1])
        path.append(_predecessor(history.pop(), move, entry, state))
    return states[torch.stack(path[::-1], 1)]


best_path = Fused(_best_path, "cochsep.pitch.viterbi_kernel.best_path")
