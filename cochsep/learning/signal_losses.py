"""Losses on a separated waveform, for the refiner of any task."""

from functools import cache

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.spectrogram import power_of, spectrogram

_WINDOW_SAMPLES = 512
# The exponent of the magnitudes, near that of loudness (Braun and Tashev, 2021).
_COMPRESSION = 0.3
_SEGMENT_FRAMES = 40  # STOI's segments last 384 ms.


def _error_db(error: Tensor, whole: Tensor, best_db: float) -> Tensor:
    """Give a ratio of energies in dB, which levels off at ``-best_db``."""
    return 10 * torch.log10(error / (whole + 1e-20) + 10 ** (-best_db / 10))


@cache
def _third_octaves(device: torch.device) -> Tensor:
    """Say which bins lie in each of 17 bands from 150 Hz up: ``(bins, bands)``."""
    hz = torch.fft.rfftfreq(_WINDOW_SAMPLES, 1 / SAMPLE_RATE, device=device)
    band: Tensor = (3 * torch.log2(hz / 150)).round()
    return (band[:, None] == torch.arange(17, device=device)).float()


def _envelope_mismatch(estimate: Tensor, target: Tensor) -> Tensor:
    """Give 1 minus the correlation of short band envelopes, from two power spectrograms."""
    bands = _third_octaves(target.device)
    ours, true = (
        (power @ bands + 1e-6).sqrt().unfold(-2, _SEGMENT_FRAMES, _SEGMENT_FRAMES // 4)
        for power in (estimate, target)
    )
    # Segments that are 40 dB below the mixture are pauses, and have no envelope to keep.
    spoken = (true.square().mean(-1).sum(-1, keepdim=True) > 1e-2).float()
    ours, true = (part - part.mean(-1, keepdim=True) for part in (ours, true))
    spread = (ours.square().sum(-1) + 1e-6) * (true.square().sum(-1) + 1e-6)
    return ((1 - (ours * true).sum(-1) * spread.rsqrt()) * spoken).mean((-2, -1))


def waveform_loss(estimate: Tensor, target: Tensor, mixture: Tensor, best_db: float) -> Tensor:
    """Give the energy of the error in dB, for waveforms ``(..., samples)``. Axes broadcast.

    It is relative to the mixture's energy and not the target's. So light and heavy noise count
    alike, and a silent target needs no special case. It levels off at ``-best_db``.
    """
    error, whole = (part.square().mean(-1) for part in (estimate - target, mixture))
    return _error_db(error, whole, best_db)


def listening_losses(estimate: Tensor, target: Tensor, mixture: Tensor) -> dict[str, Tensor]:
    """Give two perceptual losses, each scaled to be added to ``waveform_loss``.

    Returns:
        ``loudness``, the error of compressed spectra, in which faint noise and faint speech count;
        and ``envelope``, which follows intelligibility.
    """
    scale = (mixture.square().mean(-1, keepdim=True) + 1e-20).rsqrt()
    estimate, target, mixture = estimate * scale, target * scale, mixture * scale
    ours, true = (spectrogram(part, _WINDOW_SAMPLES) for part in (estimate, target))
    our_power, true_power = power_of(ours) + 1e-7, power_of(true) + 1e-7
    our_size, true_size = ((p.log() * (_COMPRESSION / 2)).exp() for p in (our_power, true_power))
    agreement = (ours.real * true.real + ours.imag * true.imag + 1e-7) * (
        our_power * true_power
    ).rsqrt()
    # This is 0.7 of the magnitudes' squared error, and 0.3 of the complex values'.
    error = (our_size - true_size).square() + 0.6 * our_size * true_size * (1 - agreement)
    whole = (
        power_of(spectrogram(mixture, _WINDOW_SAMPLES)).add_(1e-7).log_() * _COMPRESSION
    ).exp_()
    return {
        "loudness": 0.5 * _error_db(error.mean((-2, -1)), whole.mean((-2, -1)), 27),
        "envelope": 10 * _envelope_mismatch(our_power, true_power),
    }
