"""The Meddis hair cell: each thread takes one channel through time."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from cochsep.auditory import haircell

_ROWS = 32


@triton.jit
def _kernel(
    releases: tl.tensor,
    rates: tl.tensor,
    rows: int,
    samples: int,
    resting: tl.constexpr,
    constants: tl.constexpr,
    width: tl.constexpr,
) -> None:
    row = tl.program_id(0) * width + tl.arange(0, width)
    inside = row < rows
    free = tl.full([width], resting[0], tl.float32)
    cleft = tl.full([width], resting[1], tl.float32)
    store = tl.full([width], resting[2], tl.float32)
    place = row.to(tl.int64)
    for _ in tl.range(samples, loop_unroll_factor=16):
        released = tl.load(releases + place, inside, 0.0) * free
        reprocessed = constants[3] * store
        free += constants[0] * (1 - free) + reprocessed - released
        store += constants[2] * cleft - reprocessed
        cleft += released - (constants[1] + constants[2]) * cleft
        tl.store(rates + place, cleft, inside)
        place += rows


def clefts(releases: Tensor) -> Tensor:
    """See ``auditory.haircell``. Time comes first in memory, so that a warp reads neighbours."""
    by_time = releases.reshape(-1, releases.shape[-1]).T.contiguous()
    (samples, rows), result = by_time.shape, torch.empty_like(by_time)
    _kernel[(triton.cdiv(rows, _ROWS),)](
        by_time, result, rows, samples, haircell.RESTING_STATE, haircell.RATES, _ROWS, num_warps=1
    )
    return result.T.reshape(releases.shape)
