"""Remove rumble and drifting offsets, which lie below any voice."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import (
    HOP_SAMPLES,
    SAMPLE_RATE,
    fade,
    frame_sums,
    hop_sums,
    local_mean,
    within,
)
from cochsep.auditory.level import OFFSET_RADIUS_FRAMES, remove_offset

_CUTOFF_HZ = 55.0
_STEP_SAMPLES = 16  # The low-pass runs at 1 kHz.
_REACH_STEPS = 40  # It is then flat up to 35 Hz, and 40 dB down from 75 Hz.
_HARMLESS = 10 ** (-25 / 10)  # A share of the total power. Clean speech seldom has more rumble.


def _below_cutoff(waveform: Tensor) -> Tensor:
    """Low-pass ``(rows, 1, samples)`` without delay, by a windowed sinc."""
    lags = torch.arange(-_REACH_STEPS, _REACH_STEPS + 1, device=waveform.device)
    taps = torch.sinc(2 * _CUTOFF_HZ * _STEP_SAMPLES / SAMPLE_RATE * lags)
    taps = taps * torch.hann_window(len(lags), False, device=waveform.device)
    # A triangle two steps wide, in place of a plain mean, aliases less of the speech.
    padded = F.pad(waveform, (_STEP_SAMPLES // 2, 4 * _STEP_SAMPLES))
    rise = (torch.arange(_STEP_SAMPLES, device=waveform.device) + 0.5) / _STEP_SAMPLES**2
    steps = padded.unfold(-1, _STEP_SAMPLES, _STEP_SAMPLES)
    slow = (steps @ rise)[..., :-1] + (steps @ rise.flip(0))[..., 1:]
    low = F.conv1d(slow, (taps / taps.sum())[None, None], padding=_REACH_STEPS)
    return F.interpolate(low, scale_factor=_STEP_SAMPLES, mode="linear")[..., : waveform.shape[-1]]


def without_rumble(waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Subtract the offset, and what lies below 55 Hz wherever it is strong enough to matter.

    A fixed high-pass would also change clean recordings, by more than the network does.

    Args:
        waveform: ``(batch, audio channels, samples)`` at 16 kHz. The channels are treated alike.
        lengths: Valid samples per recording, if the batch is padded.
    """
    samples = waveform.shape[-1]
    if lengths is None:
        lengths = torch.full(waveform.shape[:1], samples, device=waveform.device)
    centred = remove_offset(waveform, lengths[:, None])
    low = _below_cutoff(centred.flatten(0, 1)[:, None]).view_as(centred)
    low = low * within(lengths, samples)[:, None]
    # In float64, the squares of very faint or very loud input stay in range.
    energy = hop_sums(torch.stack([low, centred]).double().square_()).sum(2, keepdim=True)
    below, whole = frame_sums(energy)
    ratio = local_mean(below, whole, OFFSET_RADIUS_FRAMES).clamp_max(1).float()
    share = ratio.square() / (ratio.square() + _HARMLESS**2)
    gain = fade(share[..., :-1, None], share[..., 1:, None])
    # The filter's ringing must not reach into digital silence.
    sounds = (energy[1] > 0).repeat_interleave(HOP_SAMPLES, -1)
    return centred - low * (gain * sounds)[..., :samples]
