"""The pitch-based features of the 2012 paper's equations 1 and 2.

``plain_pitch_features`` follows the equations line by line. ``pitch_features`` gives the same
values much faster, and takes padded batches. On a CPU, in float32 and without gradients, it takes
the envelopes at a lower rate, which moves their autocorrelations by about a thousandth.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.correlogram import (
    LAGS,
    autocorrelation_tiles,
    envelope,
    history_hops,
    plain_autocorrelation,
    product_tiles,
)
from cochsep.auditory.envelope_correlogram import envelope_tiles
from cochsep.auditory.frames import FRAME_SAMPLES, HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.features.deltas import channel_delta, time_delta
from cochsep.runtime.compute import Fused, at_least_float32, block_size, no_autocast

SILENCE = 1e-9  # Above the filterbank's rounding noise, for input at RMS 1.
SPACING_WITHOUT_CROSSINGS = 480.0


def single_pitch_hz(pitch_hz: Tensor) -> Tensor:
    """Keep the pitch of the frames that have exactly one: ``(..., 2, frames)`` to one row."""
    return pitch_hz.sum(-2) * ((pitch_hz > 0).sum(-2) == 1)


def average_frequency(correlogram: Tensor) -> Tensor:
    """Estimate cycles per sample from the sign changes of ``(..., lags)``.

    The mean spacing is taken over an even number of intervals, so that an offset in the
    autocorrelation cancels. Two crossings are read as a quarter and three quarters of a cycle.
    """
    lags = correlogram.shape[-1]
    # Bytes are several times faster than wider numbers, and hold the usual 240 lags.
    kind = torch.uint8 if lags <= 256 else torch.int32
    positive = (correlogram > 0).view(torch.uint8).to(kind)
    crossed = positive[..., 1:] ^ positive[..., :-1]
    lag = torch.arange(1, lags, dtype=kind, device=correlogram.device)
    places = crossed * lag
    first, last = lags - (crossed * lag.flip(0)).amax(-1).long(), places.amax(-1, keepdim=True)
    before_last = ((last - places).clamp_max_(1).mul_(places)).amax(-1)
    crossings, last = crossed.sum(-1, dtype=kind).long(), last[..., 0].to(correlogram.dtype)
    span = torch.where(crossings % 2 == 1, last, before_last) - first
    few = torch.where(crossings == 2, last * 2 / 3, SPACING_WITHOUT_CROSSINGS)
    return 0.5 / torch.where(crossings > 2, span / ((crossings - 1) // 2 * 2).clamp_min(1), few)


def _period_samples(pitch_hz: Tensor) -> Tensor:
    """Give the lag of each pitch, or 0 where there is none."""
    return (SAMPLE_RATE / pitch_hz.clamp_min(1)).round().long().clamp(1, LAGS - 1) * (pitch_hz > 0)


def _three_features(at_pitch: Tensor, frequency: Tensor, lag: Tensor) -> Tensor:
    """Give one half of equation 1: A at the period, the nearest harmonic, and the miss from it."""
    cycles = frequency * lag
    harmonic = (cycles + 0.5).floor()
    return torch.stack([at_pitch, harmonic, (cycles - harmonic).abs()], -1)


def _with_deltas(six: Tensor, pitched: Tensor) -> Tensor:
    """Apply equation 2 to ``(..., channels, frames, 6)``, in the ``pitched`` frames."""
    six = six * pitched[..., None, :, None]
    return torch.cat([six, time_delta(six, pitched), channel_delta(six)], -1)


def plain_pitch_features(response: Tensor, pitch_hz: Tensor) -> Tensor:
    """Compute what ``pitch_features`` does, from whole correlograms.

    Args:
        response: Filter outputs for input near RMS 1, ``(..., channels, samples)``.
        pitch_hz: ``(..., frames)``, 0 where there is none.

    Returns:
        ``(..., channels, frames, 18)``.

    Example:
        >>> plain_pitch_features(torch.randn(4, 1600), torch.full((11,), 200.0)).shape
        torch.Size([4, 11, 18])
    """
    lag = _period_samples(pitch_hz)[..., None, :].expand(*response.shape[:-1], -1)
    halves = []
    for signal in (response, envelope(response)):
        correlogram = plain_autocorrelation(signal, LAGS, silence=SILENCE)
        at_pitch = correlogram.gather(-1, lag[..., None])[..., 0]
        halves.append(_three_features(at_pitch, average_frequency(correlogram), lag))
    return _with_deltas(torch.cat(halves, -1), pitch_hz > 0)


def _measure(tiles: Iterable[Tensor], lags: Tensor) -> Tensor:
    """Give the value at each frame's lag, and the average frequency: ``(2, frames)``."""
    found, first = [], 0
    for tile in tiles:
        at_lag = tile.gather(0, lags[None, first : first + tile.shape[1]])[0]
        found.append(torch.stack([at_lag, average_frequency(tile.T)]))
        first += tile.shape[1]
    return torch.cat(found, 1)


def _measure_quickly(hops: Tensor, lags: Tensor) -> Tensor:
    """Equal ``_measure`` of the autocorrelations, for hops that end in silence.

    Normalising changes no sign, except next to silence. Elsewhere only the one lag needs it.
    """
    history = history_hops(LAGS)
    found = _measure((products for products, _ in product_tiles(hops, LAGS)), lags)
    energy = torch.linalg.vector_norm(hops, dim=1).square_()
    before = torch.stack([energy.roll(back) for back in range(1, history + 1)])
    is_loud = before.amin(0) > SILENCE
    loud, quiet = (((lags > 0) & marks).nonzero()[:, 0] for marks in (is_loud, ~is_loud))
    windows = hops.flatten().unfold(0, FRAME_SAMPLES, 1)
    delayed = windows.index_select(0, (loud - 1) * HOP_SAMPLES - lags[loud])
    scale = torch.linalg.vector_norm(delayed, dim=1) * (energy + before[0])[loud].sqrt()
    found[0, loud] = (found[0, loud] / scale).clamp_(-1, 1)
    if len(quiet):
        reach = (quiet[:, None] + torch.arange(-history, 1, device=hops.device)).flatten()
        again = _measure(autocorrelation_tiles(hops[reach], LAGS, SILENCE), lags[reach])
        found[:, quiet] = again[:, history :: history + 1]
    return found


def _measure_units(signals: Tensor, lag: Tensor) -> Tensor:
    """Give each unit's autocorrelation at its ``lag``, and its average frequency.

    Args:
        signals: ``(rows, samples)``.
        lag: ``(rows, frames)``.

    Returns:
        ``(rows, frames, 2)``, zero where the lag is.
    """
    (rows, frames), history = lag.shape, history_hops(LAGS)
    # Rows are laid end to end, with enough silence between them.
    spaced = frames - 1 + history
    lags = F.pad(lag, (0, spaced - frames)).flatten()
    hops = F.pad(signals, (0, spaced * HOP_SAMPLES - signals.shape[1])).view(-1, HOP_SAMPLES)
    if lag.device.type != "cpu":  # Picking the hops would make the host wait.
        found = _measure(autocorrelation_tiles(hops, LAGS, SILENCE), lags)
    else:
        # The last hops are kept too, so that what is picked ends in silence.
        in_reach = F.pad(lags, (0, history), value=1).unfold(0, history + 1, 1)
        needed = in_reach.any(1).nonzero()[:, 0]
        hops, found = hops.index_select(0, needed), hops.new_zeros(2, len(lags))
        if hops.requires_grad:
            found[:, needed] = _measure(autocorrelation_tiles(hops, LAGS, SILENCE), lags[needed])
        else:
            found[:, needed] = _measure_quickly(hops, lags[needed])
    return (found * (lags > 0)).T.reshape(rows, spaced, 2)[:, :frames]


fused_measures = Fused(_measure_units, "cochsep.features.pitch_kernel.measure_units", batched=2)


def _measure_envelopes(signals: Tensor, lag: Tensor, valid: Tensor) -> Tensor:
    """Give ``_measure_units`` of the signals' envelopes, which are zero where not ``valid``."""
    if signals.device.type != "cpu" or signals.dtype != torch.float32 or signals.requires_grad:
        return fused_measures(envelope(signals).mul_(valid), lag)
    used, found = lag > 0, signals.new_zeros(*lag.shape, 2)
    if used.any():
        with no_autocast(signals.device):
            found[used] = _measure(envelope_tiles(signals, valid, used, SILENCE), lag[used]).T
    return found


def _six(response: Tensor, lag: Tensor, valid: Tensor) -> Tensor:
    """Map ``(batch, channels, samples)`` to ``(batch, channels, frames, 6)``, where ``lag`` > 0."""
    (batch, channels, samples), found = response.shape, []
    for part in response.transpose(0, 1).split(block_size(2 * batch * samples, lag.device)):
        signals, lags = part.reshape(-1, samples), lag.repeat(len(part), 1)
        of_envelopes = _measure_envelopes(signals, lags, valid.repeat(len(part), 1))
        measures = fused_measures(signals, lags), of_envelopes
        found.append(torch.cat([_three_features(m[..., 0], m[..., 1], lags) for m in measures], -1))
    return torch.cat(found).view(channels, batch, -1, 6).transpose(0, 1)


def pitch_features(
    response: Tensor, pitch_hz: Tensor, valid_samples: Tensor | None = None
) -> Tensor:
    """Compute the six features of each unit, with their time and channel deltas.

    Each run of pitched frames is a sequence of its own for the time delta, since the features do
    not exist without a pitch.

    Args:
        response: Filter outputs for input near RMS 1, ``(..., channels, samples)``.
        pitch_hz: ``(..., frames)``, 0 where there is none. Or a tracker's ``(..., 2, frames)``, of
            which the frames with exactly one pitch count. Periods are rounded to a sample, and
            limited to 239 samples (67 Hz).
        valid_samples: Boolean ``(..., samples)``, if the batch is padded.

    Returns:
        ``(..., channels, frames, 18)``, zero in frames without a pitch. The six are the
        autocorrelation at the period, the nearest harmonic's number and the distance from it, of
        the response and then of its envelope. Only the autocorrelations have a gradient.

    Example:
        >>> tone = torch.sin(2 * torch.pi * 600 * torch.arange(3200) / 16_000)
        >>> found = pitch_features(tone[None], torch.full((21,), 200.0))
        >>> found[0, 10, :2].round().tolist()
        [1.0, 3.0]
    """
    *batch, channels, samples = response.shape
    if pitch_hz.ndim == response.ndim and pitch_hz.shape[-2] == 2:
        pitch_hz = single_pitch_hz(pitch_hz)
    if pitch_hz.ndim >= response.ndim or pitch_hz.shape[-1:] != (frame_count(samples),):
        frames = frame_count(samples)
        raise ValueError(
            f"pitch_hz has the shape {tuple(pitch_hz.shape)}. This response needs "
            f"{(*batch, frames)} or {(*batch, 2, frames)}, and must be of audio at 16 kHz."
        )
    pitch_hz = pitch_hz.to(response.device).expand(*batch, -1)
    lag = _period_samples(pitch_hz)
    if valid_samples is None:
        valid_samples = response.new_ones(samples, dtype=torch.bool)
    valid = valid_samples.expand(*batch, -1).reshape(-1, samples)
    rows = at_least_float32(response).reshape(-1, channels, samples)
    six = _six(rows, lag.reshape(len(rows), -1), valid).reshape(*batch, channels, -1, 6)
    return _with_deltas(six, pitch_hz > 0)
