"""Long FIR filters by overlap-save, in blocks that start on the frame grid."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE
from cochsep.compute import at_least_float32, cache_size, no_autocast

Reduction = Callable[[Tensor], Sequence[Tensor]]
"""Maps ``(filters, blocks, samples)``, which it may overwrite, to ``(rows, blocks, time)`` each."""

SHORT_LENGTHS = (257, 897)
"""Filters cut to these lengths use the smallest FFT with the least waste."""

TOGETHER = 4
"""A reduction sees filters in whole runs of this many."""


def _as_blocks(values: Tensor, size: int, overlap: int = 0) -> Tensor:
    """Cut ``(..., time)`` into zero-padded ``(..., blocks, size + overlap)``, ``size`` apart."""
    missing = -(values.shape[-1] - overlap) % size
    return F.pad(values, (0, missing)).unfold(-1, size + overlap, size)


def _responses(taps: Tensor, size: int, stride: int) -> Tensor:
    """Give the spectra below the lower rate's limit, sampled in the middle of each stride."""
    responses: Tensor = torch.fft.rfft(taps, size, norm="forward")[:, : size // stride // 2 + 1]
    turns = torch.arange(responses.shape[1], device=taps.device) * ((stride - 1) / 2 / size)
    return responses if stride == 1 else responses * torch.exp(2j * math.pi * turns)


def filter_and_reduce(
    signal: Tensor,
    taps: Tensor,
    reduce: Reduction,
    *,
    valid: Tensor | None = None,
    advance: int = 0,
    stride: int = 1,
) -> list[Tensor]:
    """Run a set of filters, and reduce their output a cache's worth at a time.

    Args:
        signal: ``(..., samples)``, taken as zero beyond its ends.
        taps: ``(filters, taps)``.
        reduce: Gets blocks of a whole number of hops.
        valid: Shaped like ``signal``. Where it is false, and past the end, the output is zero.
        advance: Samples by which to move the output earlier; 0 is causal.
        stride: Divides the output's rate, for filters that pass nothing above half of that.

    Returns:
        Each result of ``reduce``, joined as ``(..., rows, time)`` up to the last block's end.
    """
    signal, (filters, length) = at_least_float32(signal), taps.shape
    size = 4096 if length <= SHORT_LENGTHS[-1] else max(8192, 4 << (length - 1).bit_length())
    step = (size - length + 1) // HOP_SAMPLES * HOP_SAMPLES
    segments = _as_blocks(F.pad(signal, (size - step - advance, advance)), step, size - step)
    responses = _responses(taps.to(signal.dtype), size, stride)[:, None]
    spectra = torch.fft.rfft(segments).flatten(0, -2)[:, : responses.shape[-1]]
    gates = None
    if valid is not None:
        gates = _as_blocks(valid.to(signal.dtype), step).flatten(0, -2)[:, ::stride].contiguous()
    count, tile = spectra.shape[0], cache_size(size // stride, signal.device)
    height = min(filters, TOGETHER * max(2, tile // (TOGETHER * count)))
    width, results = max(1, tile // height), list[Tensor]()
    if spectra.requires_grad or responses.requires_grad:
        height, width = filters, count  # The backward pass would copy the result for each tile.
    with no_autocast(signal.device):
        for top, left in product(range(0, filters, height), range(0, count, width)):
            rows, columns = slice(top, top + height), slice(left, left + width)
            blocks = torch.fft.irfft(responses[rows] * spectra[columns], norm="forward")
            blocks = blocks[..., (size - step) // stride :]
            parts = reduce(blocks if gates is None else blocks * gates[columns])
            results = results or [
                p.new_empty(filters * p.shape[0] // height, count, p.shape[2]) for p in parts
            ]
            for result, part in zip(results, parts, strict=True):
                first = top * result.shape[0] // filters
                result[first : first + part.shape[0], columns] = part
    return [result.view(len(result), *signal.shape[:-1], -1).movedim(0, -2) for result in results]


def join_rows(parts: Iterable[Tensor], time: int) -> Tensor:
    """Join the results ``(..., rows, time)`` of several sets of filters, cut to one length."""
    return torch.cat([part[..., :time] for part in parts], -2)


def convolve(signal: Tensor, taps: Tensor, *, advance: int = 0) -> Tensor:
    """Filter ``(..., samples)`` with ``(filters, taps)`` into ``(..., filters, samples)``."""
    (output,) = filter_and_reduce(signal, taps, lambda blocks: [blocks], advance=advance)
    return output[..., : signal.shape[-1]]


def kaiser_lowpass(
    cutoff_hz: float, taps: int, beta: float, device: torch.device | None = None
) -> Tensor:
    """Design a windowed sinc of odd length with a gain of 1, in float64."""
    n = torch.arange(taps, dtype=torch.float64, device=device) - taps // 2
    window = torch.kaiser_window(taps, False, beta, dtype=n.dtype, device=device)
    kernel = torch.sinc(2 * cutoff_hz / SAMPLE_RATE * n) * window
    return kernel / kernel.sum()


def lowpass(signal: Tensor, cutoff_hz: float, taps: int, beta: float) -> Tensor:
    """Filter ``(..., samples)`` without delay, by a Kaiser-windowed sinc of odd length."""
    kernel = kaiser_lowpass(cutoff_hz, taps, beta, signal.device)
    return convolve(signal, kernel[None], advance=taps // 2)[..., 0, :]
