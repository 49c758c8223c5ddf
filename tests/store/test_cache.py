"""The cache trusts no damaged entry, and stays within its limit."""

import os
import time

import pytest
import torch

from cochsep.errors import ConfigError
from cochsep.store.cache import Cache, open_cache
from tests.cli.sweeps import held

ENTRY = {
    "values": torch.arange(24.0).reshape(3, 4, 2),
    "flags": torch.tensor([True, False, True]),
    "none": torch.empty(3, 0, 2),
}
DAY_S = 86_400


def key(number):
    return f"{number:032x}"


def path_of(folder, number):
    return folder / "entries/kind" / f"{key(number)}.safetensors"


def use(cache, *numbers):
    for number in numbers:
        cache.fetch("kind", key(number), lambda: {"values": torch.zeros(25_000)})  # 0.1 MB.


def age(folder, number, seconds):
    os.utime(path_of(folder, number), (time.time() - seconds,) * 2)


def kept(folder):
    return sorted(int(path.stem, 16) for path in folder.glob("entries/kind/*"))


@pytest.mark.parametrize("rows", [None, [2, 0], [1]])
def test_no_changed_bit_changes_what_is_fetched(tmp_path, rows):
    cache, path = Cache(tmp_path), path_of(tmp_path, 0)
    cache.fetch("kind", key(0), lambda: ENTRY)
    whole = path.read_bytes()
    expected = {name: (v if rows is None else v[rows]).tolist() for name, v in ENTRY.items()}
    for place, byte in enumerate(whole):
        path.write_bytes(whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :])
        found = cache.fetch("kind", key(0), lambda: ENTRY, rows)
        assert {name: values.tolist() for name, values in found.items()} == expected
    computed = cache.computed["kind"]
    cache.fetch("kind", key(0), lambda: ENTRY, rows)
    assert cache.computed["kind"] == computed


@pytest.mark.parametrize("rows", [0, 1])
def test_a_column_of_one_value_or_none_is_kept(tmp_path, rows):
    column = torch.arange(6.0).reshape(2, 3)[:rows, 2]
    Cache(tmp_path).write("kind", key(0), {"column": column})
    assert Cache(tmp_path).read("kind", key(0))["column"].tolist() == [2.0][:rows]


def test_an_entry_under_another_key_is_not_trusted(tmp_path):
    use(cache := Cache(tmp_path), 0)
    path_of(tmp_path, 0).rename(path_of(tmp_path, 1))
    assert cache.fetch("kind", key(1), lambda: ENTRY).keys() == ENTRY.keys()


@pytest.fixture
def full(tmp_path, monkeypatch):
    """Three entries that fill the limit, used 30, 20 and 10 s ago."""
    monkeypatch.setenv("COCHSEP_CACHE_GB", "0.00035")
    use(Cache(tmp_path), 0, 1, 2)
    for number in range(3):
        age(tmp_path, number, 30 - 10 * number)
    return tmp_path


def test_what_was_used_longest_ago_goes_and_a_users_file_stays(full):
    (notes := full / "entries/notes/mine.txt").parent.mkdir()
    notes.write_text("mine")
    os.utime(notes, (0, 0))
    with open_cache(full) as cache:
        use(cache, 0, 3)
    assert (kept(full), notes.exists()) == ([0, 2, 3], True)


def test_a_job_that_needs_more_than_the_limit_computes_nothing_twice(full):
    with open_cache(full) as cache:
        use(cache, *range(8), *range(8))
    assert (cache.computed["kind"], len(kept(full))) == (5, 3)


def test_a_job_makes_room_as_it_goes(full):
    with open_cache(full) as cache:
        use(cache, 0, 3, 4)
        assert kept(full) == [0, 3, 4]


def test_a_job_of_one_pass_stays_within_the_limit_however_long_it_is(full):
    with open_cache(full, rereads=False) as cache:
        for number in range(3, 12):
            use(cache, number)
            age(full, number, 12 - number)
            assert (len(kept(full)), number in kept(full)) == (3, True)


def test_what_a_running_job_has_used_stays_until_it_ends(full, monkeypatch):
    monkeypatch.setenv("COCHSEP_CACHE_GB", "0")
    with held(mark := full / f"entries/jobs/{key(9)}.lock") as other:
        started_s = path_of(full, 0).stat().st_mtime + 5  # Between the uses of entries 0 and 1.
        os.utime(mark, (started_s,) * 2)
        with open_cache(full):
            pass
        assert kept(full) == [1, 2]
        other.kill()
        other.wait()
        with open_cache(full):
            assert kept(full) == [1, 2]  # This might be the killed job, resumed.
    assert kept(full) == []


def test_jobs_that_never_end_well_still_drop_old_entries(full):
    use(Cache(full), 3)
    age(full, 1, 2 * DAY_S)
    with open_cache(full):
        assert kept(full) == [0, 2, 3]


@pytest.mark.parametrize("text", ["-1", "10GB", "nan"])
def test_a_limit_that_is_no_size_is_refused(tmp_path, monkeypatch, text):
    monkeypatch.setenv("COCHSEP_CACHE_GB", text)
    with pytest.raises(ConfigError, match="COCHSEP_CACHE_GB"), open_cache(tmp_path):
        pass
