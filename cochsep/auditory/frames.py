"""The one time grid: at 16 kHz, frame ``m`` covers samples ``[160 (m - 1), 160 (m + 1))``."""

from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.runtime.compute import is_traced

SAMPLE_RATE = 16_000
HOP_SAMPLES = 160
FRAME_SAMPLES = 320
FRAME_RATE = SAMPLE_RATE // HOP_SAMPLES

STEP_SAMPLES = 10
"""Slow signals, such as average firing rates, are kept at one step in this many samples."""
STEP_RATE = SAMPLE_RATE // STEP_SAMPLES
STEPS_PER_HOP = HOP_SAMPLES // STEP_SAMPLES

Count = TypeVar("Count", int, Tensor)


def frame_count(samples: Count, hop: int = HOP_SAMPLES) -> Count:
    """Count the frames that it takes for every sample to lie in two of them."""
    return (samples + hop - 1) // hop + 1


def frame_times_s(frames: int, device: torch.device | None = None) -> Tensor:
    """Give the centre of each frame in seconds, as float64."""
    return torch.arange(frames, dtype=torch.float64, device=device) / FRAME_RATE


def within(lengths: Tensor, size: int) -> Tensor:
    """Mark the positions before each length: ``(...)`` to boolean ``(..., size)``."""
    return torch.arange(size, device=lengths.device) < lengths[..., None]


def sliding(signal: Tensor, size: int, hop: int) -> Tensor:
    """Equal ``signal.unfold(-1, size, hop)``. torch cannot export that view with a free length."""
    if not is_traced():
        return signal.unfold(-1, size, hop)
    firsts = hop * torch.arange((signal.shape[-1] - size) // hop + 1, device=signal.device)
    return signal[..., firsts[:, None] + torch.arange(size, device=signal.device)]


def windows(signal: Tensor, size: int, *, hop: int = HOP_SAMPLES, history: int = 0) -> Tensor:
    """View a window centred on each frame, with zeros beyond the signal's ends.

    Args:
        signal: ``(..., samples)``.
        size: Even window length, in samples.
        hop: Samples per frame, for a signal at another rate than 16 kHz.
        history: Further samples to include before each window.

    Returns:
        ``(..., frames, history + size)``.
    """
    padded = F.pad(signal, (size // 2 + history, size // 2 + hop - 1))
    return sliding(padded, history + size, hop)


def first_samples(signal: Tensor, samples: int) -> Tensor:
    """Equal ``signal[..., :samples]``. torch cannot export that slice with a free length."""
    if is_traced():
        return signal.index_select(-1, torch.arange(samples, device=signal.device))
    return signal[..., :samples]


def hop_sums(values: Tensor, hop: int = HOP_SAMPLES) -> Tensor:
    """Sum consecutive runs of ``hop`` samples: ``(..., samples)`` to ``(..., hops)``."""
    if missing := -values.shape[-1] % hop:
        values = F.pad(values, (0, missing))
    return torch.unflatten(values, -1, (-1, hop)).sum(-1)


def frame_sums(hops: Tensor) -> Tensor:
    """Add the two hops that make each frame: ``(..., hops)`` to ``(..., frames)``."""
    return F.pad(hops, (1, 0)) + F.pad(hops, (0, 1))


def fade(before: Tensor, after: Tensor, hop: int = HOP_SAMPLES) -> Tensor:
    """Overlap-add raised cosines: pass, within each hop, from one frame's value to the next's.

    Both arguments are ``(..., hops, hop)`` or ``(..., hops, 1)``; the result is ``(..., samples)``.
    """
    rise = torch.hann_window(2 * hop, dtype=before.dtype, device=before.device)
    return torch.addcmul(before, after - before, rise[:hop]).flatten(-2)


def local_mean(values: Tensor, weights: Tensor, radius: int) -> Tensor:
    """Divide Hann-weighted sums of ``values`` by those of ``weights``, within ``radius`` frames.

    The sums are direct, not running, so a loud passage leaves no rounding error behind it.
    Where every weight in reach is zero, the result is zero.
    """
    window = torch.hann_window(2 * radius + 2, dtype=values.dtype, device=values.device)[1:]
    # Column k is the window, k frames late, so that one matrix product smooths a run of frames.
    run = 64
    shifted = F.pad(window, (run - 1, run - 1)).unfold(0, 2 * radius + run, 1).flip(0).T

    def smooth(series: Tensor) -> Tensor:
        frames = series.shape[-1]
        runs = F.pad(series, (radius, radius + -frames % run)).unfold(-1, len(shifted), run)
        return (runs.contiguous() @ shifted).flatten(-2)[..., :frames]

    return smooth(values) / smooth(weights).clamp_min(torch.finfo(values.dtype).tiny)
