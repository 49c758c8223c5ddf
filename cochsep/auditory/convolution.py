"""Long FIR filters by overlap-save, in blocks that start on the frame grid."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, first_samples, sliding
from cochsep.runtime.compute import (
    at_least_float32,
    cache_size,
    is_traced,
    large_empty,
    no_autocast,
)

Reduction = Callable[[Tensor, Tensor | None, int], Sequence[Tensor]]
"""Maps ``(filters, blocks, samples)`` to tensors ``(rows, blocks, time)``.

It also gets the gains ``(blocks, samples)`` that zero any padding, and the samples' stride.
The blocks are a whole number of hops long.
"""

SHORT_LENGTHS = (257, 897)
"""Filters cut to these lengths use the smallest FFT with the least waste."""

TOGETHER = 4
"""A reduction sees filters in whole runs of this many."""


class Filters(nn.Module):
    """The spectra of ``(filters, taps)``.

    A ``stride`` divides the output's rate, for filters that pass nothing above half of that. The
    output is then taken in the middle of each stride.
    """

    spectra: Tensor

    def __init__(self, taps: Tensor, stride: int = 1) -> None:
        super().__init__()
        (self.count, length), self.stride = taps.shape, stride
        self.size = (
            4096 if length <= SHORT_LENGTHS[-1] else max(8192, 4 << (length - 1).bit_length())
        )
        self.step = (self.size - length + 1) // HOP_SAMPLES * HOP_SAMPLES
        spectra = torch.fft.rfft(taps, self.size, norm="forward")[:, : self.size // stride // 2 + 1]
        if stride > 1:
            turns = (
                torch.arange(spectra.shape[1], device=taps.device) * (stride - 1) / 2 / self.size
            )
            spectra = spectra * torch.exp(2j * math.pi * turns)
        self.register_buffer("spectra", torch.view_as_real(spectra), persistent=False)

    def forward(self, signal: Tensor, advance: int = 0) -> Tensor:
        """Filter ``(..., samples)`` into ``(..., filters, samples)`` at once. The stride is 1."""
        past, responses = (
            self.size - self.step,
            torch.view_as_complex(self.spectra.to(signal.dtype)),
        )
        # With a spare block there are always two, and an exported graph needs no case for one.
        padded = F.pad(signal, (past - advance, advance + 2 * self.step))
        spectra = torch.fft.rfft(sliding(padded, self.size, self.step))
        blocks = torch.fft.irfft(responses[:, None] * spectra[..., None, :, :], norm="forward")
        return first_samples(blocks[..., past:].flatten(-2), signal.shape[-1])

    def tiles(
        self, signal: Tensor, valid: Tensor | None, advance: int
    ) -> Iterator[tuple[int, int, int, Tensor, Tensor | None]]:
        """Filter ``(recordings, samples)`` a cache's worth at a time.

        Yields:
            The first filter, recording and block, ``(filters, recordings, blocks, samples)``,
            and the part of ``valid`` that goes with it.
        """
        past = self.size - self.step
        responses = torch.view_as_complex(self.spectra.to(signal.dtype))[:, None, None]
        padded = F.pad(signal, (past - advance, advance + -signal.shape[-1] % self.step))
        segments = padded.unfold(-1, self.size, self.step)
        spectra = torch.fft.rfft(segments)[..., : responses.shape[-1]]
        if valid is not None:
            valid = F.pad(valid.to(signal.dtype), (0, -valid.shape[-1] % self.step))
            valid = valid.unflatten(-1, (-1, self.step))[..., :: self.stride].contiguous()
        whole = (self.count, spectra.shape[0], spectra.shape[1])
        tile = cache_size(self.size // self.stride, signal.device)
        height = min(self.count, TOGETHER * max(2, tile // (TOGETHER * whole[1] * whole[2])))
        shape = (height, max(1, tile // (height * whole[2])), max(1, tile // height))
        if spectra.requires_grad or responses.requires_grad:
            shape = whole  # The backward pass would copy the whole result for each tile.
        for top, row, left in product(*map(range, (0, 0, 0), whole, shape)):
            place = (slice(row, row + shape[1]), slice(left, left + shape[2]))
            blocks = torch.fft.irfft(
                responses[top : top + shape[0]] * spectra[place], norm="forward"
            )
            blocks = blocks[..., past // self.stride :]
            yield top, row, left, blocks, None if valid is None else valid[place].flatten(0, 1)


def filter_and_reduce(
    signal: Tensor,
    runs: Iterable[nn.Module],
    reduce: Reduction,
    *,
    valid: Tensor | None = None,
    advance: int = 0,
) -> list[Tensor]:
    """Run sets of filters, and reduce their output without ever holding all of it.

    Args:
        signal: ``(..., samples)``, taken as zero beyond its ends.
        runs: Each a ``Filters``, in order.
        reduce: What to keep.
        valid: Shaped like ``signal``. Where it is false, and past the end, the gains are zero.
        advance: Samples by which to move the output earlier; 0 is causal.

    Returns:
        Each result of ``reduce``, joined as ``(..., rows, time)`` up to the last hop's end.
    """
    if not signal.numel():
        raise ValueError(f"The signal, of shape {tuple(signal.shape)}, has no samples.")
    sets, samples = [run for run in runs if isinstance(run, Filters)], signal.shape[-1]
    rows = at_least_float32(signal).reshape(-1, samples)
    valid = None if valid is None else valid.reshape(-1, samples)
    *firsts, filters = accumulate((run.count for run in sets), initial=0)
    hops = max(samples + -samples % run.step for run in sets) // HOP_SAMPLES
    results: list[Tensor] = []
    with no_autocast(signal.device):
        for first, run in zip(firsts, sets, strict=True):
            span = run.step // HOP_SAMPLES
            for top, row, left, blocks, gains in run.tiles(rows, valid, advance):
                height, depth, width, _ = blocks.shape
                parts = reduce(blocks.flatten(1, 2), gains, run.stride)
                results = results or [
                    large_empty(
                        p, filters * p.shape[0] // height, len(rows), hops, p.shape[2] // span
                    )
                    for p in parts
                ]
                for result, part in zip(results, parts, strict=True):
                    target = result.narrow(
                        0, (first + top) * part.shape[0] // height, part.shape[0]
                    )
                    target = target[:, row : row + depth, left * span : (left + width) * span]
                    target.view(-1, depth, width, part.shape[2]).copy_(
                        part.unflatten(1, (depth, width))
                    )
    kept = (result[:, :, : -(-samples // HOP_SAMPLES)] for result in results)
    return [result.view(len(result), *signal.shape[:-1], -1).movedim(0, -2) for result in kept]


def run_filters(signal: Tensor, runs: Iterable[nn.Module], advance: int = 0) -> Tensor:
    """Filter ``(..., samples)`` into ``(..., filters, samples)``."""
    if is_traced():
        return torch.cat([run(at_least_float32(signal), advance) for run in runs], -2)
    (output,) = filter_and_reduce(signal, runs, lambda blocks, *_: [blocks], advance=advance)
    return output[..., : signal.shape[-1]]


def convolve(signal: Tensor, taps: Tensor, *, advance: int = 0) -> Tensor:
    """Do the same with ``(filters, taps)``."""
    return run_filters(signal, [Filters(taps)], advance)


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
