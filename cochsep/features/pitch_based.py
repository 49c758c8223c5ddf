"""The pitch-based features of the 2012 paper's equations 1 and 2."""

import torch
from torch import Tensor

from cochsep.auditory.correlogram import LAGS, autocorrelation, envelope
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.features.deltas import channel_delta, time_delta

_SILENCE = 1e-9  # Above the filterbank's rounding noise, for input at RMS 1.
_SPACING_WITHOUT_CROSSINGS = 480.0


def average_frequency(correlogram: Tensor) -> Tensor:
    """Estimate cycles per sample from the sign changes of ``(..., lags)``.

    The mean spacing is taken over an even number of intervals, so that an offset in the
    autocorrelation cancels. Two crossings are read as a quarter and three quarters of a cycle.
    """
    positive = correlogram > 0
    seen = (positive[..., 1:] != positive[..., :-1]).cumsum(-1, dtype=torch.int16)
    crossings = seen[..., -1:].long()
    intervals = ((crossings - 1) // 2 * 2).clamp_min(1)
    wanted = torch.cat([torch.ones_like(intervals), intervals + 1], -1).to(seen.dtype)
    first, last = (torch.searchsorted(seen, wanted) + 1).to(correlogram.dtype).split(1, -1)
    few = torch.where(crossings == 2, last * 2 / 3, _SPACING_WITHOUT_CROSSINGS)
    spacing = torch.where(crossings > 2, (last - first) / intervals, few)
    return 0.5 / spacing[..., 0]


def _periodicity(signal: Tensor, lag: Tensor) -> list[Tensor]:
    correlogram = autocorrelation(signal, silence=_SILENCE)
    at_pitch = correlogram.gather(-1, lag[..., None].expand(*correlogram.shape[:-1], 1))[..., 0]
    cycles = average_frequency(correlogram) * lag
    harmonic = (cycles + 0.5).floor()
    return [at_pitch, harmonic, (cycles - harmonic).abs()]


def pitch_features(
    response: Tensor, pitch_hz: Tensor, valid_samples: Tensor | None = None
) -> Tensor:
    """Compute the six features of each unit, with their time and channel deltas.

    Each run of pitched frames is a sequence of its own for the time delta, since the features do
    not exist without a pitch.

    Args:
        response: Filter outputs for input near RMS 1, ``(..., channels, samples)``.
        pitch_hz: ``(..., frames)``, 0 where there is none. Periods are rounded to a sample, and
            limited to 239 samples (67 Hz).
        valid_samples: Boolean ``(..., samples)``, if the batch is padded.

    Returns:
        ``(..., channels, frames, 18)``, zero in frames without a pitch.
    """
    pitched = pitch_hz > 0
    lag = (SAMPLE_RATE / pitch_hz.clamp_min(1)).round().long().clamp_max(LAGS - 1)[..., None, :]
    envelopes = envelope(response)
    if valid_samples is not None:
        envelopes = envelopes * valid_samples[..., None, :]
    six = torch.stack(_periodicity(response, lag) + _periodicity(envelopes, lag), -1)
    six = six * pitched[..., None, :, None]
    return torch.cat([six, time_delta(six, pitched), channel_delta(six)], -1)
