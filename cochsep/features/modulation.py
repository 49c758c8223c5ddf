"""Hu and Wang's test of whether a unit's amplitude is modulated at the pitch."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import STEP_RATE, STEPS_PER_HOP

BLOCK_FRAMES = 5
_SEGMENT_STEPS = 256
_KAISER_BETA = 3.395  # For a ripple of 0.01.
_FILTER_PERIODS = 5.58  # The length that gives that ripple a transition of 0.4 times the pitch.


def modulation_error(rectified: Tensor, pitch_hz: Tensor) -> Tensor:
    """Fit a sinusoid at the pitch to each unit's normalised modulation; give residual over energy.

    Args:
        rectified: Half-wave rectified responses at 1600 Hz, ``(batch, channels, 16 frames)``.
        pitch_hz: ``(batch, frames)``, 0 for none, with a whole number of five-frame blocks.

    Returns:
        ``(batch, channels, frames)``, from 0 for a perfect fit to 2.
    """
    blocks = pitch_hz.view(len(pitch_hz), -1, BLOCK_FRAMES)
    mean_hz = blocks.sum(-1) / (blocks > 0).sum(-1).clamp_min(1)
    time_s = torch.fft.fftfreq(_SEGMENT_STEPS, STEP_RATE / _SEGMENT_STEPS, device=pitch_hz.device)
    periods = mean_hz.clamp_min(50)[..., None] * time_s
    inside = 1 - (2 * periods / _FILTER_PERIODS).square()
    window = torch.i0(_KAISER_BETA * inside.relu().sqrt()) * (inside > 0)
    # A low-pass moved up to 0.7 to 1.4 times the pitch gives the analytic signal directly.
    band = torch.fft.fft(
        window * torch.sinc(0.7 * periods) * torch.exp(2j * math.pi * 1.05 * periods)
    )

    # A block's middle is its third frame.
    padded = F.pad(
        rectified, (_SEGMENT_STEPS // 2 - 2 * STEPS_PER_HOP, _SEGMENT_STEPS // 2 - STEPS_PER_HOP)
    )
    segments = padded.unfold(-1, _SEGMENT_STEPS, BLOCK_FRAMES * STEPS_PER_HOP)
    analytic = torch.fft.ifft(torch.fft.fft(segments - segments.mean(-1, True)) * band[:, None])
    span = (BLOCK_FRAMES + 1) * STEPS_PER_HOP
    phasors = analytic.narrow(-1, (_SEGMENT_STEPS - span) // 2, span).sgn()
    units = phasors.unfold(-1, 2 * STEPS_PER_HOP, STEPS_PER_HOP).flatten(2, 3)
    model = torch.exp(-2j * math.pi * pitch_hz[:, None, :, None] * time_s[: 2 * STEPS_PER_HOP])
    # For unit phasors, the best phase leaves this share of the energy.
    error: Tensor = 2 * (1 - (units * model).mean(-1).abs())
    return error.where(pitch_hz[:, None] > 0, 2.0)
