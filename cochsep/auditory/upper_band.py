"""What a recording holds above the 8 kHz of the analysis, and each source's part of it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE
from cochsep.auditory.resampling import REACH_SAMPLES, resample, shared_instant
from cochsep.auditory.spectrogram import power_of, spectrogram

# From 5 kHz to where resampling starts to cut. What leads here mostly leads further up.
_TOP_BINS = slice(5000 * FRAME_SAMPLES // SAMPLE_RATE, 7500 * FRAME_SAMPLES // SAMPLE_RATE)


def split_bands(audio: Tensor, sample_rate: int) -> tuple[Tensor, Tensor]:
    """Give ``(samples,)`` at 16 kHz, and what that conversion loses, at ``sample_rate``.

    The first and the last sample are held beyond the ends, so that an offset makes no click.
    """
    skipped, margin = (-index for index in shared_instant(-2 * REACH_SAMPLES, sample_rate))
    held = F.pad(audio[None], (margin, margin), "replicate")[0]
    lower = resample(held, sample_rate, SAMPLE_RATE)
    restored = resample(lower, SAMPLE_RATE, sample_rate).narrow(0, margin, len(audio))
    return lower[skipped:-skipped], audio - restored


def upper_shares(sources: Tensor, mixture: Tensor) -> Tensor:
    """Give the gain that each source has on the mixture at the top of the analysed band.

    Args:
        sources: ``(sources, samples)`` at 16 kHz.
        mixture: ``(samples,)``.

    Returns:
        ``(sources, frames)``, from 0 to 1. Sources that sum to the mixture get gains that sum to 1.
    """
    parts, whole = (
        spectrogram(signal.double(), FRAME_SAMPLES)[..., _TOP_BINS] for signal in (sources, mixture)
    )
    power = power_of(whole).sum(-1).clamp_min(torch.finfo(torch.float64).tiny)
    return ((parts * whole.conj()).real.sum(-1) / power).clamp(0, 1).to(sources.dtype)


def at_samples(gains: Tensor, first: int, count: int, sample_rate: int, frame: int) -> Tensor:
    """Interpolate ``(..., frames)``, from ``frame`` on, at ``count`` samples from ``first``."""
    ticks = torch.arange(first, first + count, device=gains.device) * FRAME_RATE
    before = (ticks // sample_rate - frame).clamp_max(gains.shape[-1] - 2)
    between = (ticks % sample_rate).to(gains.dtype) / sample_rate
    return gains[..., before].lerp(gains[..., before + 1], between)
