"""Reading and writing audio files."""

from pathlib import Path

import av
import numpy as np
import soundfile
import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import check_rate, resample
from cochsep.data.storage import replacing
from cochsep.errors import AudioError


def read_audio(path: Path) -> tuple[Tensor, int]:
    """Decode any format that FFmpeg knows to mono float32 ``(samples,)``, with its rate.

    Channels are averaged.
    """
    try:
        channels, sample_rate = _decode(path)
    except av.FFmpegError as error:
        raise AudioError(f"{path}: is not audio that can be decoded ({error.strerror}).") from error
    except OSError as error:
        raise AudioError(f"{path}: cannot be read ({error.strerror}).") from error
    if not channels.isfinite().all():
        raise AudioError(f"{path}: has NaN or infinite samples. Export the recording again.")
    mono = channels.mean(1)
    if (
        channels.shape[1] > 1
        and mono.std(correction=0) < 0.01 * channels.std(0, correction=0).mean()
    ):
        raise AudioError(f"{path}: its channels cancel when averaged. Save one of them as mono.")
    return mono, check_rate(sample_rate, path)


def _decode(path: Path) -> tuple[Tensor, int]:
    """Give ``(samples, channels)`` and the rate."""
    if path.stat().st_size == 0:
        raise AudioError(f"{path}: is empty, so it is not audio.")
    # With an open file and no protocols, a playlist cannot lead FFmpeg to another file or a URL.
    with (
        path.open("rb") as file,
        av.open(
            file, "r", metadata_errors="ignore", options={"protocol_whitelist": "none"}
        ) as media,
    ):
        if not media.streams.audio:
            raise AudioError(f"{path}: is not audio (it has no audio stream).")
        to_float = av.AudioResampler(format="flt")
        try:
            frames = [out for frame in media.decode(audio=0) for out in to_float.resample(frame)]
        except av.FFmpegError:
            raise
        except ValueError as error:
            raise AudioError(f"{path}: changes its rate or channels part way through.") from error
    if not frames:
        raise AudioError(f"{path}: has no samples.")
    samples = np.concatenate([frame.to_ndarray().reshape(frame.samples, -1) for frame in frames])
    return torch.from_numpy(samples), frames[0].sample_rate


def read_speech(path: Path) -> Tensor:
    """Read a recording at the 16 kHz of the analysis."""
    waveform, sample_rate = read_audio(path)
    return resample(waveform, sample_rate, SAMPLE_RATE)


def write_audio(path: Path, waveform: Tensor, sample_rate: int) -> None:
    """Write ``(samples,)`` as float32 WAV, which cannot clip."""
    with replacing(path) as partial, partial.open("wb") as file:
        soundfile.write(file, waveform.numpy(force=True), sample_rate, "FLOAT", format="WAV")
