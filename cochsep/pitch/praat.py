"""Praat's pitch of a clean source: the reference for training and scoring."""

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE, frame_count, frame_times_s
from cochsep.errors import DependencyError

FLOOR_HZ = 75.0
CEILING_HZ = 500.0


def reference_pitch(waveform: Tensor) -> Tensor:
    """Track one talker, ``(samples,)`` at 16 kHz, and give Hz per frame; 0 is unpitched.

    Praat centres its own frames in the signal, so each of ours takes the nearest of them. Frames
    beyond Praat's first and last are unpitched. This runs on the CPU.
    """
    try:
        import parselmouth
    except ImportError as error:
        raise DependencyError(
            "Reference pitch needs Praat. Install it with: pip install praat-parselmouth"
        ) from error
    times_s = frame_times_s(frame_count(len(waveform)))
    if len(waveform) <= 3 * SAMPLE_RATE / FLOOR_HZ:  # Shorter than Praat's window.
        return torch.zeros(len(times_s), device=waveform.device)
    sound = parselmouth.Sound(waveform.double().numpy(force=True), SAMPLE_RATE)
    track = sound.to_pitch(1 / FRAME_RATE, FLOOR_HZ, CEILING_HZ)
    pitch_hz = torch.tensor(track.selected_array["frequency"].copy(), dtype=torch.float32)
    # Exact ties are common; the margin sends them all to the earlier frame.
    nearest = ((times_s - track.x1) * FRAME_RATE - 1e-6).round().long()
    inside = (nearest >= 0) & (nearest < len(pitch_hz))
    return pitch_hz[nearest.clamp(0, len(pitch_hz) - 1)].where(inside, 0.0).to(waveform.device)
