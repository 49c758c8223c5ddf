"""The autocorrelation of an envelope from every fourth sample, which a CPU finds much sooner.

An envelope holds next to nothing above 500 Hz. So it is kept at 4 kHz, correlated at 64 lags, and
interpolated to all 240. That equals ``autocorrelation(envelope(response))`` to about a thousandth,
and to a few hundredths in the frames that reach past a recording's ends.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.convolution import Filters, filter_and_reduce
from cochsep.auditory.correlogram import ENVELOPE_TAPS, LAGS, envelope_taps
from cochsep.auditory.frames import FRAME_SAMPLES, HOP_SAMPLES, windows
from cochsep.runtime.compute import cache_size, product

_STRIDE = 4
_POINTS = 8  # Each lag lies on the polynomial through this many of the coarse ones.
_COARSE_LAGS = LAGS // _STRIDE + _POINTS // 2
_WINDOW = FRAME_SAMPLES // _STRIDE + 2


def _window() -> np.ndarray:
    """Weight coarse samples so that they sum as a whole frame's do (Euler and Maclaurin)."""
    spill = (1 - _STRIDE**-2) / 24
    return np.array(
        [_STRIDE * w for w in (spill, 1 - spill, *[1] * (_WINDOW - 4), 1 - spill, spill)]
    )


def _interpolation() -> np.ndarray:
    """Give Lagrange's weights, ``(lags, coarse lags)``."""
    weights = np.zeros((LAGS, _COARSE_LAGS))
    for lag in range(LAGS):
        first = max(0, lag // _STRIDE - _POINTS // 2 + 1)
        near = range(first, first + _POINTS)
        for k in near:
            weights[lag, k] = math.prod((lag / _STRIDE - j) / (k - j) for j in near if j != k)
    return weights


@cache
def _constants() -> tuple[Filters, Tensor, Tensor, Tensor]:
    """Give the filter, the window, its copy for each lag, and the interpolation.

    Coarse lags run from the longest to 0, as a convolution gives them.
    """
    delayed = [np.pad(_window(), (k, _COARSE_LAGS - 1 - k)) for k in range(_COARSE_LAGS)]
    window, each_lag, interpolation = (
        torch.from_numpy(values.astype(np.float32))
        for values in (_window(), np.array(delayed), _interpolation()[:, ::-1])
    )
    return (
        Filters(envelope_taps(torch.device("cpu"))[None], _STRIDE),
        window,
        each_lag,
        interpolation,
    )


def envelope_tiles(
    response: Tensor, valid: Tensor, used: Tensor, silence: float
) -> Iterator[Tensor]:
    """Correlate the envelopes of some units, on the CPU in float32.

    Args:
        response: Filter outputs, ``(rows, samples)``.
        valid: Boolean, of the same shape. Elsewhere the envelope is zero.
        used: The units to correlate, boolean ``(rows, frames)``.
        silence: See ``autocorrelation``.

    Yields:
        A cache's worth of those units at a time, in order: ``(lags, units)``.
    """
    band, window, each_lag, interpolation = _constants()
    (coarse,) = filter_and_reduce(
        response.relu(), [band], lambda blocks, *_: [blocks], advance=ENVELOPE_TAPS // 2
    )
    inside = valid[:, _STRIDE // 2 :: _STRIDE]
    coarse = coarse[:, 0] * F.pad(inside, (0, coarse.shape[-1] - inside.shape[-1]))
    segments = windows(coarse, _WINDOW, hop=HOP_SAMPLES // _STRIDE, history=_COARSE_LAGS - 1)
    # Tiles of a power of two would clash in the cache.
    for tile in segments[used].split(cache_size(256, response.device) - 16):
        count = len(tile)
        tile = F.pad(tile, (0, 0, 0, -count % 16))  # oneDNN builds a kernel for each size.
        past = tile[None, :, None].contiguous(memory_format=torch.channels_last)
        frame = tile[:, None, None, -_WINDOW:] * window
        products = F.conv2d(past, frame, groups=len(tile))[0, :, 0]
        scale = F.threshold(product(tile * tile, each_lag.T), silence, torch.inf).rsqrt_()
        coarse_lags = products.mul_(scale).mul_(scale[:, -1:])[:count]
        found = (interpolation @ coarse_lags.T).clamp_(-1, 1)
        # Where a delayed window is silent, interpolation must not make up zero crossings.
        (early,) = (scale[:count, 0] == 0).nonzero(as_tuple=True)
        found[:, early] *= scale[early].T[-2 - torch.arange(LAGS) // _STRIDE] > 0
        yield found
