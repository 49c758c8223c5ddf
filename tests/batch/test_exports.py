"""A chosen track or channel on the way in, and manifests on the way out."""

import json
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cochsep.errors import ConfigError
from tests.batch.test_files import put, read, scp
from tests.formats.test_lost_audio import NOISE, by_ffmpeg
from tests.jobs import rows, run


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_commands_channel_is_separated_and_a_change_of_it_is_noticed():
    channels = put("call.wav", shape=(2000, 2))
    for channel in range(2):
        Path("wav.scp").write_text(f"a sph2pipe -f wav -c {channel + 1} call.wav |")
        assert run("wav.scp").separated == 1
        np.testing.assert_array_equal(read("out/a/rest.wav"), channels[:, channel] / 4)


def test_a_track_is_chosen_and_binds_the_folder():
    tracks = [np.zeros(2000, np.float32), NOISE[:2000]]
    Path("a.mkv").write_bytes(by_ffmpeg("matroska", "pcm_f32le", tracks))
    assert "track=1" in run("a.mkv").first_cause
    run("a.mkv", track=1)
    np.testing.assert_allclose(read("out/a/rest.wav"), tracks[1] / 4, atol=1e-7)
    with pytest.raises(ConfigError, match="track=1"):
        run("a.mkv", track=0)


def test_manifests_describe_the_files_and_stay_up_to_date():
    put("in/b c.wav", shape=4411, rate=44_100), put("in/B.flac")
    run("in", format="wav16")
    for journal in Path("out/.cochsep").glob("*.jsonl"):  # Older rows have no rate.
        journal.write_text(journal.read_text().replace(', "sample_rate": 44100', ""))
    assert run("in", format="wav16", manifests=["kaldi", "lhotse"]).already_done == 2
    Path("out/rest.kaldi/utt2spk").write_text("mine")
    put("in/a.wav")
    run("in", format="wav16")

    listed = scp("out/talker1.kaldi/wav.scp")
    assert list(listed) == ["B", "a", "b%20c"]
    assert scp("out/talker1.kaldi/utt2spk") == {key: key for key in listed}
    assert Path("out/rest.kaldi/utt2spk").read_text() == "mine"
    for key, duration_s in scp("out/talker1.kaldi/reco2dur").items():
        with wave.open(listed[key]) as file:
            assert round(float(duration_s) * file.getframerate()) == file.getnframes()
    items = list(map(json.loads, Path("out/rest.recordings.jsonl").read_text().splitlines()))
    assert [item["id"] for item in items] == list(rows())
    for item in items:
        info = soundfile.info(item["sources"][0]["source"])
        assert (item["sampling_rate"], item["num_samples"]) == (info.samplerate, info.frames)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"manifests": ["kaldi"]}, "wav16"),
        ({"manifests": ["lhotse"], "save": ["analysis"]}, "save"),
    ],
)
def test_a_manifest_that_could_not_be_loaded_is_refused_before_any_work(keys, cause):
    put("a.wav")
    with pytest.raises(ConfigError, match=cause):
        run("a.wav", **keys)
    assert not Path("out").exists()
