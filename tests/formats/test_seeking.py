"""A late stretch of a long file is read without decoding all that comes before it."""

import av
import numpy as np
import pytest
import soundfile
import torch

from cochsep.corpora.clips import decode_clip
from cochsep.corpora.corpus import Piece
from cochsep.formats.audio import read_audio
from cochsep.formats.clock import Clock
from cochsep.formats.decoding import AudioFile

RATE, SECONDS = 8000, 30
_RNG = np.random.default_rng(0)
# Bursts, at which Vorbis changes the size of its frames.
BURSTS = _RNG.uniform(-0.3, 0.3, SECONDS * RATE) * (_RNG.random(10 * SECONDS) ** 8).repeat(800)


def write(path, codec):
    if codec is None:
        soundfile.write(path, BURSTS, RATE)
        return
    with av.open(str(path), "w") as media:
        stream = media.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(BURSTS[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        media.mux([*stream.encode(frame), *stream.encode()])


@pytest.fixture
def decoded_s(monkeypatch):
    lengths_s, advance = [], Clock.advance

    def counted(clock, frame):
        lengths_s.append(frame.samples / frame.sample_rate)
        advance(clock, frame)

    monkeypatch.setattr(Clock, "advance", counted)
    monkeypatch.setattr("cochsep.formats.decoding._BLOCK_VALUES", 1000)
    return lengths_s


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("wav", None),
        ("flac", None),
        ("ogg", None),
        ("mp3", "libmp3lame"),
        ("opus", "libopus"),
        ("webm", "libopus"),
        ("mka", "flac"),
    ],
)
def test_a_late_piece_is_found_to_the_sample(tmp_path, decoded_s, suffix, codec):
    write(path := tmp_path / f"a.{suffix}", codec)
    whole, rate = read_audio(path)
    for start_s in range(14, SECONDS, 3):
        decoded_s.clear()
        found, _ = decode_clip(Piece(path, start_s, start_s + 1, len(whole) / rate))
        expected = whole[start_s * rate : (start_s + 1) * rate]
        # A lossy decoder's state need not settle exactly. A sample early or late gives over 0.1.
        assert (found - expected).norm() <= 0.01 * expected.norm()
        assert sum(decoded_s) < 6


def test_segments_of_a_lossless_file_are_exact_in_any_order(tmp_path, decoded_s):
    write(path := tmp_path / "a.flac", None)
    whole, _ = read_audio(path)
    decoded_s.clear()
    with AudioFile(path) as file:
        for start in (230_001, 100, 120_345, 239_000):
            found = torch.cat(list(file.read(None, start / RATE, (start + 1000) / RATE)))
            np.testing.assert_array_equal(found, whole[start : start + 1000])
    assert sum(decoded_s) < SECONDS / 2


def test_joined_files_whose_timestamps_repeat_are_decoded_from_their_start(tmp_path):
    write(path := tmp_path / "a.opus", "libopus")
    path.write_bytes(2 * path.read_bytes())
    whole, rate = read_audio(path)
    found, _ = decode_clip(Piece(path, 40, 41, len(whole) / rate))
    np.testing.assert_array_equal(found, whole[40 * rate : 41 * rate])
