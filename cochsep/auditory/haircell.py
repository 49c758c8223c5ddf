"""The Meddis (1988) inner hair cell, as a scan over blocks of samples."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.runtime.compute import Compiled, at_least_float32, large_empty

RMS_AT_80_DB = 1e4
"""The cell's input scale: an RMS of 1 is 0 dB."""

_THRESHOLD = 3.0  # A
_SATURATION = 300.0  # B
_MAX_RELEASE = 2000.0 / SAMPLE_RATE  # g; this and the next four are rates per sample.
_REPLENISH = 5.05 / SAMPLE_RATE  # y
_LOSS = 2500.0 / SAMPLE_RATE  # l
_REUPTAKE = 6580.0 / SAMPLE_RATE  # r
_REPROCESS = 66.31 / SAMPLE_RATE  # x
_SPIKES_PER_S = 48_000.0  # h
_STEPS = 16


def _resting_state() -> tuple[float, float, float]:
    release = _MAX_RELEASE * _THRESHOLD / (_THRESHOLD + _SATURATION)
    cleft = _REPLENISH * release / (_LOSS * release + _REPLENISH * (_LOSS + _REUPTAKE))
    return cleft * (_LOSS + _REUPTAKE) / release, cleft, cleft * _REUPTAKE / _REPROCESS


_RESTING_STATE = _resting_state()
RESTING_RATE = _RESTING_STATE[1] * _SPIKES_PER_S


def at_80_db(response: Tensor, center_hz: Tensor, rms: float = RMS_AT_80_DB) -> Tensor:
    """Apply the middle ear to a bank's response, and scale it as if its input had this ``rms``."""
    return response * (rms * middle_ear_gain(center_hz)).to(response.dtype)[:, None]


def _steps(releases: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Take an Euler step for each of the release rates ``(16, lanes)``.

    The state is the free pool, the cleft and the store, ``(3, columns, lanes)``. Only the last
    column is replenished. Give the new state, and that column's cleft, ``(16, lanes)``.
    """
    free, cleft, store = state.unbind()
    supply = F.pad(free.new_full((1, 1), _REPLENISH), (0, 0, len(free) - 1, 0))
    clefts = []
    for release in releases.unbind():
        left = free.addcmul(release, free, value=-1).add_(supply)
        free, cleft, store = (
            left.add_(free, alpha=-_REPLENISH).add_(store, alpha=_REPROCESS),
            cleft.add(cleft, alpha=-_LOSS - _REUPTAKE).addcmul_(release, free),
            store.add(store, alpha=-_REPROCESS).add_(cleft, alpha=_REUPTAKE),
        )
        clefts.append(cleft[-1])
    return torch.stack([free, cleft, store]), torch.stack(clefts)


def _follow(releases: Tensor, state: Tensor) -> Tensor:
    """Give only the new state."""
    return _steps(releases, state)[0]


# It pays to compile after the work of five minutes of audio in 128 channels.
_compiled_steps = Compiled(_steps, worth=300 * SAMPLE_RATE * 128)
_compiled_follow = Compiled(_follow)


def _release_rates(blocks: Tensor, lanes: int) -> Tensor:
    """Map responses ``(blocks, samples)`` to ``(samples / 16, 16, lanes)``."""
    drive = (F.pad(blocks, (0, 0, 0, lanes - len(blocks))).T.contiguous() + _THRESHOLD).relu_()
    return (drive / (drive + _SATURATION)).mul_(_MAX_RELEASE).view(-1, _STEPS, lanes)


def _affine_maps(releases: Tensor, follow: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Follow a unit of each state through a block, and the supply from empty: ``(3, 4, lanes)``."""
    identity = torch.eye(3, 4, dtype=releases.dtype, device=releases.device)
    columns = identity[..., None].repeat(1, 1, releases.shape[-1])
    for some in releases.unbind():
        columns = follow(some, columns)
    return columns


def _starts(maps: Tensor) -> Tensor:
    """Carry the resting state across maps ``(3, 4, rows, blocks)``: ``(3, rows, blocks)``."""
    starts = [torch.stack([torch.full_like(maps[0, 0, :, 0], value) for value in _RESTING_STATE])]
    for block in maps.movedim(-1, 0).contiguous().unbind()[:-1]:
        starts.append((block[:, :3] * starts[-1]).sum(1) + block[:, 3])
    return torch.stack(starts, -1)


def hair_cell(response: Tensor) -> Tensor:
    """Turn filter outputs into the firing rates of the auditory nerve.

    At 16 kHz the model's clamps never act: no state can go negative, and the cleft loses
    transmitter too fast for the pool to overfill. Each step is therefore affine in the state, and
    ``n`` samples need about ``3 sqrt(n)`` steps: find each block's affine map, carry the state
    across the blocks, then run all blocks from their true starts.

    Args:
        response: ``(..., samples)`` at 16 kHz, where an RMS of 1 is 0 dB; see ``at_80_db``.

    Returns:
        Spikes per second, of the same shape. Each cell starts at rest.

    Example:
        >>> round(hair_cell(torch.zeros(100))[-1].item(), 1)
        50.3
    """
    samples, device = response.shape[-1], response.device
    size = _STEPS * math.ceil(math.sqrt(samples) / _STEPS)
    blocks = F.pad(at_least_float32(response), (0, -samples % size)).reshape(-1, size)
    compiled = _compiled_steps.wanted(blocks)
    follow, steps = (_compiled_follow, _compiled_steps) if compiled else (_follow, _steps)
    lanes = len(blocks) if blocks.requires_grad else 8192 if device.type == "cpu" else 2**17
    # Compiled code always gets the same number of lanes.
    tiles = [_release_rates(part, lanes if compiled else len(part)) for part in blocks.split(lanes)]
    maps = torch.cat([_affine_maps(tile, follow) for tile in tiles], -1)[..., : len(blocks)]
    starts = _starts(maps.unflatten(-1, (-1, math.ceil(samples / size)))).view(3, 1, -1)
    rates = large_empty(blocks, *blocks.shape)
    for first, tile in zip(range(0, len(blocks), lanes), tiles, strict=True):
        state = starts[..., first : first + lanes]
        count, clefts = state.shape[-1], []
        state = F.pad(state, (0, tile.shape[-1] - count)).contiguous()
        for some in tile.unbind():
            state, more = steps(some, state)
            clefts.append(more)
        rates[first : first + count] = torch.cat(clefts).T.contiguous()[:count].mul_(_SPIKES_PER_S)
    return rates.view(*response.shape[:-1], -1)[..., :samples]
