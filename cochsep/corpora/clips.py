"""Read a corpus's recordings, whole or a piece at a time."""

import torch
from torch import Tensor

from cochsep.auditory.resampling import to_analysis_rate
from cochsep.corpora.corpus import Clip, Piece
from cochsep.formats.audio import read_audio
from cochsep.formats.decoding import AudioFile

_STEP = 2.0**-15  # The step size of 16-bit audio.


def sounding(samples: Tensor) -> Tensor:
    """Mark the samples ``(samples,)`` that differ from the one before by more than dither does."""
    is_16_bit = not (samples / _STEP).frac().any()
    return samples.diff(prepend=samples[:1]).abs() > 2 * _STEP * is_16_bit


def decode_clip(clip: Clip) -> tuple[Tensor, int]:
    """Give ``(samples,)`` and their rate. A clip of only DC offset or dither becomes zeros."""
    if isinstance(clip, Piece):
        with AudioFile(clip.path, length_s=clip.whole_s) as file:
            blocks = file.read(start_s=clip.start_s, end_s=clip.end_s)
            waveform, rate = torch.cat(list(blocks)), file.sample_rate
    else:
        waveform, rate = read_audio(clip)
    return waveform if sounding(waveform).any() else torch.zeros_like(waveform), rate


def read_clip(clip: Clip) -> Tensor:
    """Read a recording, or a piece of one, at 16 kHz."""
    return to_analysis_rate(*decode_clip(clip))
