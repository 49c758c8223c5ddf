"""Decode a recording, or stretches of it, a block at a time."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cochsep.auditory.resampling import check_rate
from cochsep.errors import AudioError
from cochsep.formats.archives import HEAD_BYTES, open_content, refuse_archive
from cochsep.formats.folders import is_media_name
from cochsep.formats.limits import LONGEST_S, MOST_CHANNELS
from cochsep.formats.track import Track, open_media

_LARGEST_SAMPLE = 1e15  # Past this, squares overflow float32.
_OVERSHOOT_S = 0.5  # Kaldi lets a segment end this far past its recording.
_BLOCK_VALUES = 2**18
_BLOCKS_KEPT = 8  # So that overlapping segments need no second pass.
_NEAR_S = 10  # Decoding this much is about as quick as a seek.
_AAC_PADDING = 2048
# Formats that name themselves in their first bytes, so that no other file is mistaken for one.
_SIGNED = "aiff,amr,ape,asf,au,avi,caf,flac,flv,matroska,mov,nistsphere,ogg,voc,w64,wav,wv"
# These have no container, so FFmpeg finds their frames anywhere. A tag or a frame starts them.
_BARE, _BARE_STARTS = ("mp3", "aac", "ac3"), (b"ID3", b"\xff", b"\x0b\x77")

Block = NDArray[np.float32]
"""``(samples, channels)``."""


class _Source(io.BufferedReader):
    """A file whose bad seeks fail the way FFmpeg expects. Otherwise PyAV prints a traceback."""

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_file():  # A named pipe would wait for ever.
            raise AudioError("is not a regular file.")
        super().__init__(open_content(path))

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


def _check_duration(seconds: float) -> None:
    if seconds > LONGEST_S:
        raise AudioError(f"is longer than the limit of {LONGEST_S // 3600} hours. Cut it.")


def holds_audio(path: Path) -> bool:
    """Say whether a file's content shows it to be a recording, whatever its name."""
    with (
        suppress(av.FFmpegError, AudioError, OSError),
        _Source(path) as file,
        open_media(file, format_whitelist=_SIGNED, formatprobesize="2048") as media,
    ):
        return bool(media.streams.audio)
    return False


class AudioFile:
    """An open recording in any format that FFmpeg knows.

    Attributes:
        duration_s: As the header has it, if it does.
    """

    def __init__(self, path: Path, track: int | None = None, length_s: float | None = None) -> None:
        """Read the header, and refuse a file that is past a limit.

        A file with several audio tracks needs ``track``, which counts from 0. ``length_s`` is the
        length found by decoding the whole file before. With it, lossy formats can seek too.
        """
        self.path, self._track, self._length_s = path, track, length_s
        self._resources = ExitStack()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _refuse(self, cause: str) -> AudioError:
        return AudioError(f"{self.path}: {cause}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except AudioError as error:
            raise self._refuse(str(error)) from error
        except av.error.DecoderNotFoundError as error:
            raise self._refuse(
                "has a coding that FFmpeg lacks. For SPHERE, use sph2pipe."
            ) from error
        except av.FFmpegError as error:
            raise self._refuse(f"is not audio that can be decoded ({error.strerror}).") from error
        except OSError as error:
            raise self._refuse(f"cannot be read ({error.strerror}).") from error

    def _open_track(self, resources: ExitStack) -> Track:
        file = resources.enter_context(_Source(self.path))
        if not (head := file.read(HEAD_BYTES)):
            raise AudioError("is empty, so it is not audio.")
        refuse_archive(head)
        size, _ = file.seek(0, io.SEEK_END), file.seek(0)
        track = Track(file, size, self._track, resources)
        is_announced = is_media_name(self.path.name) or head.startswith(_BARE_STARTS)
        if track.container in _BARE and not is_announced:
            raise AudioError(
                f"has {track.container.upper()} inside other data, so it may be an archive of "
                f"several recordings. Unpack it or, if it is one, name it .{track.container}."
            )
        if track.channels > MOST_CHANNELS:
            raise AudioError(f"has {track.channels} channels; the limit is {MOST_CHANNELS}.")
        _check_duration(track.longest_s)
        return track

    def _open(self, start: int = 0) -> None:
        """Open the file, to decode from the sample ``start`` or an earlier one."""
        self._resources.close()
        with self._explaining(), ExitStack() as resources:
            track = self._open_track(resources)
            self._can_seek = track.can_seek(self._length_s)
            is_far = self._can_seek and start > _NEAR_S * track.sample_rate
            first = track.seek(start) if is_far else 0
            self._resources = resources.pop_all()
        if first is None:
            self._open()
            return
        self.channels, self.duration_s = track.channels, track.duration_s
        self.sample_rate = check_rate(track.sample_rate, self.path)
        self._blocks, self._position = self._decode(track, first), first
        self._recent: deque[Block] = deque(maxlen=_BLOCKS_KEPT)
        self._broken: str | None = None

    def _decode(self, track: Track, first: int) -> Iterator[Block]:
        to_float, total, given = av.AudioResampler(format="flt"), first, first
        parts: list[Block] = []
        with self._explaining():
            for frame in track.frames():
                if (total - given) * self.channels >= _BLOCK_VALUES:
                    _check_duration(total / self.sample_rate)
                    yield np.concatenate(parts)
                    parts, given = [], total
                values: NDArray[Any]
                if frame.format.name == "s16":  # Setting up FFmpeg's converter takes a millisecond.
                    values = frame.to_ndarray() * np.float32(2**-15)
                else:
                    values = to_float.resample(frame)[0].to_ndarray()
                parts.append(np.asarray(values, np.float32).reshape(frame.samples, -1))
                total += frame.samples
        excess = total - round((self.duration_s or 0) * self.sample_rate)
        if self.duration_s and track.container == "mov" and 0 < excess < _AAC_PADDING:
            total -= excess
        if total > given:
            yield np.concatenate(parts)[: total - given]

    def _span(self, start: int, stop: float) -> Iterator[Block]:
        """Seek if that is exact. Otherwise decode onwards, or from the start to go far back."""
        near, last = (
            s * self.sample_rate for s in (_NEAR_S, self._length_s or self.duration_s or 0)
        )
        is_ahead = self._can_seek and self._position + near < start < last
        if is_ahead or start < self._position - sum(map(len, self._recent)):
            self._open(start)
        again = list(self._recent)
        place = self._position - sum(map(len, again))
        while place < stop and (block := again.pop(0) if again else self._next()) is not None:
            if len(part := block[max(0, start - place) : int(min(len(block), stop - place))]):
                yield part
            place += len(block)

    def _next(self) -> Block | None:
        if self._broken:
            raise AudioError(self._broken)
        try:
            block = next(self._blocks, None)
        except AudioError as error:
            self._broken = str(error)
            raise
        if block is not None:
            self._recent.append(block)
            self._position += len(block)
        return block

    def read(
        self,
        channel: int | None = None,
        start_s: float = 0.0,
        end_s: float | None = None,
        *,
        average: bool = True,
    ) -> Iterator[Tensor]:
        """Give consecutive mono float32 blocks: the channels' mean, or the one counted from 0.

        Without ``average``, several channels give blocks ``(channels, samples)`` instead.
        Some faults only show at the end, so the blocks are good once the iteration has ended.
        """
        if channel is not None and channel >= self.channels:
            raise self._refuse(f"has no channel={channel}. Its last is {self.channels - 1}.")
        start = round(start_s * self.sample_rate)
        stop = np.inf if end_s is None else round(end_s * self.sample_rate)
        count, of_channels, of_sum = 0, 0.0, 0.0
        for block in self._span(start, stop):
            chosen = block if channel is None else block[:, channel : channel + 1]
            if not -_LARGEST_SAMPLE < chosen.min() <= chosen.max() < _LARGEST_SAMPLE:
                raise self._refuse("has NaN, infinite or huge samples. Export the recording again.")
            count += len(chosen)
            if chosen.shape[1] == 1:
                yield torch.from_numpy(np.ascontiguousarray(chosen[:, 0]))
                continue
            if not average:
                yield torch.from_numpy(np.ascontiguousarray(chosen.T))
                continue
            rows = chosen.T.astype(np.float64, order="C")
            of_channels += len(chosen) * rows.var(1).sum()
            of_sum += len(chosen) * rows.sum(0).var()
            yield torch.from_numpy(rows.mean(0).astype(np.float32))
        ends_s = self._position / self.sample_rate
        if self._position and (ends_s <= start_s or ends_s < (end_s or 0) - _OVERSHOOT_S):
            raise self._refuse(f"ends at {ends_s:g} s, before the segment does.")
        if not count:
            raise self._refuse("has no samples.")
        if of_sum < 0.01 * of_channels:  # 20 dB below the sum of unrelated channels.
            raise self._refuse(
                "its channels cancel when averaged. Pick one with channel=0, or save it as mono."
            )
