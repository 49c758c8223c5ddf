import sys
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from parselmouth.praat import call

from cochsep.errors import CorpusError
from cochsep.formats.labels import Phone, read_labels, stops_of, write_phn

FORMS = ["text", "short text", "chronological text", "binary"]
PHN = "0 4000 h#\n4000 8000 tcl\n8000 10000 t\n10000 16000 aa\n"
PHONES = [
    Phone(0, 0.25, "h#"),
    Phone(0.25, 0.5, "tcl"),
    Phone(0.5, 0.625, "t"),
    Phone(0.625, 1, "aa"),
]


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(path, 16_000, 1.0)


@pytest.mark.parametrize(
    "content",
    [
        PHN,
        PHN.upper().replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        PHN.replace(" ", "\t").encode("utf-16"),
        "Take one\nstart;end;phone\n" + PHN.replace(" ", ";") + ";;\n",
        PHN.replace(" ", ", ").replace("\n", "\r"),
    ],
)
def test_phn_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path / "a.PHN", content) == PHONES


def test_phn_round_trips_at_any_rate(tmp_path):
    write_phn(tmp_path / "a.phn", PHONES, 48_000)
    assert stops_of(read_labels(tmp_path / "a.phn", 48_000, 1.0)) == [PHONES[2]]
    for rate, cause in ((16_000, "another rate"), (66_150, "own rate")):
        with pytest.raises(CorpusError, match=cause):
            read_labels(tmp_path / "a.phn", rate, 1.0)


@pytest.mark.parametrize(
    "line",
    [
        "8000 t",
        "8000 1e4 t",
        "0.5 0.625 t",
        "9000 8000 t",
        "x y t",
        "800 10000 t",
        "8000 99000 t",
        "8000 9000 t k",
    ],
)
def test_a_corrupt_phn_line_is_named(tmp_path, line):
    with pytest.raises(CorpusError, match=r"a\.phn, line 3"):
        read(tmp_path / "a.phn", PHN.replace("8000 10000 t", line))


@pytest.mark.parametrize("line", ["0.0 0.25 h#", "-1 x h#", "O 4OOO h#"])
def test_a_corrupt_first_line_is_not_taken_for_a_title(tmp_path, line):
    with pytest.raises(CorpusError, match=r"a\.phn, line 1"):
        read(tmp_path / "a.phn", PHN.replace("0 4000 h#", line))


def textgrid(path, form, word='é "2" = [1]!'):
    """Have Praat itself write a grid with word, point and phone tiers."""
    grid = call("Create TextGrid", 0, 1, "words marks Phones", "marks")
    call(grid, "Set interval text", 1, 1, word)
    call(grid, "Insert point", 2, 0.3, "t")
    for index, phone in enumerate(PHONES):
        if index:
            call(grid, "Insert boundary", 3, phone.start_s)
        call(grid, "Set interval text", 3, index + 1, phone.name.upper())
    call(grid, f"Save as {form} file", str(path))
    return path


@pytest.mark.parametrize("form", FORMS)
def test_each_form_that_praat_saves_is_read_whole_or_not_at_all(tmp_path, form):
    path = textgrid(tmp_path / "a.TextGrid", form)
    assert read_labels(path, 8000, 1.0) == PHONES
    whole = textgrid(path, form, "word").read_bytes().rstrip()
    for size in [len(whole) // 2] if form == "binary" else range(0, len(whole), 7):
        with pytest.raises(CorpusError):
            read(path, whole[:size])


def test_a_binary_file_that_crashes_praat_is_one_error(tmp_path):
    whole = textgrid(tmp_path / "a.TextGrid", "binary").read_bytes()
    place = whole.index(b"\x0cIntervalTier")
    with pytest.raises(CorpusError, match="damaged"):
        read(tmp_path / "a.TextGrid", whole[: place - 5] + bytes(5) + whole[place:])


def test_without_praat_the_binary_form_is_refused_with_the_way_out(tmp_path, monkeypatch):
    path = textgrid(tmp_path / "a.TextGrid", "binary")
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    with pytest.raises(CorpusError, match="Save as text file"):
        read_labels(path, 8000, 1.0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("xmax = 0.625", "xmax = soon"),
        ("xmin = 0.625", "xmin = 7"),
        ('"TCL"', "TCL"),
        ('"TCL"', '"TCL'),
    ],
)
def test_a_corrupt_textgrid_line_is_named(tmp_path, old, new):
    text = textgrid(tmp_path / "a.TextGrid", "text", "word").read_text()
    line = text[: text.index(old)].count("\n") + 1
    with pytest.raises(CorpusError, match=f"line {line}:"):
        read(tmp_path / "a.TextGrid", text.replace(old, new))


def test_a_textgrid_that_is_cut_short_miscounted_or_ambiguous_is_refused(tmp_path):
    text = textgrid(tmp_path / "a.TextGrid", "text", "word").read_text()
    damaged = {"file ends": text[:-60], "end of the file": text.replace("size = 4", "size = 3")}
    for cause, content in (
        damaged | {"named 'phones'": text.replace("Phones", "more words")}
    ).items():
        with pytest.raises(CorpusError, match=cause):
            read(tmp_path / "a.TextGrid", content)


@pytest.mark.parametrize(
    ("labels", "stops"),
    [
        (
            "t\u02b0 \u0261 t\u031a t\u0361\u0283",
            "tg",
        ),  # Aspirated, script g, unreleased, affricate.
        ("t_h D T b", "tb"),
        ("T AA1 K sil", "tk"),
        ("c c\u02b0 \u025f \u025f\u02b7", "kkgg"),  # The Montreal Forced Aligner's palatals.
        ("\u00e7 c\u0327 \u0288 \u0256", "td"),  # A fricative in two spellings; retroflexes.
        ("C J\\ c_h J", "gk"),
        ("t\\^h \\gs p\\cn a", "tg"),  # As typed in Praat.
        ("vowel t vowel other", "t"),
    ],
)
def test_stops_in_ipa_sampa_and_arpabet(tmp_path, labels, stops):
    lines = [f"{4000 * i} {4000 * (i + 1)} {name}" for i, name in enumerate(labels.split())]
    assert (
        "".join(stop.name for stop in stops_of(read(tmp_path / "a.phn", "\n".join(lines)))) == stops
    )


def grid_of(path, tiers):
    """Write tiers of ``(start, end, label)`` in the short form."""
    lines = ['"ooTextFile" "TextGrid" 0 1 <exists>', len(tiers)]
    for name, intervals in tiers.items():
        lines += [f'"IntervalTier" "{name}" 0 1', len(intervals)]
        lines += [f'{start} {end} "{label}"' for start, end, label in intervals]
    path.write_text("\n".join(map(str, lines)), "utf-8")
    return path


def evenly(labels):
    return [(i / len(labels), (i + 1) / len(labels), label) for i, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("names", "tier", "stops"),
    [
        (["Anna - phones", "Bert - phones"], None, "pk"),
        (["phones@A", "phones@B"], None, "pk"),
        (["Anna - phones", "Bert - phones"], "bert - Phones", "k"),
        (["Anna - segments", "Bert - segments"], "segments", "pk"),
        (["segments", "syllables"], "segments", "p"),
        (["segments", "syllables"], None, None),
        (["phones", "segments"], "sounds", None),
    ],
)
def test_the_tier_is_named_or_is_that_of_each_speaker(tmp_path, names, tier, stops):
    rows = [evenly(["p", "a", "", ""]), evenly(["", "", "k", "i"])]
    path = grid_of(tmp_path / "a.TextGrid", dict(zip(names, rows, strict=True)))
    if stops is None:
        with pytest.raises(CorpusError, match=f"{names[1]}'. Choose with tier="):
            read_labels(path, 8000, 1.0, tier)
    else:
        assert "".join(one.name for one in stops_of(read_labels(path, 8000, 1.0, tier))) == stops


@pytest.mark.parametrize("name", ["phones", "Anna", "transcript"])
@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["Keep two of them."], "words or sentences"),
        (["sil", "", "a", "big", "cat", "sp", "sil"], "words or sentences"),
        (["\u4f60\u597d", "\u5417"], "words or sentences"),
        (["", " "], "no labels"),
    ],
)
def test_a_tier_without_phones_is_not_taken_to_have_no_stops(tmp_path, name, labels, cause):
    with pytest.raises(CorpusError, match=cause):
        read_labels(grid_of(tmp_path / "a.TextGrid", {name: evenly(labels)}), 8000, 1.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("labels")


@given(st.randoms(use_true_random=False))
def test_speakers_who_overlap_keep_every_stops_start_and_can_be_written_as_phn(folder, rng):
    tiers = {}
    for speaker in range(3):
        edges = [0, *sorted(rng.sample(range(1 + speaker, 100, 3), 6)), 100]
        labels = ["a", *rng.choices(["", "a", "C", "p", "k"], k=6)]
        tiers[f"{speaker} - phones"] = [
            (a / 100, b / 100, label) for (a, b), label in zip(pairwise(edges), labels, strict=True)
        ]
    phones = read_labels(grid_of(folder / "a.TextGrid", tiers), 100, 1.0)
    starts = sorted((a, name) for row in tiers.values() for a, _, name in row if name in ("p", "k"))
    assert [(one.start_s, one.name) for one in stops_of(phones)] == starts
    write_phn(folder / "a.phn", phones, 100)
    assert stops_of(read_labels(folder / "a.phn", 100, 1.0)) == stops_of(phones)


@given(
    st.sampled_from([*FORMS[:3], "phn"]), st.floats(0, 1), st.text('"0129e-.\n =!<x', max_size=6)
)
def test_damaged_labels_give_phones_in_order_or_one_error(folder, form, share, junk):
    path = folder / ("b.phn" if form == "phn" else "b.TextGrid")
    text = PHN if form == "phn" else textgrid(path, form, "word").read_text()
    place = int(share * len(text))
    with suppress(CorpusError):
        phones = read(path, text[:place] + junk + text[place + 2 :])
        assert all(a.start_s <= a.end_s <= b.start_s + 0.001 for a, b in pairwise(phones))


def stops_in(path, tiers, tier=None):
    """Read a grid of one second, in which each tier's labels share the time equally."""
    text = f'"ooTextFile" "TextGrid" 0 1 <exists> {len(tiers)}\n'
    for name, joined in tiers.items():
        count = len(labels := joined.split("|"))
        text += f'"IntervalTier" "{name}" 0 1 {count}\n'
        text += "".join(f'{n / count} {(n + 1) / count} "{one}"\n' for n, one in enumerate(labels))
    path.write_text(text)
    return "".join(phone.name for phone in stops_of(read_labels(path, 16_000, 1.0, tier)))


@pytest.mark.parametrize(
    "text",
    [
        "<s> keep it </s>",
        "[laugh] keep it [noise]",
        "{LG} keep it {NS}",
        "silver",
        "1 2 3",
        "|Go!|",
        "it|is|up|",
        "A|B",
    ],
)
def test_words_are_not_taken_for_phones_however_they_are_spelled(tmp_path, text):
    with pytest.raises(CorpusError, match="holds words or sentences"):
        stops_in(tmp_path / "a.TextGrid", {"utterance": text})


def test_slow_phones_pass_in_a_tier_that_is_named(tmp_path):
    assert stops_in(tmp_path / "a.TextGrid", {"phones": "a"}) == ""
    assert stops_in(tmp_path / "a.TextGrid", {"mine": "b|a"}, "mine") == "b"


@pytest.mark.parametrize("form", ["{}_phones", "phones_{}", "{} phone", "Phones - {}", "phn{}"])
def test_a_speakers_name_may_stand_on_either_side_of_a_tiers(tmp_path, form):
    tiers = {form.format(1): "k|i|p|||", "words": "keep", form.format(2): "|||g|a|t"}
    assert stops_in(tmp_path / "a.TextGrid", tiers) == "kpgt"


@pytest.mark.parametrize(
    "names", [("ORT-MAU", "KAN-MAU", "MAU"), ("words", "phones_old", "phones")]
)
def test_a_tier_with_a_like_name_is_not_joined_to_the_phones(tmp_path, names):
    tiers = dict(zip(names, ["keep", "g|i|b", "k|i|p"], strict=True))
    assert stops_in(tmp_path / "a.TextGrid", tiers) == "kp"


@pytest.mark.parametrize("names", [("manual phones", "aligned phones"), ("phones_1", "phones_2")])
def test_two_versions_of_the_phones_are_not_taken_for_two_speakers(tmp_path, names):
    with pytest.raises(CorpusError, match="Choose with tier="):
        stops_in(tmp_path / "a.TextGrid", {names[0]: "k|i|p", names[1]: "|k|i|p"})
