"""Envelopes, normalised autocorrelations, and the correlation of neighbouring channels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.convolution import convolve
from cochsep.auditory.frames import FRAME_SAMPLES, HOP_SAMPLES, SAMPLE_RATE, frame_count, windows
from cochsep.compute import at_least_float32, cache_size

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


def _lagged_products(segments: Tensor, weight: Tensor, lags: int) -> Tensor:
    """Sum ``weight[t] x[t] x[t - tau]`` in ``(..., frames, lags - 1 + window)``; give each lag."""
    size = -(-segments.shape[-1] // 128) * 128
    gate = F.pad(weight, (lags - 1, size - segments.shape[-1]))
    products = segments.new_empty(*segments.shape[:-1], lags)
    count = cache_size(size * segments.shape[:-2].numel(), segments.device)
    for first in range(0, segments.shape[-2], count):
        segment = F.pad(segments[..., first : first + count, :], (0, size - segments.shape[-1]))
        spectrum = torch.fft.rfft(segment * gate) * torch.fft.rfft(segment).conj()
        products[..., first : first + count, :] = torch.fft.irfft(spectrum)[..., :lags]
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
    response = at_least_float32(response)
    rows = response.reshape(-1, response.shape[-1])
    result = rows.new_empty(len(rows), frame_count(rows.shape[1]), lags)
    count = cache_size(2 * rows.shape[1], rows.device)
    for first in range(0, len(rows), count):
        part = rows[first : first + count]
        # A frame is two hops, so each hop's products serve two frames.
        padded = F.pad(part, (lags - 1, -part.shape[1] % HOP_SAMPLES))
        segments = padded.unfold(1, lags - 1 + HOP_SAMPLES, HOP_SAMPLES)
        hops = F.pad(_lagged_products(segments, part.new_ones(HOP_SAMPLES), lags), (0, 0, 1, 1))
        # A running sum in float32 would lose the quiet after a loud passage.
        totals = F.pad(padded, (HOP_SAMPLES + 1, HOP_SAMPLES)).double().square_().cumsum(1)
        energy = (totals[:, FRAME_SAMPLES:] - totals[:, :-FRAME_SAMPLES]).to(part.dtype)
        scale = energy.rsqrt().where(energy > silence, 0.0).unfold(1, lags, HOP_SAMPLES).flip(2)
        products = (hops[:, :-1] + hops[:, 1:]).mul_(scale).mul_(scale[..., :1])
        result[first : first + count] = products.clamp_(-1, 1)
    return result.view(*response.shape[:-1], -1, lags)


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
    return _lagged_products(windows(signal, longest, history=lags - 1), weight, lags)


def cross_channel_correlation(correlogram: Tensor) -> Tensor:
    """Give the Pearson correlation, over lags, of each channel with the next; 0 for the last.

    ``(..., channels, frames, lags)`` becomes ``(..., channels, frames)``.
    """
    shapes = F.normalize(correlogram - correlogram.mean(-1, keepdim=True), dim=-1)
    return F.pad((shapes[..., :-1, :, :] * shapes[..., 1:, :, :]).sum(-1), (0, 0, 0, 1))
