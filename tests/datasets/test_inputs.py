import os
import random
import sys
from pathlib import Path

import pytest

from cochsep.datasets.inputs import assign_ids, default_names, find_inputs
from cochsep.datasets.lists import Entry, Segment
from cochsep.errors import AudioError


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def ids(source, earlier=None):
    entries = find_inputs(Path(source))
    names = default_names(Path(source), entries)
    return assign_ids(entries, names, earlier or {}, {"results.jsonl", ".cochsep"})


def paths(source, earlier=None):
    return {n: str(e.path.relative_to(Path.cwd())) for n, e in ids(source, earlier).items()}


def test_ids_drop_the_suffix_unless_they_clash_and_are_kept_once_given():
    for name in ["x/a.wav", "b.wav", "b.flac", "c.wav", "c.mp3", "c.txt", ".d.wav", ".git/e.wav"]:
        put(name)
    put("results.jsonl.wav"), put("new\nline.wav")
    assert paths(".", {"c": str(Path("c.wav").absolute())}) == {
        "x/a": "x/a.wav",
        "b_flac": "b.flac",
        "b_wav": "b.wav",
        "c": "c.wav",
        "c_mp3": "c.mp3",
        "results.jsonl_wav": "results.jsonl.wav",
        "new_line": "new\nline.wav",
    }


def test_ids_are_distinct_and_the_same_whichever_of_them_other_shards_gave_first():
    rng = random.Random(0)
    every = [s + x for s in ("b", "B", "b_wav", "b_wav_2", "c") for x in (".wav", ".WAV", ".flac")]
    for _ in range(200):
        names = rng.sample(every, 6)
        entries = [Entry(Path("/in", name)) for name in names]
        old = {name: f"/old/{name}" for name in rng.sample(["b", "c", "b_wav", "c_flac"], 2)}
        alone = assign_ids(entries, names, old)
        assert len({name.casefold() for name in [*alone, *old]}) == 8
        seen = {name: str(alone[name].path) for name in rng.sample(list(alone), 3)}
        assert list(assign_ids(entries, names, old | seen).items()) == list(alone.items())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("all.TXT", ["# Mine", "a.wav", "", ' "../more/Zoë, 2.wav" ', "a.wav"]),
        ("all.lst", [".\\a.wav", "more/Zoë, 2.wav"]),
        ("titled.txt", ["Set A/B, v1.2", "", "path", "a.wav", "more/Zoë, 2.wav"]),
        ("column.csv", ["File", "a.wav", ",,", '"more/Zoë, 2.wav"', '""']),
        (
            "sheet.txt",
            [
                "The mixture ID and mixture path of each",
                "MixtureID\tMixture path",
                "lists/a\ta.wav",
                "more/Zoë,_2\tmore/Zoë, 2.wav",
            ],
        ),
        ("m.csv", ["mixture_ID|mixture_path", "lists/a|a.wav", "more/Zoë,_2|more/Zoë, 2.wav"]),
        ("htk.scp", ["a.wav", "../more/Zoë, 2.wav"]),
        ("wav.scp", ["lists/a\ta.wav", "", "more/Zoë,_2   more/Zoë, 2.wav "]),
        ("m.csv", ["mixture_ID,mixture_path", "lists/a,a.wav", '"more/Zoë,_2","more/Zoë, 2.wav"']),
        (
            "m.CSV",
            [
                "My set;;",
                ";Mixture_Path ;MIXTURE_ID",
                ";;",
                "0; a.wav;lists/a",
                "1;../more/Zoë, 2.wav;more/Zoë,_2",
            ],
        ),
    ],
)
def test_lists_work_as_people_save_them(name, lines, encoding, end):
    put("lists/a.wav"), put("more/Zoë, 2.wav")
    found = paths(put(f"lists/{name}", end.join(lines).encode(encoding)))
    assert {name.replace("_", " "): path for name, path in found.items()} == {
        "lists/a": "lists/a.wav",
        "more/Zoë, 2": "more/Zoë, 2.wav",
    }


def test_a_title_is_named_and_only_lines_above_the_paths_can_be_one(monkeypatch):
    warnings = []
    monkeypatch.setattr(
        "cochsep.datasets.lists._log.warning", lambda *parts: warnings.append(parts)
    )
    put("audio/a.wav")
    source = put("all.txt", "My recordings\naudio/lost.wav\naudio/a.wav\nstray")
    assert list(ids(source)) == ["lost", "a", "stray"]
    assert [parts[2:] for parts in warnings] == [(1, "My recordings")]


def test_a_missing_first_file_does_not_spoil_an_htk_list():
    put("a.wav")
    assert paths(put("htk.scp", "lost.wav\na.wav")) == {"lost": "lost.wav", "a": "a.wav"}


def test_text_in_a_windows_encoding_costs_only_the_lines_that_need_it():
    put("a.wav"), put("Zoë.wav")
    text = "Zoë's set\nmixture_ID,mixture_path,by\na,a.wav,Zoë\nz,Zoë.wav\nZoë,a.wav"
    good, *bad = ids(put("m.csv", text.encode("cp1252"))).values()
    assert good == Entry(Path("a.wav").absolute(), "a")
    assert ["UTF-8" in entry.problem for entry in bad] == [True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_a_list_may_name_a_file_whose_own_name_is_not_utf8():
    put(name := os.fsdecode(b"Zo\xeb.wav"))
    assert list(ids(put("all.txt", b"Zo\xeb.wav")).values()) == [Entry(Path(name).absolute())]


def test_a_relative_path_with_two_meanings_is_not_guessed():
    put("a.wav"), put("lists/a.wav")
    assert "could be" in ids(put("lists/wav.scp", "one a.wav"))["one"].problem


@pytest.mark.parametrize(
    "key", ["../up", "/abs", "a/../../b", "..", "a//b", "a\\b", "results.jsonl", ".cochsep/x"]
)
def test_a_key_that_would_leave_its_place_is_a_problem_of_that_line(key):
    put("a.wav")
    found = ids(put("wav.scp", f"{key} a.wav\ngood a.wav"))
    assert "cannot name a result" in found[key].problem
    assert found["good"].problem is None


def test_segments_beside_wav_scp_are_used_and_bad_lines_are_named():
    put("data/wav.scp", "r1 a.wav\nr2 sox a.wav -t wav - |\n"), put("a.wav")
    lines = ["late r1 2 -1 1", "early r1 0.5 1.25", "piped r2 0 1", "lost r3 0 1", "back r1 2 1"]
    put("data/segments", "\n".join([*lines, "comma r1 0,5 1", "odd r1 nan 1", "short r1"]))
    found = ids("data/wav.scp")
    assert found == ids("data") == ids("data/segments")
    assert [(n, e.segment) for n, e in found.items() if not e.problem] == [
        ("early", Segment(0.5, 1.25)),
        ("late", Segment(2.0, None, 1)),
    ]
    causes = {"piped": "never run", "lost": "line 4 names the recording r3", "back": "line 5"}
    causes |= {"comma": "line 6", "odd": "line 7", "short": "line 8"}
    assert all(cause in found[name].problem for name, cause in causes.items())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("wav.scp", "x a.wav\ny a.wav\nx b.wav", "lines 1 and 3 both have the id x"),
        ("wav.scp", "\n", "holds no audio"),
        ("m.csv", "mixture_ID,source_1_path,source_1_gain\nx,a.wav,1", "lacks the columns"),
        ("l.txt", "x a.wav", "must end in .scp"),
        ("l.txt", "Zoë.wav".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_list_that_cannot_be_understood_is_refused(name, content, cause):
    put("a.wav"), put("b.wav")
    with pytest.raises(AudioError, match=cause):
        ids(put(name, content))
