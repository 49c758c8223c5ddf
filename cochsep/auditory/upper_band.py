"""What a recording holds above the 8 kHz of the analysis, and each source's part of it."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, within
from cochsep.auditory.resampling import REACH_SAMPLES, margin, resample
from cochsep.auditory.spectrogram import power_of, spectrogram

# From 5 kHz to where resampling starts to cut. The strongest source here is usually so above too.
_TOP_BINS = slice(5000 * FRAME_SAMPLES // SAMPLE_RATE, 7500 * FRAME_SAMPLES // SAMPLE_RATE)
SPLIT_REACH_SAMPLES = 2 * REACH_SAMPLES
"""How far splitting the bands looks, at 16 kHz: it resamples twice."""


def at_full_band(
    sources: Mapping[str, Tensor], held: Tensor, lengths: Tensor, sample_rate: int
) -> dict[str, Tensor]:
    """Bring sources to the mixture's rate, each with its share of the band above 8 kHz.

    Args:
        sources: At 16 kHz. Either all are ``(batch, audio channels, samples)``, or all are
            ``(batch, samples)`` and come from the mean of the channels.
        held: The mixtures, ``(batch, audio channels, samples)``, as ``hold_ends`` gives them for
            ``SPLIT_REACH_SAMPLES``.
        lengths: The valid samples of the sources, ``(batch,)``.
        sample_rate: Of the mixtures.
    """
    signals = torch.stack(list(sources.values()))
    is_mono = signals.ndim == 3
    if is_mono:
        signals, held = signals[:, :, None], held.mean(1, keepdim=True)
    converted = resample(signals, SAMPLE_RATE, sample_rate)
    lower, upper = _split_bands(held, sample_rate)
    lower = _fit(lower, signals.shape[-1]) * within(lengths, signals.shape[-1])[:, None]
    shares = at_samples(_upper_shares(signals, lower), 0, converted.shape[-1], sample_rate, 0)
    converted = converted.addcmul(shares[:, :, None], _fit(upper, converted.shape[-1]))
    return dict(zip(sources, converted[:, :, 0] if is_mono else converted, strict=True))


def _fit(signal: Tensor, samples: int) -> Tensor:
    return F.pad(signal, (0, samples - signal.shape[-1]))


def _split_bands(held: Tensor, sample_rate: int) -> tuple[Tensor, Tensor]:
    """Give the audio at 16 kHz, and what that conversion loses, at ``sample_rate``."""
    lower_margin, upper_margin = margin(sample_rate, SPLIT_REACH_SAMPLES)
    lower = resample(held, sample_rate, SAMPLE_RATE)
    upper = held - resample(lower, SAMPLE_RATE, sample_rate)[..., : held.shape[-1]]
    return lower[..., lower_margin:], upper[..., upper_margin:]


def _upper_shares(sources: Tensor, mixture: Tensor) -> Tensor:
    """Give the gain that each source has on the mixture at the top of the analysed band.

    Args:
        sources: ``(sources, batch, audio channels, samples)`` at 16 kHz.
        mixture: ``(batch, audio channels, samples)``.

    Returns:
        ``(sources, batch, frames)``, from 0 to 1: one gain for all the audio channels. Sources
        that sum to the mixture get gains that sum to 1.
    """
    parts, whole = (
        spectrogram(signal.double(), FRAME_SAMPLES)[..., _TOP_BINS] for signal in (sources, mixture)
    )
    power = power_of(whole).sum((-3, -1)).clamp_min(torch.finfo(torch.float64).tiny)
    return ((parts * whole.conj()).real.sum((-3, -1)) / power).clamp(0, 1).to(sources.dtype)


def at_samples(gains: Tensor, first: int, count: int, sample_rate: int, frame: int) -> Tensor:
    """Interpolate ``(..., frames)``, from ``frame`` on, at ``count`` samples from ``first``."""
    # Where frames hold a whole number of samples, each frame's gains are looked up only once.
    step = 1 if sample_rate % FRAME_RATE else sample_rate // FRAME_RATE
    starts = torch.arange(first // step, -(-(first + count) // step), device=gains.device)
    ticks = starts * (step * FRAME_RATE)
    before = (ticks // sample_rate - frame).clamp_max(gains.shape[-1] - 2)
    onward = torch.arange(step, dtype=gains.dtype, device=gains.device) * FRAME_RATE
    between = ((ticks % sample_rate).to(gains.dtype)[:, None] + onward) / sample_rate
    values = gains[..., before, None].lerp(gains[..., before + 1, None], between)
    return values.flatten(-2)[..., first % step :][..., :count]
