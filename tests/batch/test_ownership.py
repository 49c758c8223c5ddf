"""``separate`` never replaces or deletes what it did not write, or what was changed since."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cochsep.batch.plan import stamp
from cochsep.errors import OwnershipError
from cochsep.outputs import kinds
from cochsep.outputs.result import Output
from tests.batch.test_files import put, read, scp
from tests.jobs import rows, run
from tests.models import Shares

GRID = Path("out/a/labels.TextGrid")
SAVE = ["rest", "textgrid"]


@pytest.fixture(autouse=True)
def _after_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put("in/a.wav"), put("in/b.wav", 1)
    run("in", save=SAVE)


def correct(word="PITCHES"):
    GRID.write_text(text := GRID.read_text().replace("pitches", word))
    return text


def forget_digests():
    """Leave the folder as versions without a ledger wrote it, an hour ago."""
    for path in Path("out/.cochsep").glob("*.ledger"):
        path.unlink()
    for path in Path("out").rglob("*.jsonl"):
        table = [json.loads(line) for line in path.read_text().splitlines()]
        for row in table:
            row.pop("output_sha256", None), row.pop("sample_rate", None)
        path.write_text("".join(f"{json.dumps(row)}\n" for row in table))
    then = GRID.stat().st_mtime - 3600
    for path in Path("out").rglob("*"):
        os.utime(path, (then, then))


@pytest.fixture(params=["as written", "without digests", "without hidden files", "without both"])
def _any_folder(request):
    if request.param in ("without digests", "without both"):
        forget_digests()
    if request.param in ("without hidden files", "without both"):
        shutil.rmtree("out/.cochsep")


@pytest.mark.usefixtures("_any_folder")
@pytest.mark.parametrize("word", ["f0", "PITCHES", "corrected"])
def test_a_correction_outlives_resuming_and_saving_more_until_it_is_given_up(word):
    original, text = GRID.read_text(), correct(word)
    run("in", save=SAVE)
    assert run("in", save=SAVE).already_done == 2
    Path("out/a/rest.wav").unlink()
    assert run("in", save=["talker1"]).edited == 1
    assert GRID.read_text() == text
    np.testing.assert_array_equal(read("out/a/rest.wav"), read("in/a.wav") / 4)
    assert run("in", save=SAVE, overwrite=True).separated == 1
    assert GRID.read_text() == original


@pytest.mark.usefixtures("_any_folder")
@pytest.mark.parametrize("spoilt", [False, True])
def test_a_correction_of_audio_that_has_changed_stops_the_run_before_any_work(spoilt):
    text = correct()
    Path("in/a.wav").write_text("spoilt") if spoilt else put("in/a.wav", 2)
    with pytest.raises(OwnershipError, match=r"a/labels\.TextGrid: would be lost"):
        run("in", save=SAVE, model=(model := Shares()))
    assert (GRID.read_text(), model.batches) == (text, [])


@pytest.mark.usefixtures("_any_folder")
def test_untouched_results_follow_their_input_even_after_a_move():
    Path("out").rename("moved")
    wave = put("in/a.wav", 2)
    put("in/c.wav", 3)
    assert run("in", "moved", save=SAVE).separated == 2
    np.testing.assert_array_equal(read(scp("moved/rest.scp")["a"]), wave / 4)


def test_an_early_result_of_audio_that_was_misread_does_not_count_as_done():
    put("in/c.wav", 2), run("in", save=SAVE)
    wave = read("in/b.wav")
    soundfile.write("in/a.wav", wave, 16_000, "FLOAT", "BIG")
    soundfile.write("in/b.wav", wave, 16_000, "PCM_16", format="AU")
    os.truncate("in/b.wav", 1000)
    for journal in Path("out/.cochsep").glob("*.jsonl"):  # As if they had always been so.
        table = map(json.loads, journal.read_text().splitlines())
        stamped = [row | {"stamp": stamp(Path(row["path"]))} for row in table]
        journal.write_text("".join(f"{json.dumps(row)}\n" for row in stamped))
    forget_digests(), Path("out/results.jsonl").unlink()
    summary = run("in", save=SAVE)
    assert (summary.separated, summary.failed, summary.already_done) == (1, 1, 1)
    np.testing.assert_array_equal(read("out/a/rest.wav"), wave / 4)
    assert Path("out/b/rest.wav").exists()
    summary = run("in", save=SAVE)
    assert (summary.failed, summary.already_done) == (1, 2)


def test_audio_that_was_cut_short_is_written_again():
    whole = Path("out/a/rest.wav").read_bytes()
    os.truncate("out/a/rest.wav", len(whole) // 2)
    time.sleep(1)  # A header must not hold the time of day.
    assert run("in", save=SAVE).edited == 0
    assert Path("out/a/rest.wav").read_bytes() == whole


def test_a_correction_during_the_run_costs_only_its_recording():
    class Overtaken(Shares):
        def forward(self, *arguments):
            correct()
            return super().forward(*arguments)

    put("in/a.wav", 2), put("in/b.wav", 3)
    summary = run("in", save=SAVE, model=Overtaken())
    assert (summary.separated, summary.failed) == (1, 1)
    assert "PITCHES" in GRID.read_text()


def test_decisions_are_not_added_to_an_analysis_that_was_changed():
    run("in", save=["analysis"])
    np.savez("out/a/analysis.npz", mine=1)
    with pytest.raises(OwnershipError, match=r"analysis\.npz"):
        run("in", save=["decisions"])


@pytest.mark.parametrize("digests", [True, False])
@pytest.mark.parametrize("name", ["rest.scp", "results.jsonl"])
def test_an_edited_table_is_replaced_only_when_asked(name, digests):
    if not digests:
        forget_digests()
    table = Path("out", name)
    table.write_text(first := table.read_text().splitlines(keepends=True)[0])
    with pytest.raises(OwnershipError, match=name):
        run("in", save=SAVE)
    assert table.read_text() == first
    run("in", save=SAVE, overwrite=True)
    assert list(rows()) == list(scp("out/rest.scp")) == ["a", "b"]


def test_a_list_of_a_source_that_is_not_saved_is_left_alone():
    Path("out/talker1.scp").write_text("mine")
    put("in/c.wav", 3)
    assert run("in", save=SAVE).separated == 1
    assert Path("out/talker1.scp").read_text() == "mine"


def test_two_ids_never_share_a_key():
    put("in/c d.wav"), put("in/c%20d.wav"), put("in/100%.wav")
    run("in", save=SAVE)
    assert list(scp("out/rest.scp")) == ["100%", "a", "b", "c%20d", "c%2520d"]


def test_one_row_adds_a_kind_of_output(monkeypatch):
    def write(result, file, path):
        np.savetxt(path, result.arrays[file]["times_s"].head())

    row = Output(("frames.txt",), lambda piece: {"times_s": piece.times_s}, write)
    monkeypatch.setitem(kinds.OUTPUTS, "frames", row)
    run("in", "other", save=["frames"], layout="librimix")
    np.testing.assert_array_equal(np.loadtxt("other/frames/a.txt"), np.arange(14) / 100)
