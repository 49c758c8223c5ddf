import errno
import io
import os

import av
import numpy as np
import pytest
import soundfile
import torch

from cochsep.errors import AudioError
from cochsep.formats.audio import FORMATS, encode_audio, read_audio, read_speech, write_audio
from cochsep.formats.decoding import AudioFile

SAMPLES = np.random.default_rng(0).integers(-100, 100, (5000, 3)) / 128  # Exact in eight bits.


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        ("WAV", "PCM_U8", None),
        ("WAV", "PCM_16", None),
        ("WAVEX", "PCM_24", None),
        ("WAV", "PCM_16", "BIG"),
        ("WAV", "PCM_24", "BIG"),
        ("WAV", "FLOAT", "BIG"),
        ("RF64", "DOUBLE", None),
        ("W64", "PCM_24", None),
        ("CAF", "PCM_16", None),
        ("AU", "PCM_16", None),
        ("FLAC", "PCM_24", None),
        ("AIFF", "PCM_16", None),
        ("NIST", "PCM_16", "BIG"),
        ("NIST", "PCM_16", "LITTLE"),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_any_container_under_any_name_gives_the_channels_mean(
    tmp_path, container, subtype, endian, channels
):
    soundfile.write(tmp_path / "a.WAV", SAMPLES[:, :channels], 22_050, subtype, endian, container)
    waveform, rate = read_audio(tmp_path / "a.WAV")
    assert rate == 22_050
    np.testing.assert_allclose(waveform, SAMPLES[:, :channels].mean(1), atol=1e-7)


def test_written_audio_does_not_clip(tmp_path):
    write_audio(tmp_path / "a.wav", torch.tensor([3.0, -7.5]), 8000)
    assert soundfile.read(tmp_path / "a.wav")[0].tolist() == [3.0, -7.5]
    assert [path.name for path in tmp_path.iterdir()] == ["a.wav"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"These are notes, not sound.\n" * 9, "not audio"),
        (np.zeros(0), "no samples"),
        (np.array([0.0, np.nan]), "NaN"),
        (SAMPLES[:, :1] * [1, -1], "cancel.*channel=0"),
    ],
)
def test_unusable_files_are_named_with_their_cause(tmp_path, content, cause):
    path = tmp_path / "bad.wav"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        soundfile.write(path, content, 16_000, "FLOAT")
    with pytest.raises(AudioError, match=rf"bad\.wav.*{cause}"):
        read_audio(path)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.wav", SAMPLES, 16_000)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError, match=r"list\.wav"):
        read_audio(tmp_path / "list.wav")


def test_a_tag_in_a_windows_encoding_is_ignored(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", 16_000, 1) as file:
        file.artist = "Jose"
        file.write(SAMPLES[:, 0])
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes().replace(b"Jose", b"Jos\xe9"))
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav")[0], SAMPLES[:, 0], atol=1e-4)


def shorten(samples):
    """Encode 16-bit samples by Robinson (1994): first differences in Rice codes, 256 to a block."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + (f"{value % 2**bits:0{bits}b}" if bits else "")

    def number(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    bits = "".join(map(number, [5, 1, 256, 0, 0, 0]))  # Little-endian, mono, no LPC, no means.
    steps = np.diff(samples, prepend=0).tolist()
    for block in (steps[first : first + 256] for first in range(0, len(steps), 256)):
        bits += rice(5, 2) + number(len(block)) if len(block) < 256 else ""
        bits += rice(1, 2) + rice(14, 3)
        bits += "".join(rice(2 * step if step >= 0 else -2 * step - 1, 15) for step in block)
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    return b"ajkg\x02" + int(bits, 2).to_bytes(len(bits) // 8)


@pytest.mark.parametrize("coding", ["pcm", "ulaw"])
def test_shorten_sphere_is_read_or_its_converter_named(tmp_path, coding):
    coding += ",embedded-shorten-v2.00"
    header = (
        "NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i 5000\nsample_rate -i 16000\n"
        "sample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        f"sample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    path = tmp_path / "a.wv1"
    path.write_bytes(header.encode().ljust(1024) + shorten((32768 * SAMPLES[:, 0]).astype(int)))
    if coding.startswith("pcm"):
        np.testing.assert_array_equal(read_audio(path)[0], SAMPLES[:, 0])
    else:
        with pytest.raises(AudioError, match="sph2pipe"):
            read_audio(path)


class Pipe(io.RawIOBase):
    def __init__(self):
        self.data = b""

    def writable(self):
        return True

    def write(self, data):
        self.data += bytes(data)
        return len(data)


def encode(target, container, codec, samples):
    with av.open(target, "w", container) as media:
        stream = media.add_stream(codec, 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        media.mux([*stream.encode(frame), *stream.encode()])


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("caf", "pcm_s16le"),
        ("au", "pcm_s16be"),
        ("matroska", "flac"),
        ("avi", "pcm_s16le"),
    ],
)
def test_a_file_that_was_written_to_a_pipe_is_read_whole(tmp_path, container, codec):
    encode(pipe := Pipe(), container, codec, SAMPLES[:, 0])
    (tmp_path / "a").write_bytes(pipe.data)
    np.testing.assert_array_equal(read_audio(tmp_path / "a")[0], SAMPLES[:, 0])


@pytest.mark.parametrize("samples", [8000, 8192, 9001])
def test_m4a_has_neither_delay_nor_padding(tmp_path, samples):
    tone = 0.5 * np.sin(0.1 * np.arange(samples) + 1e-5 * np.arange(samples) ** 2)
    encode(str(tmp_path / "a.m4a"), "ipod", "aac", tone)
    waveform = read_audio(tmp_path / "a.m4a")[0].numpy()
    assert abs(len(waveform) - samples) < 16  # Its header counts in milliseconds.
    assert np.corrcoef(waveform[:7000], tone[:7000])[0, 1] > 0.995  # A sample late gives 0.985.


@pytest.mark.parametrize(
    ("claimed", "after", "whole"),
    [
        (0, b"", True),
        (0x7FFFF000, b"", True),
        (10_000, b"LIST\x88\x13\0\0INFO" + bytes(4996), True),
        (10_000, bytes(5000), True),
        (0x80000000, b"", True),
        (0xFFFFFFFF, b"", True),
        (10_044, b"", True),
        (10_036, b"", True),
        (10_000, b"TAG" + b"x" * 200, True),
        (2000, b"", False),
        (9000, b"", False),
        (10_000, bytes(5000) + b"\1\2" * 99, False),
        (10_000, b"word" * 2000, False),
    ],
)
def test_a_wav_header_may_leave_its_length_open_but_not_understate_it(
    tmp_path, claimed, after, whole
):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES[:, 0], 16_000)
    data = path.read_bytes()
    path.write_bytes(data[:40] + claimed.to_bytes(4, "little") + data[44:] + after)
    if whole:
        np.testing.assert_array_equal(read_audio(path)[0], SAMPLES[:, 0])
    else:
        with pytest.raises(AudioError, match="more samples than its header"):
            read_audio(path)


def test_piped_telephone_speech_is_not_taken_for_days_of_audio(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES[:, 0], 8000, "ULAW")
    expected, data = soundfile.read(path)[0], bytearray(path.read_bytes())
    for place in (data.index(b"fact") + 8, data.index(b"data") + 4):  # As SoX leaves them.
        data[place : place + 4] = (0x7FFFF000).to_bytes(4, "little")
    path.write_bytes(data)
    np.testing.assert_array_equal(read_audio(path)[0], expected)


def test_lengths_past_two_gigabytes_are_told_from_placeholders(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES[:, 0], 48_000)
    data = path.read_bytes()
    path.write_bytes(data[:40] + (3 * 10**9).to_bytes(4, "little") + data[44:])
    with pytest.raises(AudioError, match="cut short"):
        AudioFile(path)
    path.write_bytes(data[:40] + b"\xff" * 4 + data[44:])
    os.truncate(path, 3 * 10**9)  # Sparse.
    with AudioFile(path) as file:
        np.testing.assert_array_equal(next(file.read())[:5000], SAMPLES[:, 0])


def test_the_tags_of_an_empty_wav_file_are_not_samples(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(0), 16_000)
    path.write_bytes(path.read_bytes() + b"LIST\x10\0\0\0INFOISFT\4\0\0\0abc\0")
    with pytest.raises(AudioError, match="no samples"):
        read_audio(path)


@pytest.mark.skipif("MP3" not in soundfile.available_formats(), reason="libsndfile lacks MP3")
def test_padding_after_the_last_mp3_frame_is_passed_over(tmp_path):
    soundfile.write(path := tmp_path / "a.mp3", SAMPLES[:, 0], 16_000)
    expected = read_audio(path)[0]
    path.write_bytes(path.read_bytes() + bytes(2000))
    found = read_audio(path)[0]
    np.testing.assert_array_equal(found[:5000], expected)
    assert len(found) < 5000 + 576  # FFmpeg no longer trusts the header to trim the last frame.


def test_a_channel_can_be_picked_from_as_many_as_the_limit(tmp_path):
    many = np.tile(SAMPLES, 22)
    soundfile.write(tmp_path / "a.wav", many[:, :64], 192_000)
    with AudioFile(tmp_path / "a.wav") as file:
        np.testing.assert_array_equal(torch.cat(list(file.read(62))), many[:, 62])
        with pytest.raises(AudioError, match="no channel=64"):
            next(file.read(64))
    soundfile.write(tmp_path / "a.wav", many, 16_000)
    with pytest.raises(AudioError, match="66 channels"):
        AudioFile(tmp_path / "a.wav")


def test_a_file_past_the_longest_is_refused_from_its_header(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(10), 4000, "PCM_U8")
    size = 4000 * 3600 * 49
    path.write_bytes(path.read_bytes()[:40] + size.to_bytes(4, "little"))
    os.truncate(path, 44 + size)  # Sparse.
    with pytest.raises(AudioError, match="48 hours"):
        AudioFile(path)


def test_a_named_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.wav")
    with pytest.raises(AudioError, match="not a regular file"):
        read_audio(tmp_path / "a.wav")


def test_stretches_are_exact_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr("cochsep.formats.decoding._BLOCK_VALUES", 1)
    samples, rng = np.tile(SAMPLES.ravel(), 6), np.random.default_rng(0)
    soundfile.write(tmp_path / "a.flac", samples, 8000)
    with AudioFile(tmp_path / "a.flac") as file:
        for start, stop in np.sort(rng.integers(0, len(samples) + 2000, (30, 2))):
            found = torch.cat(list(file.read(None, start / 8000, stop / 8000)))
            np.testing.assert_array_equal(found, samples[start:stop])
        with pytest.raises(AudioError, match=r"ends at 11\.25 s"):
            list(file.read(None, 11.0, 12.0))


def test_an_offset_leaves_no_click_at_the_ends_of_resampled_speech(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(4410, 0.25), 44_100)
    np.testing.assert_allclose(read_speech(tmp_path / "a.wav"), np.full(1600, 0.25), atol=1e-5)


@pytest.mark.parametrize("name", FORMATS)
def test_a_full_disk_is_an_error_in_every_format(name):
    class Small(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 1000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    with pytest.raises(OSError, match="No space"):
        encode_audio(Small(), [SAMPLES[:2000, 0].astype(np.float32)], 2000, 16_000, FORMATS[name])


def test_audio_too_long_for_wav_is_rf64(tmp_path, monkeypatch):
    monkeypatch.setattr("cochsep.formats.audio._LARGEST_WAV_BYTES", 1000)
    write_audio(tmp_path / "a.wav", torch.tensor(SAMPLES[:, 0]).float(), 8000)
    assert soundfile.info(tmp_path / "a.wav").format == "RF64"
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav")[0], SAMPLES[:, 0])


@pytest.mark.parametrize("order", [(2, 1), (1, 3, 2)], ids=["R L", "L C R"])
def test_channels_in_an_unusual_order_are_read(tmp_path, order):
    """PyAV 18.1.0 frees such a layout twice, which ends the process."""
    samples = SAMPLES[:, : len(order)]
    soundfile.write(path := tmp_path / "a.caf", samples, 16_000)
    described = b"".join(label.to_bytes(4) + bytes(16) for label in order)
    layout = bytes(8) + len(order).to_bytes(4) + described
    data, after_description = path.read_bytes(), 52
    chunk = b"chan" + len(layout).to_bytes(8) + layout
    path.write_bytes(data[:after_description] + chunk + data[after_description:])
    np.testing.assert_allclose(read_audio(path)[0], samples.mean(1), atol=1e-7)
