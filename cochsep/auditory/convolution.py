"""Long FIR filters by overlap-save, in blocks that start on the frame grid."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE
from cochsep.compute import at_least_float32, block_size, no_autocast


def _fft_size(taps: Tensor) -> int:
    return max(1024, 4 << (taps.shape[-1] - 1).bit_length())


def block_samples(taps: Tensor) -> int:
    """Give the length of the blocks in which these filters run: a whole number of hops."""
    return (_fft_size(taps) - taps.shape[-1] + 1) // HOP_SAMPLES * HOP_SAMPLES


def as_blocks(values: Tensor, size: int, overlap: int = 0) -> Tensor:
    """Cut ``(..., time)`` into zero-padded ``(..., blocks, size + overlap)``, ``size`` apart."""
    missing = -(values.shape[-1] - overlap) % size
    return F.pad(values, (0, missing)).unfold(-1, size + overlap, size)


def filter_and_reduce(
    signal: Tensor,
    taps: Tensor,
    reduce: Callable[[Tensor, slice], Sequence[Tensor]],
    *,
    advance: int = 0,
) -> list[Tensor]:
    """Run a set of filters, and reduce their output a few blocks at a time.

    The whole output is never held, which is what keeps a filterbank in the cache.

    Args:
        signal: ``(..., samples)``, taken as zero beyond its ends.
        taps: ``(filters, taps)``.
        reduce: Maps ``(blocks, filters, block_samples)`` to tensors ``(blocks, rows, time)``. It
            also gets these blocks' place among all the blocks of all the recordings.
        advance: Samples by which to move the output earlier; 0 is causal.

    Returns:
        Each result of ``reduce``, joined as ``(..., rows, time)`` up to the last block's end.
    """
    signal = at_least_float32(signal)
    size, step = _fft_size(taps), block_samples(taps)
    segments = as_blocks(F.pad(signal, (size - step - advance, advance)), step, size - step)
    spectra = torch.fft.rfft(segments).flatten(0, -2)[:, None]
    responses = torch.fft.rfft(taps.to(signal.dtype), size, norm="forward")
    count = block_size(2 * len(taps) * size, signal.device)
    results = []
    with no_autocast(signal.device):
        for first in range(0, len(spectra), count):
            place = slice(first, first + count)
            blocks = torch.fft.irfft(spectra[place] * responses, norm="forward")
            results.append(reduce(blocks[..., size - step :], place))
    joined = (
        torch.cat(parts).unflatten(0, segments.shape[:-1]) for parts in zip(*results, strict=True)
    )
    return [blocks.transpose(-3, -2).flatten(-2) for blocks in joined]


def convolve(signal: Tensor, taps: Tensor, *, advance: int = 0) -> Tensor:
    """Filter ``(..., samples)`` with ``(filters, taps)`` into ``(..., filters, samples)``."""
    (output,) = filter_and_reduce(signal, taps, lambda blocks, _: [blocks], advance=advance)
    return output[..., : signal.shape[-1]]


def lowpass(signal: Tensor, cutoff_hz: float, taps: int, beta: float) -> Tensor:
    """Filter ``(..., samples)`` without delay, by a Kaiser-windowed sinc of odd length."""
    n = torch.arange(taps, dtype=torch.float64, device=signal.device) - taps // 2
    window = torch.kaiser_window(taps, False, beta, dtype=n.dtype, device=n.device)
    kernel = torch.sinc(2 * cutoff_hz / SAMPLE_RATE * n) * window
    return convolve(signal, kernel[None] / kernel.sum(), advance=taps // 2)[..., 0, :]


def valid_blocks(valid: Tensor, taps: Tensor) -> Tensor:
    """Cut a mark per sample, ``(..., samples)``, to multiply the blocks that ``reduce`` gets."""
    return as_blocks(valid, block_samples(taps)).flatten(0, -2)[:, None]
