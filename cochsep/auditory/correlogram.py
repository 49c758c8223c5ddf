"""Envelopes, normalised autocorrelations, and the correlation of neighbouring channels."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.convolution import Filters, run_filters
from cochsep.auditory.frames import FRAME_SAMPLES, HOP_SAMPLES, SAMPLE_RATE, frame_count, windows
from cochsep.runtime.compute import at_least_float32, block_size, cache_size, no_autocast

LAGS = 240
ENVELOPE_TAPS = 1321
_ENVELOPE_BAND_HZ = (50.0, 450.0)
_LEAST_ENERGY = 1e-30  # The gradient holds its reciprocal, which must fit in float32.


def envelope_taps(device: torch.device) -> Tensor:
    """Design the envelope's band-pass, in float64."""
    n = torch.arange(ENVELOPE_TAPS, dtype=torch.float64, device=device) - ENVELOPE_TAPS // 2
    low, high = (2 * hz / SAMPLE_RATE for hz in _ENVELOPE_BAND_HZ)
    window = torch.hamming_window(len(n), periodic=False, dtype=n.dtype, device=device)
    return (high * torch.sinc(high * n) - low * torch.sinc(low * n)) * window


def envelope(response: Tensor) -> Tensor:
    """Half-wave rectify ``(..., samples)`` and keep 50 to 450 Hz, without delay.

    Args:
        response: Filter outputs at 16 kHz.

    Returns:
        The same shape.

    Example:
        >>> envelope(torch.randn(4, 1600)).shape
        torch.Size([4, 1600])
    """
    band, half = [Filters(envelope_taps(response.device)[None])], ENVELOPE_TAPS // 2
    rows = response.reshape(-1, response.shape[-1])
    parts = rows.split(cache_size(rows.shape[1], rows.device))
    return torch.cat([run_filters(part.relu(), band, half) for part in parts]).view(response.shape)


def plain_autocorrelation(response: Tensor, lags: int = LAGS, *, silence: float = 0.0) -> Tensor:
    """Compute what ``autocorrelation`` does, with every frame on its own and all at once."""
    segments = windows(response, FRAME_SAMPLES, history=lags - 1)
    size = segments.shape[-1]
    spectrum = torch.fft.rfft(segments) * torch.fft.rfft(segments[..., lags - 1 :], size).conj()
    products: Tensor = torch.fft.irfft(spectrum, size)[..., :lags].flip(-1)
    energies = segments.square().unfold(-1, FRAME_SAMPLES, 1).sum(-1).flip(-1)
    scale = energies.where(energies > max(silence, _LEAST_ENERGY), torch.inf).rsqrt()
    return (products * scale * scale[..., :1]).clamp(-1, 1)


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


def _looking_back(backwards: Tensor, size: int, count: int) -> Tensor:
    """Give the ``size`` values up to the end of each of the last ``count`` hops, latest first.

    ``backwards`` is ``(hops, 160)``, each hop reversed. The result is ``(size, count)``.
    """
    columns = backwards.T.contiguous()
    reach = enumerate(range(size, 0, -HOP_SAMPLES))
    return torch.cat([columns[:left].narrow(1, -count - back, count) for back, left in reach])


def _hop_products(hops: Tensor, lags: int, count: int) -> Tensor:
    """Sum ``x[t] x[t - tau]`` within each of the last ``count`` hops: ``(lags, count)``."""
    size = lags - 1 + HOP_SAMPLES
    plain = hops.device.type == "cpu" and hops.dtype == torch.float32 and not hops.requires_grad
    if plain and torch.backends.mkldnn.is_available():
        # With each hop as its own filter, oneDNN sums directly five times faster than FFTs do.
        backwards = hops.flip(1)
        past = _looking_back(backwards, size, count).view(1, 1, size, count).permute(0, 3, 1, 2)
        return F.conv2d(past, backwards[-count:, None, None], groups=count)[0, :, 0].T
    samples = hops.flatten()[-(count - 1) * HOP_SAMPLES - size :]
    segments = samples.unfold(0, size, HOP_SAMPLES)
    return _lagged_products(segments, hops.new_ones(HOP_SAMPLES), lags).T


def _window_energies(hops: Tensor) -> Tensor:
    """Sum the squares of the two hops up to each sample: ``(hops - 2, 160)``, each hop reversed.

    Nothing is subtracted, so a loud passage leaves no rounding error in the quiet after it.
    """
    power = hops * hops
    heads, tails = power.cumsum(1), power[:-2].flip(1).cumsum(1)
    energies = heads[2:].flip(1).add_(heads[1:-1, -1:])
    energies[:, 1:] += tails[:, :-1]
    return energies


def history_hops(lags: int) -> int:
    """Count the hops before a frame's last one on which its autocorrelation depends."""
    return 2 + (lags - 1) // HOP_SAMPLES


def product_tiles(hops: Tensor, lags: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Sum ``x[t] x[t - tau]`` over the frame that ends with each of ``(hops, 160)``.

    Yields:
        A cache's worth at a time: ``(lags, frames)``, and the hops that those depend on.
    """
    history = history_hops(lags)
    most = cache_size(256, hops.device) - 17  # Rows of a power of two would clash in the cache.
    if hops.requires_grad:
        most = len(hops)  # The backward pass would copy the whole input for each tile.
    for first in range(0, len(hops), most):
        frames = min(most, len(hops) - first)
        spare = -(frames + 1) % 16  # oneDNN builds a kernel for each size.
        part = hops[max(0, first - history) : first + frames]
        if spare or first < history:
            part = F.pad(part, (0, 0, max(0, history - first), spare))
        with no_autocast(hops.device):
            products = _hop_products(part, lags, frames + spare + 1)
        # A frame is two hops, so each hop's products serve two frames.
        yield products[:, :frames] + products[:, 1 : frames + 1], part[: history + frames]


def autocorrelation_tiles(hops: Tensor, lags: int, silence: float) -> Iterator[Tensor]:
    """Normalise each of the ``product_tiles``, into ``(lags, frames)``."""
    for products, part in product_tiles(hops, lags):
        energies = F.threshold(_window_energies(part), max(silence, _LEAST_ENERGY), torch.inf)
        scale = _looking_back(energies.sqrt().reciprocal(), lags, products.shape[1])
        yield products.mul_(scale).mul_(scale[:1]).clamp_(-1, 1)


def autocorrelation(response: Tensor, lags: int = LAGS, *, silence: float = 0.0) -> Tensor:
    """Correlate each unit with its own past: A(c, m, tau).

    Args:
        response: ``(..., samples)``.
        lags: How many lags to give, from 0.
        silence: Where a unit's energy, or that of its delayed copy, is no more than this, A is 0.

    Returns:
        ``(..., frames, lags)``, normalised by both energies so that it lies in [-1, 1].

    Example:
        >>> tone = torch.sin(2 * torch.pi * torch.arange(1600) / 80)
        >>> autocorrelation(tone)[5, [0, 40, 80]].round(decimals=3).tolist()
        [1.0, -1.0, 1.0]
    """
    rows = at_least_float32(response).reshape(-1, response.shape[-1])
    frames = frame_count(rows.shape[1])
    # Rows are laid end to end, with enough silence between them.
    spaced = frames - 1 + history_hops(lags)
    parts = rows.split(block_size(spaced * HOP_SAMPLES, rows.device))
    results = []
    for part in parts:
        hops = F.pad(part, (0, spaced * HOP_SAMPLES - rows.shape[1])).view(-1, HOP_SAMPLES)
        tiles = [tile.T.contiguous() for tile in autocorrelation_tiles(hops, lags, silence)]
        results.append(torch.cat(tiles).view(-1, spaced, lags)[:, :frames])
    return torch.cat(results).view(*response.shape[:-1], frames, lags)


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

    Args:
        correlogram: ``(..., channels, frames, lags)``, as ``autocorrelation`` gives it.

    Returns:
        ``(..., channels, frames)``.

    Example:
        >>> twins = torch.randn(1600).expand(2, -1)
        >>> cross_channel_correlation(autocorrelation(twins))[:, 5].round().tolist()
        [1.0, 0.0]
    """
    shapes = F.normalize(correlogram - correlogram.mean(-1, keepdim=True), dim=-1)
    return F.pad((shapes[..., :-1, :, :] * shapes[..., 1:, :, :]).sum(-1), (0, 0, 0, 1))
