"""Viterbi's algorithm over zero, one and two pitches: each program decodes one window."""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _move(
    scores: tl.tensor, moves: tl.tensor, bins: tl.constexpr, width: tl.constexpr
) -> tl.tensor:
    """Step one pitch: ``(other, old)`` and ``(old, new)`` in memory give ``(new, other)``."""
    place, never = tl.arange(0, width), -float("inf")
    best = tl.full([width, width], never, tl.float32)
    for old in range(bins):
        steps = tl.load(moves + old * bins + place, place < bins, never)
        held = tl.load(scores + place * bins + old, place < bins, never)
        best = tl.maximum(best, steps[:, None] + held[None, :])
    return best


@triton.jit
def _forward(
    none: tl.tensor,
    one: tl.tensor,
    two: tl.tensor,
    moves: tl.tensor,
    changes: tl.tensor,
    scratch: tl.tensor,
    frames: tl.constexpr,
    bins: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Add to each frame's scores, in place, the best transition into each."""
    place, never = tl.arange(0, width), -float("inf")
    real = place < bins
    pair, both_real = place[:, None] * bins + place[None, :], real[:, None] & real[None, :]
    empty, alone = tl.load(none), tl.load(one + place, real, never)
    pairs = tl.load(two + pair, both_real, never)
    for frame in range(1, frames):
        move = moves + (frame - 1) * bins * bins
        half = _move(two + (frame - 1) * bins * bins, move, bins, width)
        tl.store(scratch + pair, half, both_real)
        tl.debug_barrier()
        single = tl.max(alone[:, None] + tl.load(move + pair, both_real, never), 0)
        ended = tl.maximum(
            tl.max(alone) + tl.load(changes + 3), tl.max(pairs) + tl.load(changes + 6)
        )
        stays = tl.maximum(single + tl.load(changes + 4), tl.max(half, 1) + tl.load(changes + 7))
        joined = tl.maximum(single + tl.load(changes + 5), empty + tl.load(changes + 2))
        moved = _move(scratch, move, bins, width) + tl.load(changes + 8)
        pairs = tl.maximum(moved, tl.maximum(joined[:, None], joined[None, :]))
        pairs += tl.load(two + frame * bins * bins + pair, both_real, never)
        alone = tl.maximum(stays, empty + tl.load(changes + 1))
        alone += tl.load(one + frame * bins + place, real, never)
        empty = tl.maximum(ended, empty + tl.load(changes)) + tl.load(none + frame)
        # Threads hold copies of a value, so all must have read it before one writes.
        tl.debug_barrier()
        tl.store(none + frame, empty)
        tl.store(one + frame * bins + place, alone, real)
        tl.store(two + frame * bins * bins + pair, pairs, both_real)
        tl.debug_barrier()


@triton.jit
def _kernel(
    none: tl.tensor,
    one: tl.tensor,
    two: tl.tensor,
    moves: tl.tensor,
    changes: tl.tensor,
    scratch: tl.tensor,
    path: tl.tensor,
    frames: tl.constexpr,
    bins: tl.constexpr,
    width: tl.constexpr,
) -> None:
    window = tl.program_id(0).to(tl.int64)
    none += window * frames
    one += window * frames * bins
    two += window * frames * bins * bins
    moves += window * (frames - 1) * bins * bins
    path += window * frames * 2
    _forward(none, one, two, moves, changes, scratch + window * bins * bins, frames, bins, width)

    place, never = tl.arange(0, width), -float("inf")
    real = place < bins
    pair, both_real = place[:, None] * bins + place[None, :], real[:, None] & real[None, :]
    leading, trailing = tl.full([], bins, tl.int32), tl.full([], bins, tl.int32)
    for back in range(frames):
        frame = frames - 1 - back
        count = (leading < bins).to(tl.int32) + (trailing < bins).to(tl.int32)
        column = moves + frame * bins * bins + place * bins
        first = tl.load(column + leading, real & (leading < bins), 0.0)
        second = tl.load(column + trailing, real & (trailing < bins), 0.0)
        either = tl.where(count == 2, tl.maximum(first, second), first)
        # No transition follows the last frame.
        empty = tl.load(none + frame) + tl.load(changes + count, back > 0, 0.0)
        alone = tl.load(one + frame * bins + place, real, never) + either
        alone += tl.load(changes + 3 + count, back > 0, 0.0)
        first += tl.load(changes + 6 + count, back > 0, 0.0)
        pairs = tl.load(two + frame * bins * bins + pair, both_real, never) + first[:, None]
        pairs += second[None, :]
        row = tl.argmax(tl.max(pairs, 1), 0)
        partner = tl.argmax(tl.max(tl.where(place[:, None] == row, pairs, never), 0), 0)
        double = tl.max(pairs) > tl.maximum(tl.max(alone), empty)
        leading = tl.where(double, row, tl.where(tl.max(alone) > empty, tl.argmax(alone, 0), bins))
        trailing = tl.where(double, partner, bins)
        tl.store(path + 2 * frame, leading)
        tl.store(path + 2 * frame + 1, trailing)


def best_path(none: Tensor, one: Tensor, two: Tensor, moves: Tensor, changes: Tensor) -> Tensor:
    """See ``pitch.viterbi``."""
    windows, frames, bins = one.shape
    path = torch.empty(windows, frames, 2, dtype=torch.long, device=one.device)
    scores, scratch = (
        (part.clone() for part in (none, one, two)),
        one.new_empty(windows, bins, bins),
    )
    _kernel[(windows,)](
        *scores, moves, changes, scratch, path, frames, bins, triton.next_power_of_2(bins)
    )
    return path
