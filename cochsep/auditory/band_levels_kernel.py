"""The recurrence of ``band_levels`` on a GPU, with its state in registers for a whole stretch."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from cochsep.auditory.band_levels import BLOCK, REACH_HOPS, BandLevels
from cochsep.auditory.frames import HOP_SAMPLES, frame_count
from cochsep.auditory.gammatone import TAPS

_STRETCH_HOPS = 100
_WARM_UP_HOPS = -(-TAPS // HOP_SAMPLES)  # After these, a start from rest has been forgotten.
_LANES = 4  # A thread takes one band of this many signals, so they share its reads of the table.
_FRAMES = 8


@triton.jit
def _turned(
    real: tl.tensor, imaginary: tl.tensor, cos: tl.tensor, sin: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return real * cos - imaginary * sin, real * sin + imaginary * cos


@triton.jit(do_not_specialize=["rows", "hops"])
def _summarise(
    signals: tl.tensor,
    lengths: tl.tensor,
    table: tl.tensor,
    polynomials: tl.tensor,
    shares: tl.tensor,
    summaries: tl.tensor,
    rows: tl.tensor,
    hops: tl.tensor,
    bands: tl.constexpr,
    lanes: tl.constexpr,
    stretch: tl.constexpr,
    warm_up: tl.constexpr,
    size: tl.constexpr,
    blocks: tl.constexpr,
) -> None:
    """Write each hop's eight summaries, ``(rows, hops, 8, bands)``. Blocks have this ``size``."""
    # Lanes past the last row repeat it.
    row = tl.minimum(tl.program_id(0) * lanes + tl.arange(0, lanes), rows - 1).to(tl.int64)[:, None]
    band, summary = tl.arange(0, bands)[None, :], tl.arange(0, 8)[:, None, None]
    signal, end = signals + row * hops * blocks * size, tl.load(lengths + row).to(tl.int32)
    cos, sin = (
        tl.load(table + 4 * size * bands + band),
        tl.load(table + (4 * size + 1) * bands + band),
    )
    zero = tl.zeros([lanes, bands], tl.float32)
    r1, r2, r3, r4, i1, i2, i3, i4 = zero, zero, zero, zero, zero, zero, zero, zero
    first = tl.program_id(1) * stretch
    hop, last = tl.maximum(first - warm_up, 0), tl.minimum(first + stretch, hops)
    while hop < last:
        sums = tl.zeros([8, lanes, bands], tl.float32)
        for block in range(blocks):
            m0, m1, m2, m3, m4 = zero, zero, zero, zero, zero
            for n in tl.range(size, loop_unroll_factor=8):
                time = (hop * blocks + block) * size + n
                sample, entry = tl.load(signal + time), table + 4 * n * bands
                r1 += sample * tl.load(entry + band)
                i1 += sample * tl.load(entry + bands + band)
                r2, i2 = r2 + r1, i2 + i1
                output = (r4 + r2 * (1 / 6)) * tl.load(entry + 2 * bands + band)
                output += (i4 + i2 * (1 / 6)) * tl.load(entry + 3 * bands + band)
                r3, i3 = r3 + r2, i3 + i2
                r4, i4 = r4 + r3, i4 + i3
                magnitude, weights = tl.where(time < end, tl.abs(output), 0.0), polynomials + 5 * n
                m0 += magnitude * tl.load(weights)
                m1 += magnitude * tl.load(weights + 1)
                m2 += magnitude * tl.load(weights + 2)
                m3 += magnitude * tl.load(weights + 3)
                m4 += magnitude * tl.load(weights + 4)
            r1, i1 = _turned(r1, i1, cos, sin)
            r2, i2 = _turned(r2, i2, cos, sin)
            r3, i3 = _turned(r3, i3, cos, sin)
            r4, i4 = _turned(r4, i4, cos, sin)
            share = shares + (block * 8 + summary) * 6 * bands + band[None]
            sums += m0[None] * tl.load(share + bands)
            sums += m1[None] * tl.load(share + 2 * bands)
            sums += m2[None] * tl.load(share + 3 * bands)
            sums += m3[None] * tl.load(share + 4 * bands)
            sums += m4[None] * tl.load(share + 5 * bands)
        place = ((row[None] * hops + hop) * 8 + summary) * bands + band[None]
        tl.store(summaries + place, sums, hop >= first)
        hop += 1


@triton.jit(do_not_specialize=["hops"])
def _low_pass(
    summaries: tl.tensor,
    phases: tl.tensor,
    levels: tl.tensor,
    hops: tl.tensor,
    bands: tl.constexpr,
    frames: tl.constexpr,
    reach: tl.constexpr,
    phase_stride: tl.constexpr,
) -> None:
    """Weight the summaries of the hops within ``reach`` of each frame."""
    tiles = tl.cdiv(hops + 1, frames)
    row, band = (tl.program_id(0) // tiles).to(tl.int64), tl.arange(0, bands)[None, :]
    frame = (tl.program_id(0) % tiles * frames + tl.arange(0, frames))[:, None]
    total = tl.zeros([frames, bands], tl.float32)
    for phase in range(2 * reach + 1):
        hop = frame + reach - phase
        first, real = summaries + (row * hops + hop) * 8 * bands + band, (hop >= 0) & (hop < hops)
        for summary in tl.static_range(8):
            weight = tl.load(phases + phase * phase_stride + summary)
            total += weight * tl.load(first + summary * bands, real, 0.0)
    tl.store(levels + (row * (hops + 1) + frame) * bands + band, total, frame <= hops)


def band_levels(signals: Tensor, lengths: Tensor, bank: BandLevels) -> Tensor:
    """See ``BandLevels.forward``."""
    (rows, samples), bands = signals.shape, bank.table.shape[-1]
    hops = frame_count(samples) - 1
    if missing := hops * HOP_SAMPLES - samples:
        signals = F.pad(signals, (0, missing))
    summaries = signals.new_empty(rows, hops, 8, bands)
    _summarise[(triton.cdiv(rows, _LANES), triton.cdiv(hops, _STRETCH_HOPS))](
        *(signals, lengths.clamp_max(samples).to(torch.int32)),
        *(bank.table.float(), bank.polynomials.float(), bank.shares.float(), summaries),
        *(rows, hops),
        *(bands, _LANES, _STRETCH_HOPS, _WARM_UP_HOPS, BLOCK, HOP_SAMPLES // BLOCK),
        num_warps=2,
    )
    levels, phases = signals.new_empty(rows, hops + 1, bands), bank.phases.float()
    _low_pass[(rows * triton.cdiv(hops + 1, _FRAMES),)](
        summaries, phases, levels, hops, bands, _FRAMES, REACH_HOPS, phases.shape[1]
    )
    return levels
