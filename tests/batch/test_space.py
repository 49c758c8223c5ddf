import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from cochsep import CochsepError
from tests.batch.test_files import put
from tests.batch.test_long_recordings import Describing, size
from tests.jobs import run
from tests.models import Shares, Stereo


@pytest.fixture(autouse=True)
def _a_corpus_of_many_rates_and_lengths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cochsep.batch.space._HEADERS", 8)
    for number in range(20):
        rate = (8000, 16_000, 32_000)[number % 3]
        put(f"in/{number}.flac", number, (rate * (10 + number) // 20, 2), rate)
    Path("in/bad.wav").write_bytes(bytes(10**6))


def with_free_bytes(patch, count):
    patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=count))


@pytest.mark.parametrize(
    ("model", "keys"),
    [(Shares, {}), (Stereo, {"format": "flac"}), (Describing, {"save": ["features"]})],
)
def test_a_run_stops_at_its_start_if_its_results_cannot_fit(model, keys, monkeypatch):
    run("in", "roomy", model=model(), **keys)
    with_free_bytes(monkeypatch, 0.75 * size("roomy"))
    with pytest.raises(CochsepError, match="would take about") as refusal:
        run("in", model=model(), **keys)
    assert not list(Path("out").glob("*/*.*"))
    estimate = 1e6 * float(re.search(r"about (\S+) MB", str(refusal.value))[1])
    assert estimate == pytest.approx(size("roomy"), rel=0.25)  # Four inputs stand for sixteen.
    with_free_bytes(monkeypatch, 1.3 * size("roomy"))
    assert run("in", model=model(), **keys).separated == 20
    with_free_bytes(monkeypatch, 0)
    assert run("in", model=model(), **keys).already_done == 20


@pytest.mark.parametrize("sizes", [4, 256])
def test_a_shard_counts_what_the_others_have_yet_to_write(sizes, monkeypatch):
    monkeypatch.setattr("cochsep.batch.space._SIZES", sizes)
    Path("in/bad.wav").unlink()
    run("in", "roomy")
    with_free_bytes(monkeypatch, 0.6 * size("roomy"))
    with pytest.raises(CochsepError, match="in all shards would take about"):
        run("in", shard=0, shards=4)
    with_free_bytes(monkeypatch, 1.3 * size("roomy"))
    assert [run("in", shard=shard, shards=4).separated for shard in range(3)] == [5, 5, 5]
    with_free_bytes(monkeypatch, 0.6 * size("roomy"))
    assert run("in", shard=3, shards=4).separated == 5


def test_a_silent_start_does_not_hide_what_compressed_results_take(monkeypatch):
    sound = np.random.default_rng(0).uniform(-0.5, 0.5, 16 * 8000)
    soundfile.write("talk.wav", np.pad(sound, (4 * 8000, 0)), 8000)
    run("talk.wav", "roomy", format="flac", save=["audio"])
    with_free_bytes(monkeypatch, 0.75 * size("roomy"))
    with pytest.raises(CochsepError, match="would take about"):
        run("talk.wav", format="flac", save=["audio"])
