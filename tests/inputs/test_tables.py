"""Each row of a table gives its own audio, or the table is refused with the cause."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from cochsep.errors import AudioError
from cochsep.inputs.lists import Segment
from tests.inputs.test_inputs import ids, parts, put
from tests.jobs import run

RATE = 8000
CALL = np.random.default_rng(0).integers(-(2**13), 2**13, (2 * RATE, 2)) / 2**15


@pytest.fixture(autouse=True)
def _beside_recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", CALL, RATE)
    for name in "abc":
        soundfile.write(f"{name}.wav", CALL[:, 0], RATE)


def table(*lines, name="t.csv"):
    return put(name, "\n".join(lines))


@pytest.mark.parametrize(
    "lines",
    [
        ("noisy,clean", "away/x.wav,a.wav"),
        ("clean,Noisy path", "a.wav,x.wav"),
        ("degraded,reference", "away/x.wav,a.wav"),
        ("degraded,path", "x.wav,a.wav"),
        ("noisy_filename,path", "x.wav,a.wav"),
        ("noisy,path", "away/x,a.wav"),
        ("filename,clean", "x.wav,a.wav"),
        ("input,target", "away/x,a.wav"),
        ("mixture,target", ",a.wav"),
        ("degraded,clean", ",a.wav"),
        ("degraded,Reference file", "x.pcm,a.wav"),
        ("away/x.wav,a.wav",),
    ],
)
def test_a_reference_is_never_separated_in_place_of_a_missing_file(lines):
    try:
        assert "a.wav" not in [entry.path.name for entry in ids(table(*lines)).values()]
    except AudioError as error:
        assert "Choose column=" in str(error)  # noqa: PT017


def test_the_noisy_files_are_the_mixtures():
    assert parts(table("id,clean,noisy", "x,a.wav,b.wav")) == {"x": ("b.wav", None)}
    assert parts(table("id,take,noisy", "x,b.wav,yes")) == {"x": ("b.wav", None)}


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        *(
            (names, "0.0;0.75", "1.0;1.5")
            for names in (
                "time_start;time_end",
                "start;stop",
                "tStart;tEnd",
                "segment_start_time;segment_end_time",
                "onset;offset",
                "from;to",
                "t_min;t_max",
                "starttime;endtime",
                "Begin Time (s);End Time (s)",
            )
        ),
        ("start_seconds;end_seconds", "0;0,75", "1;1,5"),
        ("start_ms;end", "0;750", "1000;1500"),
        ("startSample;endSample", "0;6000", "8000;12000"),
        ("start;end", "0:00:00;0:00:00.750", "00:00:01,000;00:00:01,500"),
        ("start;duration", "0.0;0.75", "1.0;0.5"),
        ("offset_ms;duration_ms", "0;750", "1000;500"),
        ("duration;start;stop", "0.75;0;6000", "0.5;8000;12000"),
        ("start_sample;num_samples", "0;6000", "8000;4000"),
        ("noise_start;start_s;end_s", "3;0;0.75", "4;1;1.5"),
    ],
)
@pytest.mark.parametrize("column", [None, "path"])
def test_each_row_gets_its_stretch(header, first, second, column):
    source = table(f"id;path;{header}", f"u;a.wav;{first}", f"v;a.wav;{second}")
    assert parts(source, column) == {
        "u": ("a.wav", (0, 0.75, None)),
        "v": ("a.wav", (1, 1.5, None)),
    }


@pytest.mark.parametrize(
    ("header", "first", "second", "cause"),
    [
        ("start,end", "0,750", "1000,1500", "seconds or samples"),
        ("start_frame,end_frame", "0,75", "100,150", "seconds or samples"),
        ("start_ms,end_ms", '"1,000","1,200"', '"1,300","1,500"', "decimal comma"),
        ("vad_start,vad_end", "0,750", "1000,1500", "may mark a stretch"),
        ("debut,fin", "0.0,0.75", "1.0,1.5", "may mark a stretch"),
        ("in_ms,out_ms", "0,750", "1000,1500", "may mark a stretch"),
        ("time,duration", "0.0,0.75", "1.0,0.5", "may mark a stretch"),
        ("span,text", "0.0-0.75,Yes", "1.0-1.5,No", "may mark a stretch"),
        ("span,text", '"[0.0, 1.0]",Yes', '"[1.0, 2.0]",No', "may mark a stretch"),
        ("wav_opts,text", "start:0 stop:6,Yes", "start:6 stop:9,No", "may mark a stretch"),
        ("start_s,fin", "0,1", "1,2", "may say where each stretch ends"),
        ("debut,fin", "0,750", "1000,1500", "lines 2 and 3 .* the same audio"),
        ("speaker,text", "agent,Yes", "caller,No", "lines 2 and 3 .* the same audio"),
        ("channel,text", "0,Yes", "1,No", "lines 2 and 3 .* the same audio"),
    ],
)
def test_one_file_is_never_given_whole_under_several_ids(header, first, second, cause):
    source = table(f"id,path,{header}", f"u,a.wav,{first}", f"v,a.wav,{second}")
    with pytest.raises(AudioError, match=f"{cause}.* add column=path"):
        ids(source)
    assert parts(source, "path") == {"a": ("a.wav", None)}


@pytest.mark.parametrize("header", ["start_s,end_s", "Start (s),End (s)", "start_s,n_seconds"])
def test_whole_seconds_are_read_by_their_heading(header):
    assert parts(table(f"id,path,{header}", "u,a.wav,0,1")) == {"u": ("a.wav", (0, 1, None))}


def test_rows_without_ids_that_differ_are_not_taken_for_repeats():
    with pytest.raises(AudioError, match="the same audio"):
        ids(table("path,who", "call.wav,left", "call.wav,right"))


@pytest.mark.parametrize("row", ["a.wav,1,000,0,1", 'a.wav,"Well, he said,0,1', "a.wav,x,0,5,1,5"])
def test_a_row_whose_cells_have_moved_is_refused(row):
    found = parts(table("path,text,start_s,end_s", row, "b.wav,fine,0,1"))
    assert "more cells than the header" in found.pop("line_2")
    assert list(found.values()) == [("b.wav", (0, 1, None))]


@pytest.mark.parametrize("text", ['"Well', '5" disk', '"Well" he said'])
def test_a_quote_in_a_transcript_moves_no_cell(text):
    source = table("id,text,path,start_s,end_s", f"u,{text},a.wav,0,1", "v,x,b.wav,1,2")
    assert parts(source)["u"] == ("a.wav", (0, 1, None))


def test_separators_in_a_last_column_of_text_do_no_harm():
    source = table("id,path,start_s,end_s,text", "u,a.wav,0,1,Well, 5, or so")
    assert parts(source) == {"u": ("a.wav", (0, 1, None))}


@pytest.mark.parametrize("lines", [("a.wav,0.5,1.5", "b.wav,0,1"), ("a.wav,0,8", "a.wav,8,16")])
def test_times_without_a_header_are_refused(lines):
    with pytest.raises(AudioError, match="start_s"):
        ids(table(*lines))


def test_other_numbers_are_no_times():
    source = table("path,snr,mos,dc_offset,length", "a.wav,0.5,4.5,3,16000", "b.wav,1,3.5,2,16000")
    assert parts(source) == {"a": ("a.wav", None), "b": ("b.wav", None)}


def test_clips_that_were_cut_from_longer_recordings_stay_whole():
    source = table("path,start_seconds,end_seconds", "a.wav,30,32", "b.wav,0.4,2.4")
    assert parts(source) == {"a": ("a.wav", None), "b": ("b.wav", None)}


@pytest.mark.parametrize("values", ["0 1", "1 2", "A B", "left right", "ch0 ch1", "[0] [1]"])
def test_each_row_gets_its_channel(values):
    first, second = values.split()
    source = table("path,Channel", f"call.wav,{first}", f"call.wav,{second}", f"a.wav,{second}")
    assert parts(source) == {
        "a": ("a.wav", None),
        "call_channel0": ("call.wav", Segment(0, None, 0)),
        "call_channel1": ("call.wav", Segment(0, None, 1)),
    }


@pytest.mark.parametrize("value", "12")
def test_a_channel_that_may_count_from_either_is_refused(value):
    with pytest.raises(AudioError, match="from 0 or from 1"):
        ids(table("path,channel", f"call.wav,{value}"))


@pytest.mark.parametrize("heading", ["speaker_channel", "mic", "channels"])
def test_another_column_that_may_name_channels_is_refused(heading):
    with pytest.raises(AudioError, match="may name a channel"):
        ids(table(f"path,{heading}", "call.wav,1"))
    assert parts(table(f"path,{heading}", "call.wav,2", "a.wav,1"))["call"] == ("call.wav", None)


def test_a_row_among_channels_does_not_get_their_mean_for_an_unknown_word():
    with pytest.raises(AudioError, match="'agent' among the channels"):
        ids(table("path,channel", "call.wav,A", "call.wav,agent"))


def test_the_samples_of_a_stretch_of_a_channel_reach_the_model():
    run(table("id,path,channel,start_s,end_s", "u,call.wav,0,0,1", "v,call.wav,1,1,1.5"))
    soundfile.write("u.wav", CALL[:RATE, 0], RATE)
    soundfile.write("v.wav", CALL[RATE:12_000, 1], RATE)
    run(table("u.wav", "v.wav", name="cut.txt"), "cut")
    for name in "uv":
        assert (
            Path(f"out/{name}/talker1.wav").read_bytes()
            == Path(f"cut/{name}/talker1.wav").read_bytes()
        )


@pytest.mark.parametrize(
    "lines",
    [
        ("path,text", 'a.wav,"Well, he said', "b.wav,fine", 'c.wav,and left."'),
        ("text;path", '"Well; he said;a.wav', 'and left.";b.wav', "fine;c.wav"),
        ("path\ttext", 'a.wav\t"Well\the said', 'b.wav\tand left."', "c.wav\tfine"),
    ],
)
def test_a_stray_quote_that_would_swallow_rows_is_refused(lines):
    with pytest.raises(AudioError, match="line 2 opens a quote"):
        ids(table(*lines))


@pytest.mark.parametrize("name", ["19_198_0001", "010", "1e3", "1.10", "12:30", "no", "2020-01-01"])
def test_ids_stay_as_they_are_written(name):
    for text in (f"- {{id: {name}, path: a.wav}}", f"{name}:\n  wav: a.wav"):
        assert list(ids(put("m.yaml", text))) == [name]


def test_the_id_null_is_kept():
    assert list(ids(put("m.yaml", "null: {wav: a.wav}\nNULL: {wav: b.wav}"))) == ["null", "NULL"]


def test_an_id_that_is_a_json_number_stays_as_it_is_written():
    assert list(ids(put("m.json", '{"id": 1.10, "path": "a.wav"}'))) == ["1.10"]


@pytest.mark.parametrize("name", ["m.json", "m.yaml"])
def test_an_id_that_is_a_key_twice_is_refused(name):
    with pytest.raises(AudioError, match="two entries with the id u"):
        ids(put(name, '{"u": {"wav": "a.wav"}, "u": {"wav": "b.wav"}}'))


@pytest.mark.parametrize("root", ["{data_root}", "$data_root", "${data_root}"])
def test_a_placeholder_is_the_lists_folder_or_its_variable(root, monkeypatch):
    put("far/d.wav")
    source = put("m.json", json.dumps({name: {"wav": f"{root}/{name}.wav"} for name in "ad"}))
    monkeypatch.delenv("data_root", raising=False)
    assert parts(source)["a"] == ("a.wav", None)
    assert "data_root=/my/data" in parts(source)["d"]
    monkeypatch.setenv("data_root", "far")
    assert ids(source)["d"].path == Path("far/d.wav").absolute()


def test_one_of_several_placeholders_is_not_guessed():
    source = table("id,noisy,clean", "u,{noisy_root}/a.wav,{clean_root}/a.wav")
    assert "noisy_root=" in parts(source)["u"]


def test_speechbrains_stretches_are_samples_at_the_files_rate():
    other = {"file": "b.wav", "start": 5, "stop": 9}
    items = {
        "u": {"noisy": {"file": "a.wav", "start": 4000, "stop": 12_000}, "clean": other},
        "v": {"noisy": {"file": "a.wav", "start": 8000}, "clean": other},
        "w": {"noisy": "c.wav", "clean": other},
        "x": {"noisy": {"file": "lost.wav", "start": 1, "stop": 2}, "clean": other},
    }
    found = parts(put("m.json", json.dumps(items)))
    assert "lost.wav: cannot be read" in found.pop("x")
    assert found == {
        "u": ("a.wav", Segment(0.5, 1.5)),
        "v": ("a.wav", Segment(1, None)),
        "w": ("c.wav", None),
    }


def test_a_stereo_file_in_a_kaldi_list_gives_its_first_channel():
    put("wav.scp", "r call.wav")
    assert run("wav.scp").first_channel == 1
    run("a.wav", "mono")
    assert Path("out/r/talker1.wav").read_bytes() == Path("mono/a/talker1.wav").read_bytes()
    assert run("wav.scp").already_done == 1


def test_a_folder_that_was_begun_with_the_channels_mean_goes_on_so():
    run(table("id,path", "r,call.wav"))
    summary = run(put("wav.scp", "r call.wav\nq call.wav"))
    assert (summary.already_done, summary.separated, summary.first_channel) == (1, 1, 0)
