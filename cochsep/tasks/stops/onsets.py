"""The 2003 paper's onsets, stop candidates and burst mask. Time is in steps of 10 samples."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.convolution import lowpass
from cochsep.auditory.frames import (
    FRAME_SAMPLES,
    HOP_SAMPLES,
    STEP_RATE,
    STEP_SAMPLES,
    STEPS_PER_HOP,
    frame_sums,
    hop_sums,
    windows,
)
from cochsep.auditory.haircell import RESTING_RATE
from cochsep.auditory.regions import last_marked, local_best, next_marked
from cochsep.tasks.stops.settings import OnsetSettings

PUBLISHED_RISE_STEPS = 23  # 14.375 ms.
_FRAME_STEPS = 2 * STEPS_PER_HOP
_PEAK_REACH_SAMPLES = 48  # 3 ms.
_SAME_BURST_SAMPLES = 400  # 25 ms.
# 30 ms. With the rise before it, that covers TIMIT's median release of 35 ms.
_LONG_REGION_STEPS = 48


def average_firing_rate(rate: Tensor, valid_samples: Tensor) -> Tensor:
    """Low-pass ``(batch, channels, samples)`` at 55 Hz, as r(t, c) at 16 steps for every hop.

    Beyond a recording's ends the cells are at rest.
    """
    excess = F.pad(
        (rate - RESTING_RATE) * valid_samples[:, None], (0, -rate.shape[-1] % HOP_SAMPLES)
    )
    return lowpass(excess, 55.0, 583, 2.65)[..., ::STEP_SAMPLES] + RESTING_RATE


def _peaks(values: Tensor) -> Tensor:
    return F.pad(
        (values[..., 1:-1] > values[..., :-2]) & (values[..., 1:-1] >= values[..., 2:]), (1, 1)
    )


def _earlier(marks: Tensor, steps: int) -> Tensor:
    return F.pad(marks, (max(0, -steps), max(0, steps))).narrow(-1, max(0, steps), marks.shape[-1])


def channel_onsets(average: Tensor, rise_steps: int, threshold: float) -> Tensor:
    """Mark the peaks of equation 1's ``d(t) = r(t) - r(t - tau)`` that exceed the threshold."""
    rise = average - F.pad(average, (rise_steps, 0), value=RESTING_RATE)[..., : average.shape[-1]]
    return _peaks(rise) & (rise > threshold)


def rise_durations(average: Tensor) -> Tensor:
    """Give each step the length of the rise from the last minimum to the next maximum."""
    return next_marked(_peaks(average)) - last_marked(_peaks(-average))


def _positions(onsets: Tensor, waveform: Tensor, rule: str) -> tuple[Tensor, Tensor]:
    """Give each frame's t_m in samples, and whether the signal is not zero there."""
    magnitude = windows(waveform.abs(), FRAME_SAMPLES)
    if rule == "onsets":
        density = F.avg_pool1d(F.avg_pool1d(onsets.sum(1, keepdim=True), 5, 1, 2), 5, 1, 2)[:, 0]
        densest = windows((25 * density).round(), _FRAME_STEPS, hop=STEPS_PER_HOP).argmax(-1, True)
        distance = torch.arange(FRAME_SAMPLES, device=onsets.device) - densest * STEP_SAMPLES
        magnitude = magnitude.where(distance.abs() <= _PEAK_REACH_SAMPLES, -1.0)
    starts = HOP_SAMPLES * torch.arange(-1, magnitude.shape[1] - 1, device=onsets.device)
    return (starts + magnitude.argmax(-1)).clamp(0, waveform.shape[-1] - 1), magnitude.amax(-1) > 0


def _most_centred(onsets: Tensor, enough: Tensor) -> Tensor:
    """Of neighbouring frames that see one burst, mark the one most nearly centred on it."""
    from_centre = torch.arange(-STEPS_PER_HOP, STEPS_PER_HOP, device=onsets.device).abs()
    in_frames = windows(onsets.sum(1), _FRAME_STEPS, hop=STEPS_PER_HOP)
    centred = (in_frames * (STEPS_PER_HOP - from_centre)).sum(-1)
    return local_best(centred.where(enough, -1.0), 1)


def find_candidates(
    onsets: Tensor, waveform: Tensor, lag_steps: int, settings: OnsetSettings
) -> tuple[Tensor, Tensor]:
    """Find the frames in which enough channels have an onset, and place a candidate in each.

    Args:
        onsets: Boolean ``(batch, channels, steps)``.
        waveform: ``(batch, samples)``.
        lag_steps: How long after a burst's start its onsets are taken to come.
        settings: ``min_channels``, ``candidates`` and ``position``.

    Returns:
        The number of channels with an onset, or 0 in a frame without a candidate, and each frame's
        t_m in samples. Both are ``(batch, frames)``.
    """
    timed = _earlier(onsets, lag_steps).float()
    channels = (frame_sums(hop_sums(timed, STEPS_PER_HOP)) > 0).sum(1)
    position, sounding = _positions(timed, waveform, settings.position)
    enough = channels >= settings.min_channels
    channels = channels * (enough & sounding)
    if settings.candidates == "centred":
        return channels * _most_centred(timed, enough), position
    # Two overlapping frames may share their t_m. It counts once, in the one with more onsets.
    shared, first_wins = position.diff() == 0, channels.diff() <= 0
    repeated = F.pad(shared & first_wins, (1, 0)) | F.pad(shared & ~first_wins, (0, 1))
    return channels * ~repeated, position


def one_for_each_burst(accepted: Tensor, position: Tensor) -> Tensor:
    """Keep each accepted candidate that comes over 25 ms after the last one kept.

    This equals a loop over the frames of ``(batch, frames)``. Every candidate points to the one
    that would be kept next, and the chain from the first is followed in strides that double.
    """
    frames = accepted.shape[1]
    latest = position.where(accepted, -1).cummax(1).values
    following = torch.searchsorted(latest, position + _SAME_BURST_SAMPLES, right=True)
    following = F.pad(following, (0, 1), value=frames)  # The chain ends in a spare frame.
    kept = F.pad(accepted & (accepted.cumsum(1) == 1), (0, 1)).long()
    for _ in range(frames.bit_length()):
        kept = kept.scatter_reduce(1, following, kept, "amax")
        following = following.gather(1, following)
    return kept[:, :frames] > 0


def coincident_onsets(
    onsets: Tensor, stops: Tensor, delay_steps: Tensor, coincidence_ms: float
) -> Tensor:
    """Keep the onsets that lie less than ``coincidence_ms`` from a stop.

    Args:
        onsets: Boolean ``(batch, channels, steps)``.
        stops: Boolean ``(batch, steps)``.
        delay_steps: How late a stop's onset comes in each channel, ``(channels,)``.
        coincidence_ms: The paper's is 5.
    """
    reach, steps = max(0, round(coincidence_ms * STEP_RATE / 1000) - 1), stops.shape[1]
    near = F.max_pool1d(stops[:, None].float(), 2 * reach + 1, 1, reach)[:, 0] > 0
    cause = torch.arange(steps, device=stops.device) - delay_steps[:, None]
    return onsets & near[:, cause.clamp(0, steps - 1)] & (cause >= 0) & (cause < steps)


def burst_mask(
    average: Tensor, onsets: Tensor, coincident: Tensor, rise_steps: int, settings: OnsetSettings
) -> Tensor:
    """Mark the units that are over half filled by the region of a coincident onset.

    Each onset lies on a hill of the average rate, between two minima. ``settings.region`` says
    how much belongs to the burst:

    - ``minimum``, the paper's T1: from the hill's top to the next minimum.
    - ``long``, a departure: the whole hill, and at least the 30 ms after its top.
    - ``offset``, a departure: from the top to a minimum that is nearer the resting rate than the
      steady one, or that leads to a new onset.

    Args:
        average: ``(batch, channels, steps)``.
        onsets: Boolean, of the same shape.
        coincident: Those of them that coincide with a stop.
        rise_steps: The rise time tau.
        settings: The region, and the onsets' threshold.

    Returns:
        Boolean ``(batch, channels, frames)``.
    """

    def stretches_with(marked_onsets: Tensor, boundaries: Tensor) -> Tensor:
        # Half a rise time before d(t) peaks, the rate is still on the slope that caused the peak.
        slopes, stretch = _earlier(marked_onsets, rise_steps // 2).long(), boundaries.cumsum(-1)
        return torch.zeros_like(stretch).scatter_add_(-1, stretch, slopes).gather(-1, stretch) > 0

    minima = _peaks(-average)
    hills = region = stretches_with(coincident, minima)
    if settings.region == "offset":
        deep = average < RESTING_RATE + settings.threshold / 2
        region = stretches_with(coincident, minima & (deep | stretches_with(onsets, minima)))
    if settings.region == "long":
        top = last_marked(hills & _peaks(average))
        since_top = torch.arange(top.shape[-1], device=top.device) - top
        region = hills | ((top >= 0) & (since_top < _LONG_REGION_STEPS))
    else:
        region = region & ~(hills & F.pad(average.diff() > 0, (0, 1)))
    return frame_sums(hop_sums(region.float(), STEPS_PER_HOP)) > STEPS_PER_HOP
