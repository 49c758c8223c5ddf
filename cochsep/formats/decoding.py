"""Decode a recording, or stretches of it, a block at a time."""

import re
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, Self

import av
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cochsep.auditory.resampling import check_rate
from cochsep.errors import AudioError

MOST_CHANNELS = 64
LONGEST_S = 48 * 3600
_LARGEST_SAMPLE = 1e15  # Past this, squares overflow float32.
_OVERSHOOT_S = 0.5  # Kaldi lets a segment end this far past its recording.
_BLOCK_VALUES = 2**18
_BLOCKS_KEPT = 8  # So that overlapping segments need no second pass.
_COUNTED_FORMATS = ("aiff", "flac", "nistsphere")
_AAC_PADDING = 2048
_OPTIONS = {
    # With an open file and no protocols, a playlist cannot lead to another file or a URL.
    "protocol_whitelist": "none",
    # Most of the time for a short WAV file would go on searching its samples for other formats,
    # and on tiny packets.
    "max_probe_packets": "1",
    "max_size": "16384",
}

Block = NDArray[np.float32]
"""``(samples, channels)``."""


def _is_placeholder(claimed: int) -> bool:
    """Recognise the WAV lengths of programs that cannot seek back: about the largest there is."""
    return any(abs(claimed - 2**bits) <= 2**16 for bits in (31, 32, 63, 64))


def _frames(media: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    packets = media.demux(media.streams.audio[0])
    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            # MP3 has no container, so padding or a tag after the last frame comes as a packet.
            if media.format.name != "mp3" or any(later.size for later in packets):
                raise


class AudioFile:
    """An open recording in any format that FFmpeg knows.

    Attributes:
        duration_s: As the header has it, if it does.
    """

    def __init__(self, path: Path) -> None:
        """Read the header, and refuse a file that is past a limit."""
        self.path = path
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
        except av.error.DecoderNotFoundError as error:
            raise self._refuse(
                "has a coding that FFmpeg lacks. For SPHERE, use sph2pipe."
            ) from error
        except av.FFmpegError as error:
            raise self._refuse(f"is not audio that can be decoded ({error.strerror}).") from error
        except OSError as error:
            raise self._refuse(f"cannot be read ({error.strerror}).") from error

    def _open(self) -> None:
        self._resources.close()
        with self._explaining(), ExitStack() as resources:
            status = self.path.stat()
            if not stat.S_ISREG(status.st_mode):  # A named pipe would wait for ever.
                raise self._refuse("is not a regular file.")
            if status.st_size == 0:
                raise self._refuse("is empty, so it is not audio.")
            file = resources.enter_context(self.path.open("rb"))
            has_length = self._check_wav_length(file, status.st_size)
            file.seek(0)
            media = resources.enter_context(
                av.open(file, "r", metadata_errors="ignore", options=dict(_OPTIONS))
            )
            self._read_header(media, has_length)
            self._resources = resources.pop_all()
        self._blocks, self._position = self._decode(media), 0
        self._recent: deque[Block] = deque(maxlen=_BLOCKS_KEPT)
        self._broken: str | None = None

    def _check_wav_length(self, file: BinaryIO, size: int) -> bool:
        """Refuse a WAV file whose samples do not end where it says, which FFmpeg lets pass.

        Returns:
            False if it was written to a pipe, so that its header's length means nothing.
        """
        head = file.read(36)
        if head[:4] not in (b"RIFF", b"RF64") or head[8:12] != b"WAVE":
            return True
        file.seek(12)
        while (chunk := file.read(8))[:4] != b"data":
            if not chunk[:4].strip(b"\0"):
                return True
            file.seek(-(-int.from_bytes(chunk[4:], "little") // 2) * 2, 1)
        claimed = int.from_bytes(head[28:] if head[:4] == b"RF64" else chunk[4:], "little")
        if not claimed and file.read(4) == b"LIST":
            raise self._refuse("has no samples.")
        is_short = claimed > size - file.tell() + 1
        if claimed in (0, 0xFFFFFFFF) or (is_short and _is_placeholder(claimed)):
            return False
        if is_short:
            raise self._refuse("is cut short: its header promises more samples. Copy it again.")
        file.seek(claimed, 1)
        after = file.read(4096)
        is_metadata = re.match(rb"\0?([\w ]{4}|ID3|TAG)", after) or not after.strip(b"\0")
        if len(after) == 4096 and not is_metadata:
            raise self._refuse("holds more samples than its header says. Export it again.")
        return True

    def _read_header(self, media: av.container.InputContainer, has_length: bool) -> None:
        if not media.streams.audio:
            raise self._refuse("is not audio (it has no audio stream).")
        stream = media.streams.audio[0]
        if stream.codec_context is None:
            raise av.error.DecoderNotFoundError(0, "")
        if not stream.rate or not stream.channels:
            raise self._refuse("is not audio (it has no rate, or no channels).")
        self.sample_rate, self.channels = check_rate(stream.rate, self.path), stream.channels
        if self.channels > MOST_CHANNELS:
            raise self._refuse(f"has {self.channels} channels, and the limit is {MOST_CHANNELS}.")
        self.duration_s = None
        if not has_length:
            return
        if stream.duration and stream.time_base:
            self.duration_s = float(stream.duration * stream.time_base)
        self._check_duration(self.duration_s or (media.duration or 0) / av.time_base)

    def _check_duration(self, seconds: float) -> None:
        if seconds > LONGEST_S:
            raise self._refuse(f"is longer than the limit of {LONGEST_S // 3600} hours. Cut it.")

    def _decode(self, media: av.container.InputContainer) -> Iterator[Block]:
        to_float, total, given = av.AudioResampler(format="flt"), 0, 0
        parts: list[Block] = []
        first_form = None
        with self._explaining():
            for frame in _frames(media):
                form = (frame.sample_rate, frame.layout.name, frame.format.name)
                first_form = first_form or form
                if form != first_form or frame.sample_rate != self.sample_rate:
                    raise self._refuse("changes its rate or channels part way through.")
                if (total - given) * self.channels >= _BLOCK_VALUES:
                    self._check_duration(total / self.sample_rate)
                    yield np.concatenate(parts)
                    parts, given = [], total
                for converted in to_float.resample(frame):
                    values = np.asarray(converted.to_ndarray(), np.float32)
                    parts.append(values.reshape(converted.samples, -1))
                    total += converted.samples
        excess = total - round((self.duration_s or 0) * self.sample_rate)
        if excess < 0 and media.format.name in _COUNTED_FORMATS:
            raise self._refuse("is cut short: its header promises more samples. Copy it again.")
        if self.duration_s and "m4a" in media.format.name and 0 < excess < _AAC_PADDING:
            total -= excess
        if total > given:
            yield np.concatenate(parts)[: total - given]

    def _span(self, start: int, stop: float) -> Iterator[Block]:
        """Decode onwards, since few formats can seek to a sample. Going far back starts anew."""
        if start < self._position - sum(map(len, self._recent)):
            self._open()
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
        self, channel: int | None = None, start_s: float = 0.0, end_s: float | None = None
    ) -> Iterator[Tensor]:
        """Give consecutive mono float32 blocks: the channels' mean, or the one counted from 0.

        Some faults only show at the end, so the blocks are good once the iteration has ended.
        """
        if channel is not None and channel >= self.channels:
            raise self._refuse(f"has no channel={channel}. Its last is {self.channels - 1}.")
        start = round(start_s * self.sample_rate)
        stop = np.inf if end_s is None else round(end_s * self.sample_rate)
        count, of_channels, of_sum = 0, 0.0, 0.0
        for block in self._span(start, stop):
            chosen = block if channel is None else block[:, channel : channel + 1]
            if not np.abs(chosen).max() < _LARGEST_SAMPLE:
                raise self._refuse("has NaN, infinite or huge samples. Export the recording again.")
            count += len(chosen)
            if chosen.shape[1] == 1:
                yield torch.from_numpy(np.ascontiguousarray(chosen[:, 0]))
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
