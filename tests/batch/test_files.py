"""Datasets: outputs, failures, resuming and shards, with a model whose results are known."""

import os
import platform
import shutil
import signal
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from cochsep import CochsepError
from cochsep.batch import reading
from cochsep.batch import resume_journal as journal
from cochsep.outputs import result
from tests.conftest import PATIENCE_S
from tests.jobs import finish, rows, run, run_and_note_memory, run_until_killed, start
from tests.models import Shares, separator_of
from tests.signals import RATE


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, seed=0, shape=2000, rate=RATE, gain=1.0):
    wave = gain * np.random.default_rng(seed).integers(-(2**13), 2**13, shape) / 2**15
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, wave, rate, "FLOAT" if str(name).endswith(".wav") else None)
    return wave


def read(name):
    return soundfile.read(name)[0]


def files(folder):
    """List what a user can come across, hidden files included."""
    names = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(str(name) for name in names if name.parts[0] != ".cochsep")


def scp(name):
    return dict(line.split(" ", 1) for line in Path(name).read_text().splitlines())


def test_librimix_layout_and_an_scp_for_each_saved_source():
    waves = {"b": put("in/b.wav"), "x/a%20z": put("in/x/a z.flac", 1)}
    run("in", layout="librimix", save=["talker1", "talker2", "analysis"])
    assert files("out") == [
        "analysis/b.npz",
        "analysis/x/a z.npz",
        "results.jsonl",
        *(f"s{n}{end}" for n in (1, 2) for end in (".scp", "/b.wav", "/x/a z.wav")),
        "settings.json",
    ]
    listed = scp("out/s2.scp")
    assert list(listed) == list(waves)
    for key, path in listed.items():
        assert Path(path).is_absolute()
        np.testing.assert_array_equal(read(path), waves[key] / 4)


@pytest.mark.parametrize(("format", "suffix"), [("wav16", "wav"), ("flac", "flac")])
def test_sixteen_bits_never_clip_and_the_row_gives_the_gain(format, suffix):
    waves = {"loud": put("in/loud.wav", gain=40), "soft": put("in/soft.wav")}
    assert run("in", format=format).scaled == 1
    table = rows()
    assert table["soft"]["gain"] == 1
    assert table["loud"]["gain"] == pytest.approx(2 / np.abs(waves["loud"]).max(), rel=1e-3)
    for name, wave in waves.items():
        for source, share in {"talker1": 0.5, "rest": 0.25}.items():
            path = f"out/{name}/{source}.{suffix}"
            assert soundfile.info(path).subtype == "PCM_16"
            assert np.abs(read(path) - share * table[name]["gain"] * wave).max() < 0.51 / 2**15


def test_a_long_file_spills_to_disk_and_equals_the_result_in_memory(monkeypatch):
    monkeypatch.setattr("cochsep.batch.gathering._MOST_HELD_BYTES", 5000)
    monkeypatch.setattr("cochsep.outputs.spool._PART_BYTES", 3000)
    monkeypatch.setattr("cochsep.formats.decoding._BLOCK_VALUES", 9000)
    wave = put("a.wav", shape=(150_001, 2), rate=11_025)
    run("a.wav", save=["audio", "decisions"], chunk_s=3, channel=1)
    expected, stored = separator_of(Shares(), 3)(wave[:, 1], 11_025), np.load("out/a/analysis.npz")
    np.testing.assert_array_equal(read("out/a/rest.wav"), expected.sources["rest"])
    np.testing.assert_array_equal(stored["mask_talker2"], expected.masks["talker2"])
    np.testing.assert_array_equal(stored["decisions_talker1"], expected.decisions["talker1"])
    np.testing.assert_array_equal(stored["times_s"], np.arange(1362) / 100)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="sets an option of glibc's malloc")
def test_ten_times_the_length_takes_little_more_memory(tmp_path):
    for minutes in (6, 60):  # Six minutes fill every buffer.
        with soundfile.SoundFile(f"{minutes}.wav", "w", RATE, 1, "PCM_U8") as file:
            for _ in range(minutes):
                file.write(np.resize(np.int16([9000, -9000]), 60 * RATE))
        process = start(run_and_note_memory, tmp_path / f"{minutes}.wav", tmp_path / str(minutes))
        assert finish(process) == 0
    assert soundfile.info("60/60/talker1.wav").duration == 3600
    # Holding just the input or one source whole would add 207 MB. Runs differ by about 25.
    assert int(Path("60/peak").read_text()) - int(Path("6/peak").read_text()) < 100_000


def test_praat_reads_the_pitch_tiers_and_the_text_grid():
    praat = pytest.importorskip("parselmouth.praat")
    soundfile.write("a.wav", np.repeat([0, 4.0, 0], [1600, 3200, 801]), RATE, "FLOAT")
    run("a.wav", save=["PitchTier", "textgrid"])
    tier = praat.call("Read from file", str(Path("out/a/pitch2.PitchTier").absolute()))
    assert praat.call(tier, "Get number of points") == 21  # Frames 10 to 30 touch the sound.
    assert praat.call(tier, "Get time from index", 1) == 0.1
    assert praat.call(tier, "Get value at index", 1) == 250
    grid = praat.call("Read from file", str(Path("out/a/labels.TextGrid").absolute()))
    assert praat.call(grid, "Get end time") == 5601 / RATE
    assert [praat.call(grid, "Get label of interval", n, 2) for n in (1, 2)] == ["2", "talker1"]
    assert praat.call(grid, "Get start time of interval", 2, 2) == 0.095
    assert praat.call(grid, "Get end time of interval", 2, 2) == 0.305


def test_a_kaldi_folder_gives_each_segment_and_a_bad_line_costs_only_itself():
    wave = put("corpus/call.wav", shape=(RATE, 2))
    Path("data").mkdir()
    Path("data/wav.scp").write_text("call corpus/call.wav\npiped touch ran |\n")
    lines = ["b call 0.25 1.2 1", "a call 0 0.5", "late call 5 6", "p piped 0 1", "../up call 0 1"]
    Path("data/segments").write_text("\n".join([*lines, f"{'n' * 300} call 0 1"]))
    summary = run("data")
    assert (summary.separated, summary.failed) == (2, 4)
    np.testing.assert_array_equal(read("out/a/talker1.wav"), wave[:8000, 0] / 2)  # As in Kaldi.
    np.testing.assert_array_equal(read("out/b/talker1.wav"), wave[4000:, 1] / 2)
    assert sorted(path.name for path in Path().iterdir()) == ["corpus", "data", "out"]
    assert list(scp("out/rest.scp")) == ["a", "b"]

    Path("data/segments").write_text("b call 0.25 1.2 1\na call 0 0.25")
    assert run("data").separated == 1
    assert {name: row["duration_s"] for name, row in rows().items()} == {"a": 0.25, "b": 0.75}


def test_a_fault_deep_in_a_long_file_leaves_nothing_of_it():
    put("in/good.wav")
    soundfile.write("in/bad.wav", np.append(np.ones(200 * RATE), np.nan), RATE, "FLOAT")
    model = Shares()
    assert run("in", model=model).failed == 1
    assert len(model.batches) > 2
    assert "NaN" in rows()["bad"]["cause"]
    assert not Path("out/bad").exists()
    assert rows()["good"]["status"] == "ok"


@pytest.mark.parametrize("on_the_cpu", [False, True])
def test_a_file_that_does_not_fit_the_device_costs_only_itself(on_the_cpu):
    class Cramped(Shares):
        def forward(self, waveform, lengths, pitch_hz):
            if waveform.numel() > RATE:
                if on_the_cpu:
                    torch.empty(2**60, dtype=torch.uint8)
                raise torch.OutOfMemoryError
            return super().forward(waveform, lengths, pitch_hz)

    for index in range(12):
        put(f"in/{index}.wav", shape=4000 if index else 20 * RATE)
    summary = run("in", model=Cramped(), chunk_s=4)
    assert (summary.separated, summary.failed) == (11, 1)
    assert "chunk_s" in rows()["0"]["cause"]


def test_reading_and_writing_go_on_while_the_model_runs(monkeypatch):
    for index in range(3):
        put(f"in/{index}.wav", shape=RATE)
    monkeypatch.setattr("cochsep.inference.streaming._BATCHES_IN_A_POOL", 0)  # A file at a time.
    # These meet only if the third is read, and the first written, as the second is separated.
    meeting = threading.Barrier(3, timeout=PATIENCE_S)

    def meet(owner, name, when):
        plain = getattr(owner, name)

        def waiting(*arguments):
            if when(*arguments):
                meeting.wait()
            return plain(*arguments)

        monkeypatch.setattr(owner, name, waiting)

    meet(reading, "stamp", lambda path: path.stem == "2")
    meet(Shares, "forward", lambda model, *_: len(model.batches) == 1)
    meet(result.Result, "write", lambda _, file, path: path.parent.name == "0")
    assert run("in", save=["rest"]).separated == 3


def test_only_what_is_new_changed_or_damaged_is_done_again():
    for index, name in enumerate(["same", "touched", "changed", "deleted", "cut", "mended"]):
        put(f"in/{name}.wav", index)
    Path("in/mended.wav").write_text("not yet")
    run("in")
    before = {
        name: Path("out", name).stat().st_ino for name in ("same/rest.wav", "touched/rest.wav")
    }
    os.utime("in/touched.wav", (1, 1))
    old = Path("in/changed.wav").stat()
    changed = put("in/changed.wav", 9)
    os.utime("in/changed.wav", ns=(old.st_atime_ns, old.st_mtime_ns))
    Path("out/deleted/rest.wav").unlink()
    os.truncate("out/cut/analysis.npz", 10)
    put("in/mended.wav"), put("in/new.wav")

    summary = run("in")
    assert (summary.separated, summary.already_done, summary.failed) == (5, 2, 0)
    assert all(Path("out", name).stat().st_ino == inode for name, inode in before.items())
    np.testing.assert_array_equal(read("out/changed/talker1.wav"), changed / 2)
    assert run("in").already_done == 7


def test_results_go_with_a_spoilt_input_but_not_with_one_that_is_away():
    put("a.wav"), put("b.wav"), put("c.wav")
    Path("all.txt").write_text("a.wav\nb.wav\nc.wav")
    run("all.txt")
    Path("a.wav").write_text("spoilt")
    Path("b.wav").rename("away")
    assert run("all.txt").failed == 2
    assert (files("out/a"), len(files("out/b"))) == ([], 4)
    assert list(scp("out/rest.scp")) == ["c"]
    Path("away").rename("b.wav")
    Path("all.txt").write_text("b.wav\nc.wav")
    run("all.txt")
    assert {name: row["status"] for name, row in rows().items()} == {"b": "ok", "c": "ok"}


def test_a_moved_corpus_and_a_copied_output_are_recognised():
    put("in/a.wav"), put("in/b.wav", 1)
    run("in")
    Path("in").rename("moved")
    put("moved/b.wav", 2)
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns(".*"))
    assert run("moved", "copy").already_done == 1
    assert {name: Path(row["path"]).parent.name for name, row in rows("copy").items()} == {
        "a": "moved",
        "b": "in",
        "b_wav": "moved",
    }
    assert scp("copy/rest.scp")["a"] == str(Path("copy/a/rest.wav").resolve())


def test_a_corpus_that_was_unmounted_for_one_run_is_not_separated_again():
    put("in/a.wav")
    Path("wav.scp").write_text("a in/a.wav")
    run("wav.scp")
    before = rows()
    Path("in").rename("away")
    assert [run("wav.scp").failed for _ in range(2)] == [1, 1]
    Path("away").rename("in")
    assert run("wav.scp").already_done == 1
    assert (rows(), list(scp("out/rest.scp"))) == (before, ["a"])


def test_a_copy_of_the_corpus_on_a_nodes_own_disk_carries_on_with_the_same_ids():
    put("in/a.wav"), put("in/b.wav", 1)
    run("in", shards=2)
    shutil.copytree("in", "scratch")
    assert run("scratch").separated == 1
    assert list(rows()) == ["a", "b"]


@pytest.mark.parametrize("output", ["data", "data/out"])
def test_a_kaldi_folder_that_holds_its_own_results_can_be_resumed(output):
    put("a.wav"), put("b.wav")
    Path("data").mkdir()
    Path("data/wav.scp").write_text("x a.wav\ny b.wav")
    run("data", output, shards=2)
    summary = run("data", output)
    assert (summary.already_done, summary.separated, list(rows(output))) == (1, 1, ["x", "y"])


def test_only_masks_that_would_shrink_are_compressed():
    put("in/soft.wav"), put("in/empty.wav", gain=0)
    run("in")
    for name, method in {"soft": zipfile.ZIP_STORED, "empty": zipfile.ZIP_DEFLATED}.items():
        with zipfile.ZipFile(f"out/{name}/analysis.npz") as archive:
            assert archive.getinfo("mask_talker1.npy").compress_type == method


def test_asking_for_more_adds_it_and_asking_for_less_removes_nothing():
    put("a.wav")
    run("a.wav", save=["rest", "decisions"])
    assert run("a.wav", save=["textgrid"]).separated == 1
    assert run("a.wav", save=["analysis"]).already_done == 1
    assert files("out/a") == ["analysis.npz", "labels.TextGrid", "rest.wav"]
    assert "decisions_talker1" in np.load("out/a/analysis.npz")


@pytest.mark.parametrize(
    "keys", [{"chunk_s": 10}, {"channel": 0}, {"format": "flac"}, {"layout": "librimix"}]
)
def test_other_settings_are_refused_until_the_results_are_deleted(keys):
    put("a.wav"), put("b.wav")
    run("a.wav")
    with pytest.raises(CochsepError, match=rf"other settings \({next(iter(keys))}="):
        run("b.wav", **keys)
    for path in Path("out").glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    run("b.wav", **keys)
    assert list(rows()) == ["b"]


def test_a_run_without_results_does_not_bind_the_folder():
    soundfile.write("a.wav", put("a.wav")[:, None] * [1, -1], RATE)
    assert "channel=0" in run("a.wav").first_cause
    assert run("a.wav", channel=0).separated == 1


def test_of_two_runs_that_start_together_with_other_settings_only_one_writes():
    class Overtaken(Shares):
        def forward(self, *arguments):
            run("b.wav", format="flac")
            return super().forward(*arguments)

    put("a.wav"), put("b.wav")
    with pytest.raises(CochsepError, match="format=flac"):
        run("a.wav", model=Overtaken())
    assert list(rows()) == ["b"]
    assert not Path("out/a").exists()


@pytest.mark.parametrize("other", ["one/a.wav", "two/a.wav"])
def test_an_id_taken_during_a_run_is_only_written_again_from_the_same_input(other):
    class Overtaken(Shares):
        def forward(self, *arguments):
            run(other)
            return super().forward(*arguments)

    put("one/a.wav"), put("two/a.wav", 1)
    if other == "one/a.wav":
        assert run("one/a.wav", model=Overtaken()).separated == 1
    else:
        with pytest.raises(CochsepError, match="another job"):
            run("one/a.wav", model=Overtaken())
    np.testing.assert_array_equal(read("out/a/talker1.wav"), read(other) / 2)
    assert rows()["a"]["path"].endswith(other)


def test_an_id_follows_its_own_list_and_is_not_taken_over_by_another():
    put("clean.wav"), put("both.wav", 1)
    for name in ("clean", "both"):
        Path(f"{name}.csv").write_text(f"mixture_ID,mixture_path\nx,{name}.wav")
    run("clean.csv")
    with pytest.raises(CochsepError, match="other audio under the id x"):
        run("both.csv")
    shutil.copy("both.csv", "clean.csv")
    run("clean.csv")
    np.testing.assert_array_equal(read("out/x/talker1.wav"), read("both.wav") / 2)


@pytest.mark.parametrize("name", ["s1/a.wav", "s1.scp", "results.jsonl", "settings.json"])
def test_files_that_cochsep_did_not_write_are_never_replaced(name):
    put("set/mix/a.wav")
    Path("set/s1").mkdir()
    Path("set", name).write_text("mine")
    with pytest.raises(CochsepError, match=name):
        run("set/mix", "set", layout="librimix")
    assert Path("set", name).read_text() == "mine"


def test_an_earlier_result_that_is_now_an_input_is_not_replaced():
    put("a.wav")
    Path("wav.scp").write_text("a a.wav\n")
    run("wav.scp")
    put("a.wav", 1)
    Path("link.wav").symlink_to("out/a/rest.wav")
    Path("wav.scp").write_text("a a.wav\nagain link.wav\n")
    with pytest.raises(CochsepError, match="is an input"):
        run("wav.scp")


@pytest.mark.parametrize("outputs", [["in", "in"], ["in/one", "in/one", "in/two"]])
def test_results_within_a_tree_are_not_taken_for_inputs(outputs):
    put("in/a.wav")
    for output in outputs:
        run("in", output)
        assert list(rows(output)) == ["a"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_an_unwritable_folder_stops_the_run_before_any_work():
    put("a.wav")
    Path("out").mkdir(0o555)
    with pytest.raises(CochsepError, match=r"cannot be written \(Permission denied"):
        run("a.wav", model=(model := Shares()))
    assert not model.batches


def test_a_kill_at_any_step_leaves_whole_files_and_the_next_run_ends_the_same(tmp_path):
    waves = {name: put(f"in/{name}.wav", seed) for seed, name in enumerate("ab")}
    run("in", "clean", save=["talker1", "analysis"])
    for steps in range(100):
        output = tmp_path / f"out{steps}"
        status = finish(start(run_until_killed, steps, tmp_path / "in", output))
        for path in output.glob("*/talker1.wav"):
            np.testing.assert_array_equal(read(path), waves[path.parent.name] / 2)
        for path in output.glob("*/analysis.npz"):
            assert np.load(path)["mask_talker2"].shape == (4, 14)
        done = sum(row["status"] == "ok" for row in journal.read_rows(output).values())
        for path in output.glob(".cochsep/*.jsonl"):
            path.write_bytes(path.read_bytes() + b'{"id": "a", "pa')
        assert run("in", output, save=["talker1", "analysis"]).separated == 2 - done
        assert (rows(output), files(output)) == (rows("clean"), files("clean"))
        if status != -signal.SIGKILL:
            break
    assert (status, steps > 20) == (0, True)


def test_shards_that_run_at_once_share_the_work_and_leave_complete_tables(tmp_path):
    names = [f"{index:02}" for index in range(37)]
    for name in names:
        put(f"in/{name}.wav")
    source, output = tmp_path / "in", tmp_path / "in" / "out"
    processes = [start(run, source, output, shard=shard, shards=8) for shard in range(8)]
    assert [finish(process) for process in processes] == [0] * 8
    assert list(rows(output)) == list(scp(output / "rest.scp")) == names
    journals = [path.read_text().count('"ok"') for path in output.glob(".cochsep/*.jsonl")]
    assert sorted(journals) == [4] * 3 + [5] * 5
    assert [run(source, output, shard=n, shards=2).already_done for n in (0, 1)] == [19, 18]


def test_a_shard_that_finishes_while_another_writes_the_tables_is_not_lost(monkeypatch):
    put("in/a.wav"), put("in/b.wav")
    plain = journal.Journal._write_tables

    def overtaken(self, latest):
        monkeypatch.setattr(journal.Journal, "_write_tables", plain)
        run("in", shard=1, shards=2)
        plain(self, latest)

    monkeypatch.setattr(journal.Journal, "_write_tables", overtaken)
    run("in", shard=0, shards=2)
    assert list(rows()) == list(scp("out/rest.scp")) == ["a", "b"]


def test_shards_take_segments_in_runs_and_may_have_nothing_to_do():
    put("a.wav")
    Path("wav.scp").write_text("r a.wav")
    Path("segments").write_text("".join(f"u{n} r 0.0{n} 0.1\n" for n in range(4)))
    run("wav.scp", shard=1, shards=2)
    assert list(rows()) == ["u2", "u3"]
    assert sum(run("wav.scp", shard=shard, shards=6).separated for shard in range(6)) == 2
