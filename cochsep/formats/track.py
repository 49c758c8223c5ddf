"""Decode one audio track with FFmpeg, and raise an error if any audio is lost or shifted.

Errors here give a cause alone. ``AudioFile`` adds the path.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain
from typing import Any, BinaryIO, cast

import av
from av.container import InputContainer

from cochsep.errors import AudioError
from cochsep.formats.clock import Clock, hole
from cochsep.formats.headers import CUT_SHORT, check_sizes

_OPTIONS = {
    # With an open file and no protocols, a playlist cannot lead to another file or a URL.
    "protocol_whitelist": "none",
    # Most of the time for a short WAV file would go on searching its samples for other formats,
    # and on tiny packets.
    "max_probe_packets": "1",
    "max_size": "16384",
}
# Before version 19, PyAV raises an error for a tag that is not UTF-8, unless it is told not to.
_LENIENT: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}
# These state their length. For most others, FFmpeg estimates it from the size of the file.
_TIMED = {"aiff", "ape", "asf", "au", "flac", "flv", "matroska", "mov", "nistsphere", "ogg", "wv"}
_ROUNDING_S = 0.002  # Matroska and QuickTime count in milliseconds.
_CODEC_FRAMES = 3  # A lossy codec's delay and padding, which a stated length may include.
_LAST_PICTURE_S = 0.25  # A video's last packet may not say how long it lasts.
_MP3_SEARCH_BYTES = 2**15  # FFmpeg looks for a first frame twice this far.
# The timestamps of the first count the samples that are stored. The others' may have gaps.
_COUNTED = {"aiff", "au", "caf", "flac", "nistsphere", "w64", "wav"}
_SEEKABLE = _COUNTED | {"matroska", "mov", "mp3", "ogg"}
_OPUS_DELAY_S = 0.1  # Its stated length includes the encoder's delay, usually 6.5 or 80 ms.
_SETTLING_S = 1  # Decoded and dropped after a seek, since a lossy decoder starts without its state.


def open_media(file: BinaryIO, container: str | None = None, **options: str) -> InputContainer:
    """Let FFmpeg read an open file, and nothing else."""
    media: InputContainer = av.open(file, "r", container, _OPTIONS | options, **_LENIENT)
    return media


def _choose(media: InputContainer, number: int | None) -> av.AudioStream:
    streams = media.streams.audio
    if not streams:
        raise AudioError("is not audio (it has no audio stream).")
    if number is not None and number >= len(streams):
        raise AudioError(f"has no track={number}. Its last is {len(streams) - 1}.")
    numbers = range(len(streams)) if number is None else [number]
    usable = [index for index in numbers if streams[index].codec_context is not None]
    if not usable:
        raise av.error.DecoderNotFoundError(0, "")
    if len(usable) > 1:  # Muxers flag a default track by themselves, so the flag cannot be trusted.
        choices = " or ".join(f"track={index}{_about(streams[index])}" for index in usable)
        raise AudioError(f"has {len(usable)} audio tracks. Choose {choices}, or save one alone.")
    return streams[usable[0]]


def _about(stream: av.AudioStream) -> str:
    facts = [stream.metadata.get("title"), stream.language]
    facts += ["default"] if stream.disposition & av.stream.Disposition.default else []
    known = [fact for fact in facts if fact and fact != "und"]
    return f" ({', '.join(known)})" if known else ""


def _length_s(stream: av.AudioStream) -> float:
    return float((stream.duration or 0) * (stream.time_base or 0))


class Track:
    """An audio track, of which the header has been read.

    Attributes:
        container: FFmpeg's name for the file's format.
        duration_s: The track's length, if the header gives or suggests one.
        longest_s: That, or else the length of the file's longest stream, or else 0.
    """

    def __init__(self, file: BinaryIO, size: int, number: int | None, resources: ExitStack) -> None:
        """Take the track that is counted from 0, or the only one. ``resources`` closes it."""
        self._file, self._size, self._resources = file, size, resources
        has_length = check_sizes(file, size)
        file.seek(0)
        self._is_big_endian = file.read(4) == b"RIFX"
        self._media = self._open(0)
        self._stream = _choose(self._media, number)
        codec = self._stream.codec_context
        self.sample_rate, self.channels = codec.sample_rate, codec.channels
        if not self.sample_rate or not self.channels:
            raise AudioError("is not audio (it has no rate, or no channels).")
        self.container = self._media.format.name.partition(",")[0]
        self.duration_s = (has_length and _length_s(self._stream)) or None
        self.longest_s = self.duration_s or has_length * (self._media.duration or 0) / av.time_base
        self._promised_s = self.longest_s if self.container in _TIMED else 0.0
        self._others_end_s = 0.0
        self._clock = Clock(self.container == "ogg")
        self._skipped_at_s: float | None = None
        self._has_jumped = False

    def _open(self, offset: int, container: str | None = None) -> InputContainer:
        self._file.seek(0)
        media = open_media(self._file, container, skip_initial_bytes=str(offset))
        return self._resources.enter_context(media)

    @cached_property
    def _decoder(self) -> av.AudioCodecContext:
        own = self._stream.codec_context
        if not (self._is_big_endian and own.name.endswith("le")):
            return own
        # FFmpeg reads the header of big-endian WAV, and then takes the little-endian decoder.
        swapped = cast(av.AudioCodecContext, av.CodecContext.create(f"{own.name[:-2]}be", "r"))
        swapped.sample_rate, swapped.layout = own.sample_rate, own.layout
        return swapped

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        for packet in self._media.demux():
            if packet.stream_index == self._stream.index:
                if packet.size:
                    yield packet
            elif packet.pts is not None and packet.time_base:
                end_s = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                self._others_end_s = max(self._others_end_s, end_s + _LAST_PICTURE_S)

    def _mp3_packets(self) -> Iterator["av.Packet[Any]"]:
        """Yield packets, reopening the file after any data that is not an MP3 frame.

        FFmpeg skips such data only at a file's start.

        MP3 has no container, so tags, padding and the next of several files all come as packets.
        """
        media: InputContainer | None = self._media
        junk_at, harmless_bytes = 0, self._size
        while media:
            stream, start = media.streams.audio[0], b""
            for packet in (packet for packet in media.demux(stream) if packet.size):
                data, place = bytes(packet), packet.pos or 0
                if not start:
                    start = data[:2]
                    self._start_mp3_part(stream, place, place - junk_at > harmless_bytes)
                elif not data.startswith(start) or len(data) < 4:
                    break
                harmless_bytes = packet.size - 2  # Too few to have been a frame.
                packet.pts = packet.dts = None  # They only count frames, from each part's start.
                yield packet
            else:
                return
            junk_at = place + max(0, data.find(b"ID3"))
            if data.startswith((b"TAG", b"APETAGEX")) or b"ID3" in data:
                harmless_bytes = self._size
            media.close()
            media = self._next_mp3_part(junk_at)

    def _next_mp3_part(self, start: int) -> InputContainer | None:
        for offset in range(start, self._size, _MP3_SEARCH_BYTES):
            with suppress(av.FFmpegError):
                return self._open(offset, "mp3")
        return None

    def _start_mp3_part(self, stream: av.AudioStream, place: int, skipped_much: bool) -> None:
        if skipped_much and self._skipped_at_s is None:
            self._skipped_at_s = self._clock.decoded_s
        # A length that FFmpeg has estimated never needs more bytes than there are.
        needed_bytes = _length_s(stream) * (stream.codec_context.bit_rate or 0) / 8
        if needed_bytes > self._size - place + 8 and not self._has_jumped:
            self._promised_s = self._clock.decoded_s + _length_s(stream)

    def can_seek(self, length_s: float | None) -> bool:
        """Say whether a timestamp gives a sample's exact position.

        That is so for PCM and FLAC. Other codecs may be several files joined, or have holes. They
        can seek only if ``length_s``, from decoding the whole file, agrees with the header.
        """
        codec = self._decoder.name
        if self.container not in _SEEKABLE or not self.longest_s:
            return False
        if self.container in _COUNTED and codec.startswith(("pcm", "flac")):
            return True
        most_s = _OPUS_DELAY_S if codec.endswith("opus") else _ROUNDING_S
        return bool(length_s and -_ROUNDING_S < self.longest_s - length_s < most_s)

    def seek(self, sample: int) -> int | None:
        """Make ``frames`` start at or before a sample, and give the sample at which it starts.

        None means that this failed, and that the track must be opened anew.
        """
        rate, unit_s = self.sample_rate, self._stream.time_base
        with suppress(av.FFmpegError, StopIteration):
            first = next(chain.from_iterable(map(self._decoder.decode, self._packets())))
            if first.time is None or not unit_s:
                return None
            self._clock.advance(first)
            goal = sample - first.samples - _SETTLING_S * rate
            place_s = first.time + (goal - first.samples) / rate - _SETTLING_S
            self._media.seek(int(place_s / unit_s), stream=self._stream)
            before = (0, 0)
            for *_, last in filter(None, map(self._decoder.decode, self._packets())):
                end = round(((last.time or 0) - first.time) * rate) + last.samples
                if self.container == "matroska":  # Its times are rounded, so count whole frames.
                    excess = round(math.remainder(end - first.samples, last.samples))
                    if abs(excess) > _ROUNDING_S * rate or self._decoder.name == "vorbis":
                        break
                    end -= excess
                # Vorbis's timestamps stray where the size of its frames changes.
                is_steady = before == (end - last.samples, last.samples)
                if end > sample:
                    break
                if is_steady and end >= goal:
                    self._clock.decoded_s, self._has_jumped = end / rate, True
                    return end
                before = end, last.samples
        return None

    def frames(self) -> Iterator[av.AudioFrame]:
        """Decode the track. Some faults only show at its end."""
        try:
            yield from self._checked_frames()
        except av.FFmpegError as error:
            if not (at_s := self._clock.decoded_s):
                raise
            raise AudioError(f"is damaged or cut short at {at_s:.2f} s. Copy it again.") from error

    def _checked_frames(self) -> Iterator[av.AudioFrame]:
        decoder, longest, first_form = self._decoder, 0, None
        packets = self._mp3_packets() if self.container == "mp3" else self._packets()
        for packet in chain(packets, [None]):
            for frame in decoder.decode(packet):
                form = (frame.sample_rate, frame.layout.name, frame.format.name)
                first_form = first_form or form
                if form != first_form or frame.sample_rate != self.sample_rate:
                    raise AudioError("changes its rate or channels part way through.")
                self._clock.advance(frame)
                longest = max(longest, frame.samples)
                yield frame
        self._clock.finish()
        is_exact = decoder.codec.lossless or decoder.name.startswith("pcm")
        self._check_length(0 if is_exact else _CODEC_FRAMES * longest / self.sample_rate)

    def _check_length(self, padding_s: float) -> None:
        excess_s = self._clock.decoded_s - self.longest_s
        if self._skipped_at_s is not None and not -_ROUNDING_S < excess_s < padding_s:
            raise hole(self._skipped_at_s)
        # Only QuickTime and MP4 state each stream's length. The others state the longest one's.
        reached_s = max(self._clock.end_s, 0 if self.container == "mov" else self._others_end_s)
        if reached_s + padding_s + _ROUNDING_S < self._promised_s:
            raise AudioError(CUT_SHORT)
