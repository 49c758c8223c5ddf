import numpy as np
import pytest
import soundfile
import torch

from cochsep.data.audio import read_audio, write_audio
from cochsep.errors import AudioError

SAMPLES = np.random.default_rng(0).integers(-100, 100, (5000, 3)) / 128  # Exact in eight bits.


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        ("WAV", "PCM_U8", None),
        ("WAV", "PCM_16", None),
        ("WAVEX", "PCM_24", None),
        ("RF64", "DOUBLE", None),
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
        (SAMPLES[:, :1] * [1, -1], "cancel"),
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
