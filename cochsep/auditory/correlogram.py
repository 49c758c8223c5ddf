"""Envelopes, normalised autocorrelations, and the correlation of neighbouring channels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.convolution import convolve
from cochsep.auditory.frames import FRAME_SAMPLES, SAMPLE_RATE, windows
from cochsep.compute import at_least_float32, block_size

LAGS = 240
_ENVELOPE_TAPS = 1321
_ENVELOPE_BAND_HZ = (50.0, 450.0)


def envelope(response: Tensor) -> Tensor:
    """Half-wave rectify ``(..., samples)`` and keep 50 to 450 Hz, without delay."""
    half = _ENVELOPE_TAPS // 2
    n = torch.arange(-half, half + 1, dtype=torch.float64, device=response.device)
    low, high = (2 * hz / SAMPLE_RATE for hz in _ENVELOPE_BAND_HZ)
    window = torch.hamming_window(len(n), periodic=False, dtype=n.dtype, device=n.device)
    taps = (high * torch.sinc(high * n) - low * torch.sinc(low * n)) * window
    return convolve(response.relu(), taps[None], advance=half)[..., 0, :]


def _products(segment: Tensor, present: Tensor) -> Tensor:
    """Multiply ``present`` with each stretch of ``segment`` and sum, from the earliest on."""
    size = -(-segment.shape[-1] // 128) * 128
    spectrum = torch.fft.rfft(segment, size) * torch.fft.rfft(present, size).conj()
    products: Tensor = torch.fft.irfft(spectrum)[..., : segment.shape[-1] - present.shape[-1] + 1]
    return products


def autocorrelation(response: Tensor, lags: int = LAGS, *, silence: float = 0.0) -> Tensor:
    """Correlate each unit with its own past: A(c, m, tau).

    Args:
        response: ``(..., samples)``.
        lags: How many lags to give, from 0.
        silence: Where a unit's energy, or that of its delayed copy, is no more than this, A is 0.

    Returns:
        ``(..., frames, lags)``, normalised by both energies so that it lies in [-1, 1].
    """
    segments = windows(at_least_float32(response), FRAME_SAMPLES, history=lags - 1)
    count = block_size(8 * segments.shape[-1] * segments.shape[:-2].numel(), response.device)
    blocks = []
    for block in segments.split(count, -2):
        # At an onset the past is many orders weaker than the present, which float32 would lose.
        segment = block.double()
        products = _products(segment, segment[..., lags - 1 :])
        totals = F.pad((segment * segment).cumsum(-1), (1, 0))
        energy = totals[..., FRAME_SAMPLES:] - totals[..., :lags]
        scale = energy.rsqrt().where(energy > silence, 0.0)
        blocks.append((products * scale * scale[..., -1:]).to(block.dtype).flip(-1))
    return torch.cat(blocks, -2).clamp(-1, 1)


def mean_lagged_products(signal: Tensor, window_samples: Tensor, longest: int, lags: int) -> Tensor:
    """Average ``x[t] x[t - tau]`` over a centred window whose length depends on the channel.

    Args:
        signal: ``(..., channels, samples)``.
        window_samples: Even lengths, ``(channels,)``.
        longest: An even bound on them.
        lags: How many lags to give, from 0.

    Returns:
        ``(..., channels, frames, lags)``, not normalised.
    """
    offset = (torch.arange(longest, device=signal.device) - (longest - 1) / 2).abs()
    length = window_samples[:, None, None].to(signal.dtype)
    weight = (offset < length / 2) / length
    segments = windows(signal, longest, history=lags - 1)
    count = block_size(8 * segments.shape[-1] * segments.shape[:-2].numel(), signal.device)
    blocks = [_products(b, b[..., lags - 1 :] * weight).flip(-1) for b in segments.split(count, -2)]
    return torch.cat(blocks, -2)


def cross_channel_correlation(correlogram: Tensor) -> Tensor:
    """Give the Pearson correlation, over lags, of each channel with the next; 0 for the last.

    ``(..., channels, frames, lags)`` becomes ``(..., channels, frames)``.
    """
    shapes = F.normalize(correlogram - correlogram.mean(-1, keepdim=True), dim=-1)
    return F.pad((shapes[..., :-1, :, :] * shapes[..., 1:, :, :]).sum(-1), (0, 0, 0, 1))
