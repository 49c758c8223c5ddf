"""Each unit's autocorrelation on a GPU, reduced to two numbers before it leaves the registers.

The lag ``16 a + b`` pairs the sample ``u + b`` with the sample ``u - 16 a``. Summed over ``u``,
that is a matrix product, whose 16 by 16 results are all the lags.
"""

import triton
import triton.language as tl
from torch import Tensor

from cochsep.auditory.correlogram import LAGS
from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.features.pitch_based import SILENCE, SPACING_WITHOUT_CROSSINGS
from cochsep.runtime.kernel_products import add_product


@triton.jit
def _read(signal: tl.tensor, time: tl.tensor, count: tl.tensor) -> tl.tensor:
    """Give zero outside the first ``count`` samples. Unsigned, negative times are huge."""
    return tl.load(signal + time, time.to(tl.uint32) < count.to(tl.uint32), 0.0)


@triton.jit
def _products(
    signal: tl.tensor, samples: tl.tensor, start: tl.tensor, size: tl.constexpr
) -> tl.tensor:
    """Sum ``x[t] x[t - lag]`` over a frame, for 256 lags."""
    down, across = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    first = tl.maximum(start, 0)
    count, total = tl.minimum(start + size, samples) - first, tl.zeros([16, 16], tl.float32)
    for offset in range(-16, size, 16):
        current = _read(signal + first, offset + down + across, count)
        delayed = _read(signal, first + offset + across - 16 * down, samples)
        total = add_product(delayed, current, total)
    return tl.reshape(total, [256])


@triton.jit
def _energies(
    signal: tl.tensor, samples: tl.tensor, start: tl.tensor, size: tl.constexpr
) -> tl.tensor:
    """Sum ``x[t - lag]^2`` likewise. Nothing is subtracted, so quiet windows stay exact."""
    lag = tl.arange(0, 256)
    gained = tl.where(lag > 0, _read(signal, start - lag, samples), 0.0)
    lost = _read(signal, start + size - 1 - lag, samples)
    always = _read(signal, start + tl.arange(0, size - 256), samples)
    return (
        tl.cumsum(gained * gained) + tl.cumsum(lost * lost, reverse=True) + tl.sum(always * always)
    )


@triton.jit
def _average_frequency(positive: tl.tensor, lags: tl.constexpr, default: tl.constexpr) -> tl.tensor:
    """See ``average_frequency``."""
    lag = tl.arange(0, 256)
    crossed = (positive != tl.gather(positive, tl.maximum(lag - 1, 0), 0)) & (lag < lags)
    crossings, first = tl.sum(crossed.to(tl.int32)), tl.min(tl.where(crossed, lag, lags))
    last = tl.max(tl.where(crossed, lag, 0))
    before_last = tl.max(tl.where(crossed & (lag < last), lag, 0))
    span = (tl.where(crossings % 2 == 1, last, before_last) - first).to(tl.float32)
    intervals = tl.maximum((crossings - 1) // 2 * 2, 1).to(tl.float32)
    few = tl.where(crossings == 2, tl.div_rn(last * 2.0, 3.0), default)
    # Rounded as torch rounds, since a product with the period often lies right between harmonics.
    return tl.div_rn(0.5, tl.where(crossings > 2, tl.div_rn(span, intervals), few))


@triton.jit(do_not_specialize=["samples", "frames"])
def _kernel(
    signals: tl.tensor,
    periods: tl.tensor,
    found: tl.tensor,
    samples: tl.tensor,
    frames: tl.tensor,
    hop: tl.constexpr,
    lags: tl.constexpr,
    silence: tl.constexpr,
    default_spacing: tl.constexpr,
) -> None:
    unit = tl.program_id(0)
    period = tl.load(periods + unit).to(tl.int32)
    if period > 0:
        signal = signals + (unit // frames).to(tl.int64) * samples
        start, lag = (unit % frames - 1) * hop, tl.arange(0, 256)
        products = _products(signal, samples, start, 2 * hop)
        energies = _energies(signal, samples, start, 2 * hop)
        scale = tl.where(energies > silence, tl.rsqrt(tl.maximum(energies, silence)), 0.0)
        correlation = products * scale * tl.sum(tl.where(lag == 0, scale, 0.0))
        at_pitch = tl.sum(tl.where(lag == period, correlation, 0.0))
        frequency = _average_frequency((correlation > 0).to(tl.int32), lags, default_spacing)
        tl.store(found + 2 * unit, tl.minimum(tl.maximum(at_pitch, -1.0), 1.0))
        tl.store(found + 2 * unit + 1, frequency)


def measure_units(signals: Tensor, lag: Tensor) -> Tensor:
    """See ``pitch_based._measure_units``."""
    found = signals.new_zeros(*lag.shape, 2)
    _kernel[(lag.numel(),)](
        *(signals, lag, found, signals.shape[1], lag.shape[1]),
        *(HOP_SAMPLES, LAGS, SILENCE, SPACING_WITHOUT_CROSSINGS),
        num_warps=1,
        num_stages=1,  # The samples are in the cache, so fetching them ahead only adds work.
    )
    return found
