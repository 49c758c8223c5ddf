"""What a job's fingerprint covers beside the recordings."""

import shutil

import pytest

from cochsep.corpora.checksums import data_fingerprint, is_earlier_fingerprint


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def now_s(folder):
    """Give a time between the changes before and after, by the file system's own coarse clock."""
    probe, times_s = folder / "clock", set()
    while len(times_s) < 3:
        probe.touch()
        times_s.add(probe.stat().st_ctime_ns / 1e9)
    return sorted(times_s)[1]


@pytest.fixture
def data(tmp_path):
    put(tmp_path / "speech/anna/a.wav", "samples")
    put(tmp_path / "speech/speakers.tsv", "speaker\tcorpus\nanna\tone")
    return {"corpus": tmp_path / "speech"}


def test_the_table_of_speakers_counts_for_training_alone(data):
    tested, trained = data_fingerprint(data), data_fingerprint(data, training=True)
    put(data["corpus"] / "speakers.tsv", "speaker\tcorpus\nanna\ttwo")
    assert data_fingerprint(data, training=True) != trained
    assert data_fingerprint(data) == tested
    (data["corpus"] / "speakers.tsv").unlink()
    assert data_fingerprint(data, training=True) == tested


def test_a_training_that_was_stored_without_the_table_counts_until_that_changes(data, tmp_path):
    stored, taken_s = data_fingerprint(data), now_s(tmp_path)
    copied = {
        "corpus": shutil.copytree(data["corpus"], tmp_path / "copy", copy_function=shutil.copy)
    }
    for same in (data, copied):
        assert is_earlier_fingerprint(stored, same, None, taken_s, training=True)
    put(data["corpus"] / "speakers.tsv", "speaker\tcorpus\nanna\ttwo")
    assert not is_earlier_fingerprint(stored, data, None, taken_s, training=True)


def test_the_clean_folder_beside_a_noisy_one_counts(tmp_path):
    for name in ("noisy_test", "clean_test"):
        put(tmp_path / name / "a.wav", "samples")
    before = data_fingerprint(data := {"mixtures": tmp_path / "noisy_test"})
    put(tmp_path / "clean_test/a.wav", "others")
    assert data_fingerprint(data) != before
