"""The short-time Fourier transform on the one time grid, and its inverse."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, windows


def spectrogram(waveform: Tensor, window_samples: int) -> Tensor:
    """Transform ``(..., samples)`` in Hann windows: complex ``(..., frames, bins)``.

    White noise of unit power has a mean power of 3/8 in each bin, whatever the window's length.
    """
    window = torch.hann_window(window_samples, dtype=waveform.dtype, device=waveform.device)
    spectrum: Tensor = torch.fft.rfft(
        windows(waveform, window_samples) * (window / window_samples**0.5)
    )
    return spectrum


def power_of(spectrum: Tensor) -> Tensor:
    """Give the squared magnitude."""
    return spectrum.real.square() + spectrum.imag.square()


def _overlap_add(segments: Tensor) -> Tensor:
    hops = F.pad(segments, (0, -segments.shape[-1] % HOP_SAMPLES)).split(HOP_SAMPLES, -1)
    shifted = [F.pad(hop, (0, 0, late, len(hops) - 1 - late)) for late, hop in enumerate(hops)]
    return sum(shifted[1:], shifted[0]).flatten(-2)


def to_waveform(spectrum: Tensor, samples: int, valid_frames: Tensor | None = None) -> Tensor:
    """Give the waveform whose ``spectrogram`` is nearest, in least squares (Griffin and Lim, 1984).

    Args:
        spectrum: Complex ``(..., frames, bins)``.
        samples: The waveform's length.
        valid_frames: Boolean ``(..., frames)``, if the batch is padded. The others are left out.
    """
    segments = torch.fft.irfft(spectrum)
    frames, size = segments.shape[-2:]
    window = torch.hann_window(size, dtype=segments.dtype, device=segments.device)
    window = window.expand(frames, -1) if valid_frames is None else window * valid_frames[..., None]
    weight = _overlap_add(window.square()).clamp_min(1e-3) / size**0.5
    waveform: Tensor = _overlap_add(segments * window) / weight
    return waveform.narrow(-1, size // 2, samples)


def channel_gains(taps: Tensor, window_samples: int) -> Tensor:
    """Give the power that each filter passes of each bin: float64 ``(bins, channels)``."""
    wrapped = F.pad(taps.double(), (0, -taps.shape[1] % window_samples))
    folded = wrapped.view(len(taps), -1, window_samples).sum(1)
    return power_of(torch.fft.rfft(folded)).T.clamp_min(1e-12)
