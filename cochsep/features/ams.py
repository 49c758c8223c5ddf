"""The amplitude modulation spectrum (AMS) of each unit, with its time and channel deltas."""

import math

import torch
from torch import Tensor

from cochsep.auditory.convolution import lowpass
from cochsep.auditory.frames import HOP_SAMPLES, frame_count, windows, within
from cochsep.features.deltas import channel_delta, time_delta
from cochsep.runtime.compute import no_autocast

_DECIMATION = 4
_WINDOW = 128
_FFT_SIZE = 256
BAND_BINS = (2, 3.5, 4.5, 5, 5.5, 6.5, 7.5, 9, 10.5, 12, 14, 16, 18, 21, 24)
"""The centre of each band, in bins of 15.625 Hz."""
_BINS = 26
_NEARLY_ZERO = 1e-30


def _bands(like: Tensor) -> Tensor:
    """Give each bin's weight in each band, ``(26, 15)``."""
    weight = {0.0: 0.5, 1.0: 0.25, 0.5: 0.4, 1.5: 0.1}
    rows = [[weight.get(abs(k - centre), 0.0) for centre in BAND_BINS] for k in range(_BINS)]
    return torch.tensor(rows, dtype=like.dtype).to(like.device)


def _transform(like: Tensor) -> Tensor:
    """Give the Hann window times the first 26 bins of the DFT, ``(128, 2 * 26)``."""
    n = torch.arange(_WINDOW, dtype=torch.float64, device=like.device)
    phase = 2 * math.pi / _FFT_SIZE * n[:, None] * n[:_BINS]
    window = torch.hann_window(_WINDOW, dtype=n.dtype, device=n.device)[:, None]
    return (window * torch.cat([phase.cos(), phase.sin()], 1)).to(like.dtype)


def ams_features(response: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Pool the spectrum of each unit's envelope into 15 bands, from 16 to 400 Hz.

    The response is full-wave rectified and decimated to 4 kHz. Each frame takes the magnitudes of
    a 32 ms Hann window around its centre, without a logarithm.

    Args:
        response: Filter outputs, ``(..., channels, samples)``, zero past each recording's end.
        lengths: Valid samples, ``(...)``, if the batch is padded.

    Returns:
        ``(..., channels, frames, 45)``: the bands, their time deltas and their channel deltas.

    Example:
        >>> ams_features(torch.randn(4, 1600)).shape
        torch.Size([4, 11, 45])
    """
    samples = response.shape[-1]
    if lengths is None:
        lengths = torch.full(response.shape[:-2], samples, device=response.device)
    envelope = lowpass(response.abs(), 2000.0, 81, 8.0)[..., ::_DECIMATION]
    envelope = envelope * within(lengths, samples)[..., None, ::_DECIMATION]
    frames = windows(envelope, _WINDOW, hop=HOP_SAMPLES // _DECIMATION)
    with no_autocast(response.device):
        real, imaginary = (frames @ _transform(frames)).chunk(2, -1)
        # An exact zero would have no gradient, so it is moved by less than any sum can show.
        bands = torch.hypot(real + _NEARLY_ZERO, imaginary) @ _bands(frames)
    present = within(frame_count(lengths), frame_count(samples))
    return torch.cat([bands, time_delta(bands, present), channel_delta(bands)], -1)
