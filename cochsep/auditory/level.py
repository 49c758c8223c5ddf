"""Offset removal and level normalisation, both from a bounded neighbourhood."""

import torch
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, fade, frame_sums, hop_sums, local_mean, within

OFFSET_RADIUS_FRAMES = 25
LEVEL_RADIUS_FRAMES = 100


def _local_average(values: Tensor, valid: Tensor, radius: int) -> Tensor:
    """Average the valid samples around each frame, and interpolate back to samples."""
    counts = frame_sums(hop_sums(valid.to(values.dtype)))
    means = local_mean(frame_sums(hop_sums(values * valid)), counts, radius)
    return fade(means[..., :-1, None], means[..., 1:, None])[..., : values.shape[-1]]


def remove_offset(waveform: Tensor, lengths: Tensor) -> Tensor:
    """Subtract the mean of the surrounding half second, and zero the padding.

    Args:
        waveform: ``(..., samples)`` at 16 kHz.
        lengths: Valid samples per recording, ``(...)``.
    """
    valid = within(lengths, waveform.shape[-1])
    samples = waveform.double().where(valid, 0.0)
    offset = _local_average(samples, valid, OFFSET_RADIUS_FRAMES)
    centred = (samples - offset) * valid
    # Normalisation would raise what rounding or resampling leaves of a constant to speech level.
    audible = hop_sums(centred.square()) > 1e-8 * hop_sums((offset * valid).square())
    kept = audible.repeat_interleave(HOP_SAMPLES, -1)[..., : waveform.shape[-1]]
    return centred.where(kept, 0.0).to(waveform.dtype)


def normalise_level(waveform: Tensor, lengths: Tensor) -> Tensor:
    """Scale to RMS 1 over the surrounding two seconds. Silence and padding stay zero.

    There is no absolute floor, so every input level gives the same output.
    """
    valid = within(lengths, waveform.shape[-1])
    samples = waveform.double().where(valid, 0.0)
    power = _local_average(samples.square(), valid, LEVEL_RADIUS_FRAMES)
    gain = power.clamp_min(torch.finfo(power.dtype).tiny).rsqrt()
    return (samples * gain).to(waveform.dtype)
