"""The Meddis (1988) inner hair cell, as a scan over blocks of samples."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.compute import Fused, at_least_float32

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


def _resting_state() -> tuple[float, float, float]:
    release = _MAX_RELEASE * _THRESHOLD / (_THRESHOLD + _SATURATION)
    cleft = _REPLENISH * release / (_LOSS * release + _REPLENISH * (_LOSS + _REUPTAKE))
    return cleft * (_LOSS + _REUPTAKE) / release, cleft, cleft * _REUPTAKE / _REPROCESS


RATES = (_REPLENISH, _LOSS, _REUPTAKE, _REPROCESS)
RESTING_STATE = _resting_state()
RESTING_RATE = RESTING_STATE[1] * _SPIKES_PER_S


def at_80_db(response: Tensor, center_hz: Tensor) -> Tensor:
    """Bring a bank's response to input of RMS 1 to the cell's scale, through the middle ear."""
    return response * (RMS_AT_80_DB * middle_ear_gain(center_hz)).to(response.dtype)[:, None]


def _step(state: list[Tensor], release: Tensor, supply: Tensor | float) -> list[Tensor]:
    """Take one Euler step of the free pool, the cleft and the store."""
    free, cleft, store = state
    released = release * free
    return [
        (free - released).sub_(free, alpha=_REPLENISH).add_(store, alpha=_REPROCESS).add_(supply),
        released.add(cleft, alpha=1 - _LOSS - _REUPTAKE),
        store.add(store, alpha=-_REPROCESS).add_(cleft, alpha=_REUPTAKE),
    ]


def _scan(release_rates: Tensor) -> Tensor:
    """Give the cleft's contents from the release rates ``(..., samples)``, starting at rest.

    At 16 kHz the model's clamps never act: no state can go negative, and the cleft loses
    transmitter too fast for the pool to overfill. Each step is therefore affine in the state, and
    ``n`` samples need about ``3 sqrt(n)`` steps: find each block's affine map, carry the state
    across the blocks, then run all blocks from their true starts.
    """
    samples = release_rates.shape[-1]
    size = math.isqrt(samples) + 1
    blocks = F.pad(release_rates, (0, -samples % size)).unflatten(-1, (-1, size))
    releases = blocks.movedim(-1, 0).contiguous().unbind()

    # Three columns follow a unit of each state; the fourth follows the supply from empty.
    identity = torch.eye(4, dtype=blocks.dtype, device=blocks.device)
    *columns, supply = identity.view(4, 4, *[1] * releases[0].ndim)
    columns = [column.expand(4, *releases[0].shape) for column in columns]
    supply = supply * _REPLENISH
    for release in releases:
        columns = _step(columns, release, supply)

    starts = [torch.stack([torch.full_like(releases[0][..., 0], v) for v in RESTING_STATE])]
    for block in torch.stack(columns).movedim(-1, 0).contiguous()[:-1]:
        starts.append((block[:, :3] * starts[-1]).sum(1) + block[:, 3])

    state, contents = list(torch.stack(starts, -1)), []
    for release in releases:
        state = _step(state, release, _REPLENISH)
        contents.append(state[1])
    return torch.stack(contents).movedim(0, -1).flatten(-2)[..., :samples]


clefts = Fused(_scan, "cochsep.auditory.haircell_kernel.clefts")


def hair_cell(response: Tensor) -> Tensor:
    """Turn filter outputs ``(..., samples)`` at 16 kHz into firing rates, in spikes/s."""
    drive = (at_least_float32(response) + _THRESHOLD).relu_()
    return clefts((drive / (drive + _SATURATION)).mul_(_MAX_RELEASE)) * _SPIKES_PER_S
