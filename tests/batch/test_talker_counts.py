"""Results with more talkers than two, in files and in Python."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from tests.batch.test_files import files, read, scp
from tests.jobs import rows, run
from tests.models import Crowd, separator_of
from tests.signals import RATE


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def crowd(talkers, samples=2000):
    return np.resize(np.float32([0.2, -0.1]) * talkers, samples)


def put(name, talkers):
    Path("in").mkdir(exist_ok=True)
    soundfile.write(f"in/{name}.wav", crowd(talkers), RATE, "FLOAT")


def test_each_talker_has_audio_a_mask_a_pitch_tier_and_turns():
    put("a", 4)
    run("in", model=Crowd(), save=["audio", "analysis", "pitchtier", "rttm", "textgrid"])
    talkers = [f"talker{number}" for number in (1, 2, 3, 4)]
    assert rows()["a"]["saved"][:5] == [*talkers, "rest"]
    assert sorted(rows()["a"]["outputs"]) == [f"a/{name}" for name in files("out/a")]
    total = sum(read(f"out/a/{name}.wav") for name in (*talkers, "rest"))
    np.testing.assert_allclose(total, crowd(4), atol=1e-7)
    arrays = np.load("out/a/analysis.npz")
    assert arrays["pitch_hz"][:, 5].tolist() == [100, 200, 300, 400]
    assert {"mask_talker4", "center_hz_talker4", "speaking_talker4"} <= set(arrays)
    assert "400" in Path("out/a/pitch4.PitchTier").read_text()
    assert [
        line.split()[7] for line in Path("out/a/turns.rttm").read_text().splitlines()
    ] == talkers
    assert '"talker4"' in Path("out/a/labels.TextGrid").read_text()


def test_lists_are_named_like_their_folders_and_follow_a_change_of_the_count():
    keys = {"layout": "librimix", "format": "wav16", "manifests": ["kaldi"], "save": ["audio"]}
    put("a", 3), put("b", 2)
    run("in", model=Crowd(), **keys)
    assert (list(scp("out/s2.scp")), list(scp("out/s3.kaldi/wav.scp"))) == (["a", "b"], ["a"])
    assert scp("out/s3.scp")["a"].endswith("out/s3/a.wav")
    assert not [*Path("out").glob("talker*"), *Path("out").glob("s4*")]
    assert run("in", model=Crowd(), **keys).already_done == 2
    Path("out/s3/a.wav").unlink()
    assert run("in", model=Crowd(), **keys).separated == 1
    put("a", 2), put("b", 3)
    run("in", model=Crowd(), **keys)
    assert (files("out/s3"), list(scp("out/s3.scp"))) == (["b.wav"], ["b"])


def test_a_list_under_its_earlier_name_is_kept_up_to_date(monkeypatch):
    put("a", 2)
    with monkeypatch.context() as patch:
        patch.setattr("cochsep.batch.resume_journal.Journal._stems", lambda _, source: [source])
        run("in", layout="librimix")
    put("b", 2)
    run("in", layout="librimix")
    assert list(scp("out/talker1.scp")) == list(scp("out/s1.scp")) == ["a", "b"]


def test_a_batch_gives_silent_talkers_to_recordings_with_fewer():
    waves = np.stack([crowd(2, 9 * RATE), crowd(3, 9 * RATE)])
    result = separator_of(Crowd(), chunk_s=1)(waves, RATE)
    assert list(result.sources) == ["talker1", "talker2", "talker3", "rest"]
    assert result.talkers.tolist() == [2, 3]
    torch.testing.assert_close(sum(result.sources.values()), torch.from_numpy(waves))
    third = result.sources, result.masks, result.speaking, {"talker3": result.pitch_hz[:, 2]}
    assert [group["talker3"].flatten(1).any(1).tolist() for group in third] == [[False, True]] * 4
    assert torch.equal(result.center_hz["talker3"], result.center_hz["talker1"])
