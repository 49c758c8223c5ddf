"""The pitch-based features of the 2012 paper's equations 1 and 2."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.correlogram import LAGS, autocorrelation_tiles, envelope, history_hops
from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.compute import at_least_float32, block_size
from cochsep.features.deltas import channel_delta, time_delta

SILENCE = 1e-9  # Above the filterbank's rounding noise, for input at RMS 1.
_SPACING_WITHOUT_CROSSINGS = 480.0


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
    few = torch.where(crossings == 2, last * 2 / 3, _SPACING_WITHOUT_CROSSINGS)
    return 0.5 / torch.where(crossings > 2, span / ((crossings - 1) // 2 * 2).clamp_min(1), few)


def _periodicity(hops: Tensor, lag: Tensor) -> Tensor:
    """Give three features of the frame that ends with each hop: ``(..., hops, 160)`` to 3."""
    lags, found, first = lag.expand(hops.shape[:-1]).flatten(), [], 0
    for tile in autocorrelation_tiles(hops.reshape(-1, HOP_SAMPLES), LAGS, SILENCE):
        own = lags[first : first + len(tile), None]
        found.append(torch.cat([tile.gather(1, own), average_frequency(tile)[:, None] * own], 1))
        first += len(tile)
    at_pitch, cycles = torch.cat(found).view(*hops.shape[:-1], 2).unbind(-1)
    harmonic = (cycles + 0.5).floor()
    return torch.stack([at_pitch, harmonic, (cycles - harmonic).abs()], -1)


def _six(response: Tensor, lag: Tensor, valid: Tensor | None) -> Tensor:
    """Map ``(batch, channels, samples)`` to ``(batch, channels, frames, 6)``, where ``lag`` > 0."""
    (batch, channels, samples), history = response.shape, history_hops(LAGS)
    # Recordings are laid end to end, with enough silence between them.
    spaced = frame_count(samples) - 1 + history
    lag = F.pad(lag, (0, spaced - lag.shape[1]))
    needed = torch.arange(batch * spaced, device=lag.device)
    if lag.device.type == "cpu":  # Elsewhere, picking the hops would make the host wait.
        # The last hops are kept too: they are the silence before the next channel.
        in_reach = F.pad(lag.flatten(), (0, history), value=1).unfold(0, history + 1, 1)
        needed = needed[in_reach.any(1)]
    found = []
    for part in response.transpose(0, 1).split(block_size(2 * batch * samples, lag.device)):
        envelopes = envelope(part) if valid is None else envelope(part).mul_(valid)
        both = [F.pad(x, (0, spaced * HOP_SAMPLES - samples)) for x in (part, envelopes)]
        hops = [x.reshape(len(part), -1, HOP_SAMPLES).index_select(1, needed) for x in both]
        found.append(torch.cat([_periodicity(x, lag.flatten()[needed]) for x in hops], -1))
    six = response.new_zeros(channels, batch * spaced, 6)
    six[:, needed] = torch.cat(found)
    return six.view(channels, batch, spaced, 6)[:, :, : frame_count(samples)].transpose(0, 1)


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
    pitched = pitch_hz > 0
    lag = (SAMPLE_RATE / pitch_hz.clamp_min(1)).round().long().clamp(1, LAGS - 1) * pitched
    valid = None if valid_samples is None else valid_samples.expand(*batch, -1).reshape(-1, samples)
    rows = at_least_float32(response).reshape(-1, channels, samples)
    six = _six(rows, lag.reshape(len(rows), -1), valid).reshape(*batch, channels, -1, 6)
    six = six * pitched[..., None, :, None]
    return torch.cat([six, time_delta(six, pitched), channel_delta(six)], -1)
