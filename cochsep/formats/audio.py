"""Reading and writing audio files.

Their libraries are imported on first use, since separating a tensor needs neither.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cochsep.auditory.resampling import to_analysis_rate
from cochsep.errors import AudioError
from cochsep.store.atomic import replacing


class Format(NamedTuple):
    """How audio is stored."""

    container: str
    bits: int

    @property
    def suffix(self) -> str:
        """The end of a file's name."""
        return f".{self.container.lower()}"

    def gain(self, low: float, high: float) -> float:
        """Give the factor, at most 1, under which samples from ``low`` to ``high`` do not clip."""
        return 1.0 if self.bits == 32 else 1 / max(1.0, -low, high * 32768 / 32767)


FORMATS = {"wav32": Format("WAV", 32), "wav16": Format("WAV", 16), "flac": Format("FLAC", 16)}
_LARGEST_WAV_BYTES = 2**32 - 4096
_PEAK_TIME = re.compile(rb"(?<=PEAK.{8}).{4}", re.DOTALL)


def read_audio(path: Path) -> tuple[Tensor, int]:
    """Decode any format that FFmpeg knows to mono float32 ``(samples,)``, with its rate.

    Channels are averaged.
    """
    from cochsep.formats.decoding import AudioFile

    with AudioFile(path) as file:
        return torch.cat(list(file.read())), file.sample_rate


def read_speech(path: Path) -> Tensor:
    """Read a recording at the 16 kHz of the analysis, as a ``Separator`` would resample it."""
    return to_analysis_rate(*read_audio(path))


class _Sink:
    """A file that remembers its first error, which libsndfile's callbacks would print and drop."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell = file, file.tell
        self._error: OSError | None = None

    def _attempt(self, action: Callable[..., int], *arguments: Any) -> None:
        try:
            action(*arguments)
        except OSError as error:
            self._error = self._error or error

    def write(self, data: bytes) -> int:
        if not self.tell():  # Without the time of day, the same samples give the same file.
            data = _PEAK_TIME.sub(bytes(4), data)
        self._attempt(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> None:
        self._attempt(self._file.seek, offset, whence)

    def check(self) -> None:
        if self._error:
            raise self._error


def encode_audio(
    file: BinaryIO,
    blocks: Iterable[NDArray[np.float32]],
    samples: int,
    sample_rate: int,
    form: Format = FORMATS["wav32"],
    gain: float = 1.0,
    channels: int = 1,
) -> None:
    """Write blocks ``(samples,)`` or ``(samples, channels)``, with ``samples`` in all.

    For 16 bits, ``gain`` must be ``form.gain``.
    """
    import soundfile

    is_huge = form.container == "WAV" and channels * samples * form.bits // 8 > _LARGEST_WAV_BYTES
    container, subtype = (
        "RF64" if is_huge else form.container,
        {32: "FLOAT", 16: "PCM_16"}[form.bits],
    )
    sink = _Sink(file)
    try:
        with soundfile.SoundFile(
            sink, "w", sample_rate, channels, subtype, format=container
        ) as sound:
            for block in blocks:
                sound.write(
                    block if form.bits == 32 else np.rint(32768 * gain * block).astype(np.int16)
                )
                sink.check()
    except soundfile.LibsndfileError as error:
        sink.check()
        audio = "audio" if channels == 1 else f"{channels} channels"
        raise AudioError(f"{container} cannot hold {audio} at {sample_rate} Hz.") from error
    sink.check()


def write_audio(path: Path, waveform: Tensor, sample_rate: int) -> None:
    """Write ``(samples,)`` as float32 WAV, which cannot clip."""
    with replacing(path) as partial, partial.open("wb") as file:
        encode_audio(file, [waveform.numpy(force=True)], len(waveform), sample_rate)
