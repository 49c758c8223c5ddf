import csv
import gzip
import io
import json
import os
import random
import sys
from contextlib import chdir, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cochsep.errors import AudioError
from cochsep.inputs.finding import assign_ids, default_names, find_inputs
from cochsep.inputs.lists import Entry, Segment


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def ids(source, earlier=None, column=None):
    entries = find_inputs(Path(source), column).entries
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


def test_a_title_is_named_and_only_lines_above_the_paths_can_be_one():
    put("audio/a.wav")
    source = put("all.txt", "My recordings\naudio/lost.wav\naudio/a.wav\nstray")
    assert list(ids(source)) == ["lost", "a", "stray"]
    assert find_inputs(source).passed_over == ["the title 'My recordings' (line 1) in all.txt"]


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
    put("data/wav.scp", "r1 a.wav\nr2 sox a.wav -t wav - speed 0.9 |\n"), put("a.wav")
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
        ("m.csv", "mixture_ID,s1,s2\nx,a.wav,b.wav", "Choose column=s1 or column=s2"),
        ("m.csv", "ID,wav,start,stop\nx,a.wav,800,1600", "seconds or samples"),
        ("m.json", "a.wav", "is not JSON"),
        ("m.jsonl.gz", gzip.compress(b"{}", mtime=0)[:-3], "cut short"),
        ("supervisions.jsonl", '{"recording_id": "a", "start": 0, "duration": 1}', "beside"),
        ("l.txt", "x a.wav", "must end in .scp"),
        ("m.csv", "path,onset\na.wav,0.5", "seconds or samples"),
        ("m.yaml", "a: [", "is not YAML.*line 1"),
        ("m.json", '{\n"a": {"wav": "a.wav"},\n}', "is not JSON.*line [23]"),
        ("l.txt", "Zoë.wav".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_list_that_cannot_be_understood_is_refused(name, content, cause):
    put("a.wav"), put("b.wav")
    with pytest.raises(AudioError, match=cause):
        ids(put(name, content))


def parts(source, column=None):
    """Give each id's file name and segment, or its problem."""
    return {
        name: entry.problem or (entry.path.name, entry.segment)
        for name, entry in ids(source, column=column).items()
    }


@pytest.mark.parametrize(
    ("command", "channel"),
    [
        ("flac -c -d -s FILE |", None),
        ("/usr/bin/flac -cds FILE 2>/dev/null|", None),
        ("$KALDI_ROOT/tools/sph2pipe_v2.5/sph2pipe -f wav FILE |", None),
        ("sph2pipe -f wav -p -c 2 FILE |", 1),
        ("sph2pipe -fwav -c2 FILE |", 1),
        ("flac --decode --stdout -- FILE |", None),
        ("sox FILE -t .wav - channels 1 rate 16000 dither |", None),
        ("ffmpeg -f wav -i FILE -map 0:a -f wav - </dev/null 2>/dev/null |", None),
        ("sox FILE -t wav -r 16k -b 16 -e signed - |", None),
        ("sox -c 1 -t wavpcm -e signed-integer FILE -t wavpcm - |", None),
        ("sox -t wav FILE -t wav - remix 3 rate -v 8000 |", 2),
        ("ffmpeg -v 8 -i FILE -f wav -acodec pcm_s16le -|", None),
        ("ffmpeg -threads 1 -i FILE -ar 16000 -map_channel 0.0.1  -f wav -threads 1 pipe:1 |", 1),
        ("ffmpeg -i FILE -af 'pan=mono|c0=c0' -f wav - |", 0),
    ],
)
@pytest.mark.parametrize("spelling", ["a.wav", "'my a.wav'", r"my\ a.wav"])
def test_a_command_that_only_decodes_stands_for_its_file(command, channel, spelling):
    name = put("my a.wav" if "my" in spelling else "a.wav").name
    put("data/wav.scp", "r " + command.replace("FILE", spelling))
    assert parts("data") == {"r": (name, None if channel is None else Segment(0, None, channel))}
    put("data/segments", "u r 1 2")
    assert parts("data") == {"u": (name, Segment(1, 2, channel))}


@pytest.mark.parametrize(
    "command",
    [
        "cat a.wav |",
        "flac -cds --skip=100 a.wav |",
        "flac -cds a.wav | sox - -t wav - vol 2 |",
        "flac -cds a.wav ; touch ran |",
        "flac -cds 'a.wav |",
        "sph2pipe -t 1:2 a.wav |",
        "sph2pipe -c 0 a.wav |",
        "sox -r 8000 a.wav -t wav - |",
        "sox -m a.wav a.wav -t wav - |",
        "sox a.wav -t wav - remix 1 2 |",
        "sox a.wav -t wav - trim 1 |",
        "ffmpeg -ss 1 -i a.wav -f wav - |",
        "ffmpeg -i a.wav -map_channel 0.0.0 -map_channel 0.0.1 -f wav - |",
        "|",
    ],
)
def test_any_other_command_is_refused(command):
    put("a.wav")
    assert "never run" in parts(put("wav.scp", f"r {command}"))["r"]


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("v.tsv", 'client_id\tsentence\tpath\nc\t"So, he\ta.mp3\nc\tsaid"\tb.mp3', "ab"),
        ("t.lst", "x clips/a.mp3 1.5 One, two\ny  clips/b.mp3 2 Three", "ab"),
        ("t.txt", "clips/a.mp3 One\nclips/b.mp3 Two, three", "ab"),
        ("t.tab", "path\tfrom\nclips/a.mp3\tradio\nclips/b.mp3\tfilm", "ab"),
        ("t.ndjson", '{"audio": "clips/a.mp3"}\n{"audio": "clips/b.mp3"}', "ab"),
        ("list.txt", "clips/a.mp3|One, two; three\nclips/b.mp3|Four, five; six", "ab"),
        ("t.csv", 'Set 1\nID,text,take\nx,"One,\ntwo",clips/a.mp3\ny,,clips/b.mp3', "xy"),
        ("t.csv", "id,name,wav\nx,c.mp3,clips/a.mp3\nx,d.mp3,clips/b.mp3", "ab"),
        ("t.csv", "ID,s1_wav,mix_wav\nx,clips/b.mp3,clips/a.mp3\ny,clips/a.mp3,clips/b.mp3", "xy"),
        ("t.tsv", 'text\tpath\n"One\ntwo"\tclips/a.mp3\nthree\tclips/b.mp3', "ab"),
        ("fairseq.tsv", "../en\nclips/a.mp3\t100\nclips/b.mp3\t200", "ab"),
        ("t.json", '{"x": {"wav": "clips/a.mp3"}, "y": {"wav": "clips/b.mp3"}}', "xy"),
        ("t.json", '{"audio_filepath": "clips/a.mp3"}\n{"audio_filepath": "clips/b.mp3"}', "ab"),
        (
            "metadata/m.csv",
            "mixture_ID,mixture_path\nx,/gone/test/clips/a.mp3\ny,/gone/test/clips/b.mp3",
            "xy",
        ),
    ],
)
def test_a_table_with_a_column_of_paths(name, text, names):
    folder = "en/test/clips" if "metadata" in name else "en/clips"
    files = [str(put(f"{folder}/{stem}.mp3")) for stem in "ab"]
    assert paths(put(f"en/{name}", text)) == dict(zip(names, files, strict=True))


def test_a_key_chooses_the_column_and_a_row_without_a_path_costs_only_itself():
    put("a.wav"), put("b.wav")
    found = parts(put("t.csv", "Clean take,noisy\na.wav,b.wav\n,b.wav"), "clean_take")
    assert found == {"a": ("a.wav", None), "line_3": "t.csv: line 3 lacks a path."}
    assert list(parts(put("t.csv", "a.wav,b.wav"), "1")) == ["b"]


def test_a_missing_clip_moves_no_other_id():
    put("en/clips/a.mp3")
    assert list(ids(put("en/t.tsv", "path\tvotes\nlost.mp3\t1\na.mp3\t2"))) == ["lost", "a"]


@pytest.mark.parametrize("spelling", ["Zoe\u0308 2.wav", "Zo\u00eb\u00a02.wav"])
def test_a_name_that_an_editor_respelled_is_found(spelling):
    put("wav.scp", f"a {spelling}")
    put("Zo\u00eb 2.wav")
    assert ids("wav.scp")["a"].path.samefile("Zo\u00eb 2.wav")


def test_nemos_offsets_are_stretches():
    put("a.wav")
    rows = [{"audio_filepath": "a.wav", "offset": start, "duration": 0.5} for start in (0, 2)]
    assert parts(put("m.json", json.dumps(rows))) == {
        "a_0.000-0.500": ("a.wav", Segment(0, 0.5)),
        "a_2.000-2.500": ("a.wav", Segment(2, 2.5)),
    }


def recording(name, *sources, **fields):
    listed = [{"type": kind, "channels": held, "source": text} for kind, held, text in sources]
    return {"id": name, "sources": listed, "sampling_rate": 16_000} | fields


def manifest(name, items):
    return put(name, gzip.compress("\n".join(map(json.dumps, items)).encode()))


ARRAY = recording("array", ("file", [0], "a.wav"), ("file", [1, 2], "b.wav"))


def test_lhotses_recordings():
    put("a.wav"), put("b.wav")
    good = [ARRAY, recording("call", ("command", [0], "sph2pipe -f wav -p -c 2 a.wav"))]
    bad = {
        "only files": recording("web", ("url", [0], "a.wav")),
        "never run": recording("run", ("command", [0], "touch ran")),
        "Speed": recording("fast", ("file", [0], "a.wav"), transforms=[{"name": "Speed"}]),
        "lacks a field": recording("odd", ("file", [0], None)),
    }
    found = parts(manifest("recordings.jsonl.gz", [*good, *bad.values()]))
    assert all(cause in found.pop(item["id"]) for cause, item in bad.items())
    assert found == {
        "array_0": ("a.wav", None),
        "array_1": ("b.wav", None),
        "call": ("a.wav", Segment(0, None, 1)),
    }


@pytest.mark.parametrize("kind", ["cuts", "supervisions"])
def test_lhotses_cuts_and_supervisions_are_stretches_of_a_channel(kind):
    put("a.wav"), put("b.wav"), manifest("x_recordings_dev.jsonl.gz", [ARRAY])
    link = {"recording": ARRAY} if kind == "cuts" else {"recording_id": "array"}
    items = [
        {"id": name, "start": 1, "duration": 0.5, "channel": channel} | link
        for name, channel in {"u": 0, "v": 2, "w": [1, 2], "z": [0, 1]}.items()
    ]
    found = parts(manifest(f"x_{kind}_dev.jsonl.gz", items))
    assert "needs one channel" in found.pop("z")
    assert found == {
        "u": ("a.wav", Segment(1, 1.5)),
        "v": ("b.wav", Segment(1, 1.5, 1)),
        "w": ("b.wav", Segment(1, 1.5)),
    }


def test_a_list_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("cochsep.formats.text.MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(AudioError, match="more than the limit"):
        ids(put("all.txt.gz", gzip.compress(bytes(2000))))


def test_a_tree_takes_recordings_by_name_or_content_and_names_the_rest():
    for name in ["a.mov", "b.MKV", "c.avi", "a.txt", "b.txt", ".d.wav", "wav.scp", "segments"]:
        put(f"in/{name}")
    put("in/take1", b".snd" + b"".join(n.to_bytes(4) for n in (24, 800, 3, 8000, 1)) + bytes(800))
    put("in/notes.doc", "No sound.")
    assert list(ids("in")) == ["a", "b", "c", "take1"]
    assert find_inputs(Path("in")).passed_over == [
        "wav.scp and segments (to follow the list, give input=in/wav.scp)",
        "2 .txt files, such as a.txt",
        ".d.wav",
        "notes.doc",
    ]


def test_what_a_list_asks_for_and_does_not_get_is_named():
    put("a.wav"), put("segments", "u r 0 1\nu r 0 1")
    put("wav.scp", "r sox a.wav -r 8000 -t wav - |\nspare a.wav")
    said = "; ".join(find_inputs(Path("wav.scp")).passed_over)
    assert all(part in said for part in ("change of rate", "such as spare", "1 repeated line"))


NAMES = ["a.wav", "b, c.wav", "Zoë; 2.flac", 'say "x".mp3', "d|e.wav"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    for name in NAMES:
        (folder / name).touch()
    return folder


@given(
    st.permutations(["path", "text", "votes"]),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.dictionaries(st.sampled_from(NAMES), st.text('ab ,;|"#é', max_size=8), min_size=1),
)
def test_any_table_that_a_spreadsheet_writes_is_read_back(folder, columns, mark, quoting, texts):
    table = csv.DictWriter(text := io.StringIO(), columns, delimiter=mark, quoting=quoting)
    table.writeheader()
    table.writerows({"path": name, "text": words, "votes": 2} for name, words in texts.items())
    entries = find_inputs(put(folder / "t.csv", text.getvalue())).entries
    assert entries == [Entry(folder / name) for name in texts]


LISTS = {
    "wav.scp": "x a.wav\ny sox 'b, c.wav' -t wav - remix 1 |",
    "t.csv": 'id,path,offset\nx,a.wav,0\ny,"b, c.wav",0',
    "m.json": '{"audio_filepath": "a.wav", "offset": 1, "duration": 2}',
    "m.jsonl": json.dumps({"id": "u", "start": 0, "duration": 1, "channel": 0, "recording": ARRAY}),
}


@given(st.sampled_from(list(LISTS)), st.floats(0, 1), st.text("\"'\\,|[]{}.-0e/ \n", max_size=4))
def test_a_damaged_list_gives_entries_or_one_error(folder, name, share, junk):
    place = int(share * len(text := LISTS[name]))
    with chdir(folder), suppress(AudioError):
        found = ids(put(name, text[:place] + junk + text[place + 1 :]))
        assert all(e.problem or not e.segment or e.segment.is_possible for e in found.values())


def test_lhotses_yaml():
    put("a.wav")
    source = "  - type: file\n    channels: [0]\n    source: a.wav\n"
    manifest = put("recordings.yaml", f"- id: r\n  sampling_rate: 16000\n  sources:\n{source}")
    assert parts(manifest) == {"r": ("a.wav", None)}


@pytest.mark.parametrize(
    ("text", "channel"),
    [
        ("a.wav", 0),
        ("flac -cds a.wav |", 0),
        ("sox a.wav -c 1 -t wav - |", None),
        ("sox a.wav -t wav - remix - |", None),
        ("ffmpeg -i a.wav -ac 1 -f wav - |", None),
    ],
)
def test_kaldi_takes_the_first_channel_unless_a_command_averages_them(text, channel):
    put("a.wav"), put("data/wav.scp", f"r {text}")
    assert ids("data")["r"].default_channel == channel
    put("data/segments", "u r 1 2")
    assert ids("data")["u"].default_channel == channel
