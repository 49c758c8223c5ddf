"""The layers of ``Stack`` and ``FrameStack`` on a GPU. Each kernel reads the state once."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from cochsep.runtime.kernel_products import add_product

_TILE_VALUES = 2048


@triton.jit(do_not_specialize=["frames", "places", "dilation"])
def _layer(
    state: tl.tensor,
    valid: tl.tensor,
    mean: tl.tensor,
    variance: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    weights: tl.tensor,
    bias: tl.tensor,
    result: tl.tensor,
    frames: tl.tensor,
    places: tl.tensor,
    dilation: tl.tensor,
    epsilon: tl.constexpr,
    width: tl.constexpr,
    padded_width: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """Answer a ``tile`` of one recording's cells, with a matrix product for each of nine taps."""
    tiles = tl.cdiv(frames * places, tile)
    row = (tl.program_id(0) // tiles).to(tl.int64)
    cell = (tl.program_id(0) % tiles * tile + tl.arange(0, tile))[:, None]
    frame, place = cell // places, cell % places
    inputs, value = tl.arange(0, padded_width)[:, None], tl.arange(0, padded_width)[None, :]
    real = value < width
    offset = (row * frames * places + cell) * width + value
    scale = tl.load(gain + value, real, 0.0)
    scale /= tl.sqrt_rn(tl.load(variance + value, real, 1.0) + epsilon)
    moved = tl.load(shift + value, real, 0.0) - tl.load(mean + value, real, 0.0) * scale
    total = tl.zeros([tile, padded_width], tl.float32)
    for tap in range(9):
        later, higher = (tap // 3 - 1) * dilation, tap % 3 - 1
        inside = (frame + later >= 0) & (frame + later < frames)
        inside &= (place + higher >= 0) & (place + higher < places)
        kept = tl.load(valid + row * frames + frame + later, inside, 0.0)
        near = tl.load(state + offset + (later * places + higher) * width, inside & real, 0.0)
        active = tl.maximum((near * scale + moved) * kept, 0.0)
        weight = tl.load(
            weights + (tap * width + inputs) * width + value, (inputs < width) & real, 0.0
        )
        total = add_product(active, weight, total)
    own = (frame < frames) & real
    total += tl.load(bias + value, real, 0.0) + tl.load(state + offset, own, 0.0)
    tl.store(result + offset, total, own)


def residual_layer(
    state: Tensor, valid: Tensor | None, norm: nn.BatchNorm2d, convolution: nn.Conv2d
) -> Tensor:
    """See ``layers._residual_layer``. The norm uses its stored statistics."""
    batch, frames, places, width = state.shape
    padded_width = max(16, triton.next_power_of_2(width))
    tile, result = max(16, _TILE_VALUES // padded_width), torch.empty_like(state)
    _layer[(batch * triton.cdiv(frames * places, tile),)](
        *(state, state.new_ones(batch, frames) if valid is None else valid),
        *(norm.running_mean, norm.running_var, norm.weight, norm.bias),
        *(convolution.weight.permute(2, 3, 1, 0).contiguous(), convolution.bias, result),
        *(frames, places, convolution.dilation[0]),
        *(norm.eps, width, padded_width, tile),
        num_stages=1,  # Eight of nine reads hit the cache, so fetching ahead only adds work.
    )
    return result


@triton.jit(do_not_specialize=["frames", "places", "step"])
def _taps(
    state: tl.tensor,
    valid: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    result: tl.tensor,
    frames: tl.tensor,
    places: tl.tensor,
    step: tl.tensor,
    epsilon: tl.constexpr,
    width: tl.constexpr,
    padded_width: tl.constexpr,
) -> None:
    """Write one cell's three taps."""
    cell, value = tl.program_id(0).to(tl.int64), tl.arange(0, padded_width)
    frame, real = cell // places % frames, value < width
    for tap in tl.static_range(3):
        later = (tap - 1) * step
        inside = (frame + later >= 0) & (frame + later < frames)
        near = tl.load(state + (cell + later * places) * width + value, real & inside, 0.0)
        centred = tl.where(real, near - tl.sum(near) / width, 0.0)
        normal = centred * tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
        normal = normal * tl.load(gain + value, real, 0.0) + tl.load(shift + value, real, 0.0)
        active = 0.5 * normal * (1 + tl.erf(normal * 0.5**0.5))
        kept = tl.load(valid + cell // places + later, inside, 0.0)
        tl.store(result + (3 * cell + tap) * width + value, active * kept, real)


def frame_taps(state: Tensor, valid: Tensor | None, norm: nn.LayerNorm, step: int) -> Tensor:
    """See ``layers._frame_taps``."""
    batch, frames, places, width = state.shape
    result = state.new_empty(batch, frames, places, 3 * width)
    _taps[(batch * frames * places,)](
        *(state, state.new_ones(batch, frames) if valid is None else valid),
        *(norm.weight, norm.bias, result, frames, places, step),
        *(norm.eps, width, triton.next_power_of_2(width)),
        num_warps=1,
    )
    return result
