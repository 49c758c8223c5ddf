"""A file gives all of its samples, each in its place, or an error."""

import io
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cochsep.errors import AudioError
from cochsep.formats.audio import read_audio
from cochsep.formats.decoding import AudioFile, holds_audio

RATE, SECONDS = 16_000, 4
NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, SECONDS * RATE).astype(np.float32)


def by_libsndfile(container, subtype=None, endian=None):
    soundfile.write(file := io.BytesIO(), NOISE, RATE, subtype, endian, container)
    return file.getvalue()


def by_ffmpeg(container, codec, tracks=(NOISE,), video_s=0, late_s=lambda _: 0, **options):
    """Encode audio tracks, of which ``late_s`` moves each packet, given its time."""
    with av.open(file := io.BytesIO(), "w", container, options=options) as media:
        streams = [media.add_stream(codec, RATE, layout="mono") for _ in tracks]
        packets = []
        if video_s:
            video = media.add_stream("mpeg4", 5, width=16, height=16)
            for index in range(5 * video_s):
                picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
                picture.pts = index
                packets += video.encode(picture)
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            for packet in (*stream.encode(frame), *stream.encode()):
                packet.pts += round(Fraction(late_s(packet.pts / RATE)) / packet.time_base)
                packet.dts = packet.pts
                packets.append(packet)
        media.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


MAKERS = {
    "big-endian WAV": lambda: by_libsndfile("WAV", endian="BIG"),
    **{
        name: lambda name=name: by_libsndfile(name)
        for name in ("WAV", "RF64", "W64", "CAF", "AIFF", "AU", "NIST", "FLAC", "OGG")
    },
    "Opus": lambda: by_ffmpeg("ogg", "libopus"),
    "WebM": lambda: by_ffmpeg("webm", "libopus"),
    "MP3": lambda: by_libsndfile("MP3"),  # PyAV 19 understates its encoder's delay.
    "MKV": lambda: by_ffmpeg("matroska", "flac", video_s=SECONDS + 1),
    "MOV": lambda: by_ffmpeg("mov", "pcm_s16le", video_s=SECONDS + 1, movflags="empty_moov"),
    "AVI": lambda: by_ffmpeg("avi", "pcm_s16le", video_s=SECONDS + 1),
}


@pytest.fixture(scope="module")
def files():
    return {name: make() for name, make in MAKERS.items()}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "recording"

    def read(content):
        path.write_bytes(content)
        waveform, rate = read_audio(path)
        return waveform.numpy()[:: max(1, rate // RATE)]  # Opus is decoded at 48 kHz.

    return read


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_whole_file_is_read_and_a_cut_one_is_refused(files, read, name, share):
    assert len(read(files[name])) == len(NOISE)
    with pytest.raises(AudioError, match=r"cut short|can be decoded"):
        read(files[name][: int(share * len(files[name]))])


@pytest.mark.parametrize("name", ["OGG", "Opus", "WebM", "MP3", "FLAC"])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.7])
@pytest.mark.parametrize("filling", [b"", bytes(1000)], ids=["dropped", "zeroed"])
def test_a_hole_is_refused(files, read, name, share, filling):
    place = int(share * len(files[name]))
    with pytest.raises(AudioError, match=r"a hole|cut short|can be decoded"):
        read(files[name][:place] + filling + files[name][place + 1000 :])


@pytest.mark.parametrize("container", ["webm", "ogg"])
@pytest.mark.parametrize(("at_s", "gap_s"), [(1.5, 0.02), (1.5, 1), (3.9, 0.3)])
def test_a_gap_in_the_timestamps_is_refused(read, container, at_s, gap_s):
    content = by_ffmpeg(container, "libopus", late_s=lambda time_s: gap_s * (time_s > at_s))
    with pytest.raises(AudioError, match=r"a hole|cut short"):
        read(content)


def test_a_recorders_jitter_and_drift_are_no_gap(read):
    def late_s(time_s):
        return 0.005 * time_s + 0.018 * (2 < time_s < 2.2)

    assert len(read(by_ffmpeg("webm", "libopus", late_s=late_s))) == len(NOISE)


@pytest.mark.parametrize(
    ("name", "mark", "skip", "form"),
    [
        ("big-endian WAV", b"data", 4, ">u4"),
        ("W64", b"data", 16, "<u8"),
        ("CAF", b"data", 4, ">u8"),
        ("AIFF", b"SSND", 4, ">u4"),
    ],
)
def test_a_header_that_was_not_brought_up_to_date_is_refused(files, read, name, mark, skip, form):
    content, size = bytearray(files[name]), np.array(32_024, form).tobytes()
    place = content.index(mark) + skip
    content[place : place + len(size)] = size
    with pytest.raises(AudioError, match="more samples than its header"):
        read(content)


def test_joined_wav_files_are_refused_and_joined_ogg_files_are_read(files, read):
    with pytest.raises(AudioError, match="more samples than its header"):
        read(2 * files["WAV"])
    assert len(read(2 * files["Opus"])) == 2 * len(NOISE)


@pytest.mark.parametrize("between", [b"", b"TAG" + b"x" * 125, bytes(40)])
def test_joined_mp3_files_give_one_after_the_other(files, read, between):
    alone = read(files["MP3"])
    picture = np.random.default_rng(0).bytes(100_000)
    size = bytes(len(picture) >> shift & 127 for shift in (21, 14, 7, 0))
    second = b"ID3\4\0\0" + size + picture + files["MP3"][files["MP3"].index(b"\xff") :]
    joined = read(files["MP3"] + between + second)
    assert 0 <= len(joined) - 2 * len(alone) <= 2 * 576  # The first one's padding stays.
    np.testing.assert_array_equal(joined[: len(alone)], alone)
    np.testing.assert_allclose(joined[-len(alone) :], alone, atol=1e-4)
    with pytest.raises(AudioError, match="cut short"):
        read(files["MP3"] + between + second[:-3000])


@pytest.mark.parametrize("stray", [b"\xaa" * 26, b"\xff" * 26, bytes(400)])
def test_stray_bytes_between_mp3_frames_cost_no_sample(files, read, stray):
    with av.open(io.BytesIO(files["MP3"])) as media:
        place = [packet.pos for packet in media.demux()][50]
    found = read(files["MP3"][:place] + stray + files["MP3"][place:])
    np.testing.assert_array_equal(found[: len(NOISE)], read(files["MP3"]))


def test_a_long_hole_in_an_mp3_file_is_not_taken_for_its_end(read):
    content = by_ffmpeg("mp3", "libmp3lame", write_xing="0")
    with pytest.raises(AudioError, match=r"a hole|damaged"):
        read(content[:6000] + bytes(200_000) + content[7000:])


def test_one_of_several_tracks_must_be_chosen(tmp_path):
    tracks = [np.zeros_like(NOISE), NOISE]
    (path := tmp_path / "a.mka").write_bytes(by_ffmpeg("matroska", "pcm_f32le", tracks))
    with pytest.raises(AudioError, match=r"2 audio tracks. Choose track=0.* or track=1"):
        AudioFile(path)
    for number, samples in enumerate(tracks):
        with AudioFile(path, number) as file:
            np.testing.assert_array_equal(torch.cat(list(file.read())), samples)
    with pytest.raises(AudioError, match="no track=2"):
        AudioFile(path, 2)


def test_recordings_are_told_from_other_files_by_their_content(files, tmp_path):
    path = tmp_path / "a.dat"
    for content, expected in ((files["MKV"], True), (NOISE.tobytes(), False), (b"A line.", False)):
        path.write_bytes(content)
        assert holds_audio(path) == expected


@settings(max_examples=120)
@given(st.sampled_from(list(MAKERS)), st.integers(0, 100), st.binary(min_size=1, max_size=8))
def test_a_damaged_header_gives_samples_or_one_error(files, read, name, place, junk):
    content = bytearray(files[name])
    content[place : place + len(junk)] = junk
    with suppress(AudioError):
        assert np.isfinite(read(content)).all()


@pytest.mark.parametrize("name", ["MKV", "WebM"])
def test_matroska_that_lacks_only_its_last_moments_is_refused(files, read, name):
    with pytest.raises(AudioError, match="cut short"):
        read(files[name][:-100])


def test_matroska_of_unknown_size_is_read(read):
    assert len(read(by_ffmpeg("webm", "libopus", live="1"))) == len(NOISE)


@pytest.mark.parametrize("name", ["WAV", "W64", "AIFF"])
def test_the_second_of_two_joined_files_is_not_dropped(files, read, name):
    with pytest.raises(AudioError, match="more samples"):
        read(2 * files[name])


def test_a_failure_part_way_says_where(files, read):
    with pytest.raises(AudioError, match=r"cut short at 1\.\d\d s"):
        read(files["FLAC"][: len(files["FLAC"]) * 2 // 5])
