"""Check the waveforms, rates, lengths and pitch that a Python caller gives."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, frame_count, within
from cochsep.auditory.resampling import check_rate, resampled_length
from cochsep.errors import AudioError
from cochsep.formats.limits import MOST_CHANNELS

_LARGEST_SAMPLE = 1e30  # Leaves the filters' sums eight orders of magnitude within float32.
_MOST_MICROPHONES = 256  # As a recording, this many samples would not fill one frame.


def frames_of(samples: int, sample_rate: int) -> int:
    """Count the frames of a recording at its own rate."""
    return frame_count(resampled_length(samples, sample_rate, SAMPLE_RATE))


def checked_rate(sample_rate: object) -> int:
    """Refuse a rate that is no whole number, or is not plausible."""
    if not isinstance(sample_rate, Real) or sample_rate % 1:
        raise AudioError(f"sample_rate must be a whole number of Hz, not {sample_rate!r}.")
    return check_rate(int(float(sample_rate)))


def as_tensor(values: Tensor | ArrayLike) -> Tensor:
    """Copy anything but a tensor."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))


def check_shape(waveform: Tensor, channels: bool, has_lengths: bool) -> None:
    """Refuse a waveform that is empty, or whose axes are in the wrong order."""
    shape = tuple(waveform.shape)
    if waveform.ndim == 0 or waveform.numel() == 0 or waveform.is_complex():
        raise AudioError(f"The waveform, of shape {shape}, has no real samples.")
    if shape[-1] <= _MOST_MICROPHONES < max(shape[:-1], default=0) and not has_lengths:
        raise AudioError(
            f"The waveform's shape {shape} looks like (samples, channels). Time must be the last "
            "axis: transpose it and give channels=True, or average the channels first. For a batch "
            "of such short recordings, give lengths."
        )
    if channels and not (len(shape) > 1 and shape[-2] <= MOST_CHANNELS):
        raise AudioError(
            f"With channels=True, the waveform must be (..., channels, samples), with at most "
            f"{MOST_CHANNELS} channels. Its shape is {shape}."
        )


def check_samples(waveforms: Sequence[Tensor]) -> None:
    """Refuse NaN and huge samples. A GPU is waited for once, for all the waveforms."""
    peaks = [waveform.abs().max() for waveform in waveforms]
    if peaks and not torch.stack(peaks).max() <= _LARGEST_SAMPLE:
        raise AudioError(
            f"The waveform has NaN or infinite samples, or some beyond {_LARGEST_SAMPLE:g}. "
            "Full scale is usually 1."
        )


def checked_audio(
    waveform: Tensor, lengths: Tensor | ArrayLike | None, channels: bool
) -> tuple[Tensor, Tensor, torch.Size]:
    """Give float32 ``(batch, ..., samples)`` with zeroed padding, the lengths and batch shape."""
    check_shape(waveform, channels, lengths is not None)
    shape, samples = waveform.shape[: -1 - channels], waveform.shape[-1]
    sizes = torch.full(shape, samples) if lengths is None else as_tensor(lengths)
    if sizes.shape != shape or not ((sizes >= 1) & (sizes <= samples) & (sizes % 1 == 0)).all():
        raise AudioError(
            f"lengths must have the shape {tuple(shape)}, and hold whole numbers of samples "
            f"from 1 to {samples}."
        )
    sizes = sizes.to(waveform.device, torch.long).flatten()
    valid = within(sizes[:, None] if channels else sizes, samples)
    audio = waveform.reshape(-1, *waveform.shape[len(shape) :]).float().where(valid, 0.0)
    check_samples([audio])
    return audio, sizes, shape


def checked_pitch(pitch_hz: Tensor | ArrayLike, shape: Sequence[int], frames: int) -> Tensor:
    """Give ``(batch, 2, frames)``, for a batch of this ``shape``."""
    pitch = as_tensor(pitch_hz)
    if pitch.shape != (*shape, 2, frames):
        raise AudioError(
            f"pitch_hz must have the shape {(*shape, 2, frames)}, not {tuple(pitch.shape)}: two "
            "rows, and a frame every 10 ms from time 0 to the end, rounded up."
        )
    if not (pitch.isfinite() & (pitch >= 0)).all():
        raise AudioError("pitch_hz has NaN, infinite or negative values. Use 0 for no pitch.")
    return pitch.reshape(-1, 2, frames)
