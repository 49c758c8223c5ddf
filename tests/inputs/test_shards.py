"""WebDataset's shards, other archives, and names that are not UTF-8."""

import gzip
import io
import os
import sys
import tarfile
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from cochsep.batch import plan
from cochsep.errors import AudioError
from cochsep.formats.audio import read_audio
from cochsep.inputs.finding import find_inputs
from tests.jobs import rows, run
from tests.models import Crowd

RATE = 16_000


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wave(seed):
    return np.random.default_rng(seed).integers(-(2**13), 2**13, 4000) / 2**15


def encoded(seed, container="FLAC"):
    soundfile.write(file := io.BytesIO(), wave(seed), RATE, format=container)
    return file.getvalue()


def mp3(seed):
    with av.open(file := io.BytesIO(), "w", "mp3") as media:
        stream = media.add_stream("libmp3lame", RATE, layout="mono")
        samples = np.tile(wave(seed), 4)[None].astype(np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        media.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def pack(name, members):
    """Write a tar file of names and contents. A content that is text is a link's target."""
    Path(name).parent.mkdir(exist_ok=True)
    with tarfile.open(name, "w") as archive:
        for member, content in members:
            entry = tarfile.TarInfo(member)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return Path(name)


def heard(name):
    """Give the audio that the model was given, of which ``Shares`` makes a quarter the second."""
    return 4 * soundfile.read(f"out/{name}/talker2.wav")[0]


def test_each_member_is_separated_as_if_it_were_a_file():
    members = {"u0.mp3": mp3(0), "./x/u1.flac": encoded(1), "u2.audio": encoded(2, "WAV")}
    others = {"u0.json": b"{}", "._u0.mp3": b"1", "x/u3.flac": "u1.flac", "../u4.flac": encoded(4)}
    summary = run(pack("shard.tar", (members | others).items()))
    assert sorted(rows()) == ["u0", "u2", "u4", "x/u1", "x/u3"]
    assert summary.passed_over == ["u0.json", "._u0.mp3"]
    for name, seed in {"x/u1": 1, "u2": 2, "x/u3": 1, "u4": 4}.items():
        np.testing.assert_array_equal(heard(name), wave(seed))
    Path("u0.mp3").write_bytes(members["u0.mp3"])
    np.testing.assert_array_equal(heard("u0"), read_audio(Path("u0.mp3"))[0])


def test_of_a_samples_recordings_the_mixture_or_the_one_asked_for_is_taken():
    def names(members, column=None):
        shard = pack(f"{len(members)}.tar", [(name, encoded(0)) for name in members])
        return [entry.path.name for entry in find_inputs(shard, column).entries]

    pairs = ["u.clean.flac", "u.noisy.flac", "v.clean.flac"]
    assert names(pairs) == ["u.noisy.flac"]
    assert names(pairs, "clean") == ["u.clean.flac", "v.clean.flac"]
    with pytest.raises(AudioError, match="Choose column=clean or column=noisy"):
        names(pairs, "mix")
    assert names(["talk.1.flac", "talk.2.flac"]) == ["talk.1.flac", "talk.2.flac"]


@pytest.mark.parametrize("source", ["in", "shards.txt"])
def test_a_folder_or_a_list_of_shards_may_repeat_a_key(source):
    for number in range(2):
        pack(f"in/s{number}.tar", [("u.flac", encoded(number))])
    Path("shards.txt").write_text("in/s0.tar\nin/s1.tar\n")
    assert run(source).separated == 2
    for number in range(2):
        np.testing.assert_array_equal(heard(f"s{number}/u"), wave(number))


def test_a_missing_first_shard_is_an_error_and_no_title():
    pack("s1.tar", [("u.flac", encoded(0))])
    Path("shards.txt").write_text("s0.tar\ns1.tar\n")
    assert run("shards.txt").failed == 1


def test_resuming_reads_no_member_until_the_shard_changes(monkeypatch):
    members = [(f"u{seed}.wav", encoded(seed, "WAV")) for seed in range(3)]
    run(pack("shard.tar", members))
    assert rows()["u1"]["stamp"]["bytes"] == len(members[1][1])
    with monkeypatch.context() as patched:
        patched.setattr(plan, "open_content", None)
        assert run("shard.tar").already_done == 3
    summary = run(pack("shard.tar", [("u0.wav", encoded(9, "WAV")), *reversed(members[1:])]))
    assert (summary.already_done, summary.separated) == (2, 1)
    np.testing.assert_array_equal(heard("u0"), wave(9))


@pytest.mark.parametrize(
    ("harm", "good"),
    [
        (lambda data, second: data[:second], ["a"]),
        (lambda data, second: data[: second + 2000], ["a"]),
        (lambda data, second: data[:second] + b"x" + data[second + 1 :], ["a"]),
        (lambda data, second: 2 * data, ["a", "b"]),
    ],
    ids=["cut between members", "cut in a member", "damaged header", "joined"],
)
def test_a_damaged_shard_gives_its_whole_members_and_an_error(harm, good):
    shard = pack("shard.tar", [("a.flac", encoded(0)), ("b.flac", encoded(1))])
    shard.write_bytes(harm(data := shard.read_bytes(), data.index(b"b.flac")))
    run(shard)
    assert sorted(name for name, row in rows().items() if row["status"] == "ok") == good
    assert "cut short, damaged or joined" in rows()["shard"]["cause"]


def test_a_member_that_is_there_twice_or_is_a_lost_link_is_an_error():
    run(pack("s.tar", [("a.flac", encoded(0)), ("a.flac", encoded(1)), ("b.flac", "../c.flac")]))
    assert "twice" in rows()["a"]["cause"]
    assert "is a link" in rows()["b"]["cause"]


def test_a_shard_beside_its_unpacked_files_is_passed_over():
    pack("in/s.tar", [("a.flac", encoded(0))])
    Path("in/a.flac").write_bytes(encoded(0))
    listing = find_inputs(Path("in"))
    assert ([e.path.parent.name for e in listing.entries], listing.passed_over) == (
        ["in"],
        ["s.tar"],
    )


def test_other_archives_are_refused_and_not_played_as_one_recording():
    tar = pack("s.tar", [("a.mp3", mp3(0)), ("b.mp3", mp3(1))]).read_bytes()
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("a.mp3", mp3(0))
    kinds = {
        "s.zip": (zipped.getvalue(), "zip archive"),
        "s.tar.gz": (gzip.compress(tar, 0), "gzip archive"),
        "packed.tar": (gzip.compress(tar), "gzip archive"),
        "s.mp3": (tar, "tar archive"),
        "s.records": (b"\1\2\3\4" + mp3(0)[45:] + mp3(1)[45:], "may be an archive"),
    }
    for name, (content, cause) in kinds.items():
        Path(name).write_bytes(content)
        (entry,) = find_inputs(Path(name)).entries
        with pytest.raises(AudioError, match=cause):
            read_audio(entry.path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_a_name_that_is_not_utf8_gives_an_id_that_is():
    pack("in/s.tar", [(os.fsdecode(b"th\xe9.flac"), encoded(0))])
    for seed, name in enumerate([b"caf\xe9.flac", b"caf\xe8.flac"]):
        Path("in", os.fsdecode(name)).write_bytes(encoded(seed))
    assert run("in", save=["audio"], manifests=["lhotse"]).separated == 3
    assert sorted(rows()) == ["caf_E8", "caf_E9", "s/th_E9"]
    np.testing.assert_array_equal(heard("caf_E8"), wave(1))
    assert len(Path("out/talker1.scp").read_text("utf-8").splitlines()) == 3
    assert run("in", save=["audio"], manifests=["lhotse"]).already_done == 3


def test_rttm_names_each_recording_by_a_word_of_its_own():
    written = {"meeting/audio/ES2002a": "ES2002a", "a/x": "a/x", "b/x": "b/x", "c/y 1": "y%201"}
    for name in written:
        Path("in", name).parent.mkdir(parents=True)
        Path("in", f"{name}.flac").write_bytes(encoded(0))
    for shard in range(4):
        run("in", model=Crowd(), save=["rttm"], shard=shard, shards=4)
    for name, word in written.items():
        assert Path("out", name, "turns.rttm").read_text().split()[:3] == ["SPEAKER", word, "1"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
@pytest.mark.parametrize(
    "lists",
    [
        {"t.csv": b"id,path\ncaf\xe9,caf\xe9.flac"},
        {"wav.scp": b"caf\xe9 caf\xe9.flac"},
        {"wav.scp": b"r\xe9 caf\xe9.flac", "segments": b"caf\xe9 r\xe9 0 0.2"},
    ],
)
def test_a_list_whose_ids_were_made_from_such_names_is_read(lists):
    Path(os.fsdecode(b"caf\xe9.flac")).write_bytes(encoded(0))
    for name, content in lists.items():
        Path(name).write_bytes(content)
    (entry,) = find_inputs(Path(next(iter(lists)))).entries
    assert (entry.key, entry.problem) == ("caf_E9", None)
