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
_PEAK_REACH_SAMPLES = 48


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


def find_candidates(
    onsets: Tensor, waveform: Tensor, lag_steps: int, settings: OnsetSettings
) -> tuple[Tensor, Tensor]:
    """Find the frames in which enough channels have an onset, and place a candidate in each.

    Args:
        onsets: Boolean ``(batch, channels, steps)``.
        waveform: ``(batch, samples)``.
        lag_steps: How long after a burst's start its onsets come.
        settings: With ``position=frame``, a candidate is at the frame's largest sample. With
            ``onsets``, it is at the largest within 3 ms of where the frame's onsets are densest.

    Returns:
        Boolean ``(batch, frames)``, and each frame's t_m in samples.
    """
    timed = _earlier(onsets, lag_steps).float()
    channels = (frame_sums(hop_sums(timed, STEPS_PER_HOP)) > 0).sum(1)
    # Frames overlap, so two of them see every burst. The one more nearly centred on it is kept.
    nearness = (
        STEPS_PER_HOP - torch.arange(-STEPS_PER_HOP, STEPS_PER_HOP, device=onsets.device).abs()
    )
    centred = (windows(timed.sum(1), 2 * STEPS_PER_HOP, hop=STEPS_PER_HOP) * nearness).sum(-1)
    enough = channels >= settings.min_channels
    found = enough & local_best(centred.where(enough, -1.0), 1)
    magnitude = windows(waveform.abs(), FRAME_SAMPLES)
    if settings.position == "onsets":
        density = F.avg_pool1d(F.avg_pool1d(timed.sum(1, keepdim=True), 5, 1, 2), 5, 1, 2)[:, 0]
        densest = windows((25 * density).round(), 2 * STEPS_PER_HOP, hop=STEPS_PER_HOP).argmax(
            -1, True
        )
        distance = torch.arange(FRAME_SAMPLES, device=onsets.device) - densest * STEP_SAMPLES
        magnitude = magnitude.where(distance.abs() <= _PEAK_REACH_SAMPLES, -1.0)
    starts = HOP_SAMPLES * torch.arange(-1, found.shape[1] - 1, device=onsets.device)
    position = (starts + magnitude.argmax(-1)).clamp(0, waveform.shape[-1] - 1)
    return found & (magnitude.amax(-1) > 0), position


def burst_mask(
    average: Tensor, onsets: Tensor, stops: Tensor, timing: tuple[int, int], settings: OnsetSettings
) -> Tensor:
    """Group the channels whose onsets coincide with a stop.

    Each gives the region from the maximum of its average rate to the next minimum. With
    ``region=offset``, ripples do not count: the minimum must be nearer the resting rate than the
    steady one, or lead to a new onset. A unit is marked if over half of it is in a region.

    Args:
        average: ``(batch, channels, steps)``.
        onsets: Boolean, of the same shape.
        stops: Boolean ``(batch, steps)``.
        timing: The rise time and the onsets' lag, in steps.
        settings: The coincidence limit and the region.

    Returns:
        Boolean ``(batch, channels, frames)``.
    """
    rise_steps, lag_steps = timing
    reach = max(0, round(settings.coincidence_ms * STEP_RATE / 1000) - 1)
    near = F.max_pool1d(stops[:, None].float(), 2 * reach + 1, 1, reach) > 0
    minima = _peaks(-average)

    def stretches_with(marked_onsets: Tensor, boundaries: Tensor) -> Tensor:
        # Half a rise time before d(t) peaks, the rate is surely on the slope that caused it.
        slopes, stretch = _earlier(marked_onsets, rise_steps // 2).long(), boundaries.cumsum(-1)
        return torch.zeros_like(stretch).scatter_add_(-1, stretch, slopes).gather(-1, stretch) > 0

    coincident = onsets & _earlier(near, -lag_steps)
    hills = region = stretches_with(coincident, minima)
    if settings.region == "offset":
        deep = average < RESTING_RATE + settings.threshold / 2
        region = stretches_with(coincident, minima & (deep | stretches_with(onsets, minima)))
    region = region & ~(hills & F.pad(average.diff() > 0, (0, 1)))
    return frame_sums(hop_sums(region.float(), STEPS_PER_HOP)) > STEPS_PER_HOP
