import parselmouth
import pytest
from parselmouth.praat import call

from cochsep.errors import CorpusError
from cochsep.formats.labels import Phone, read_labels, stops_of, write_phn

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
    grid.save(str(path), form)
    return path


@pytest.mark.parametrize(
    "form", [parselmouth.Data.FileFormat.TEXT, parselmouth.Data.FileFormat.SHORT_TEXT]
)
def test_praats_own_textgrids(tmp_path, form):
    assert read_labels(textgrid(tmp_path / "a.TextGrid", form), 8000, 1.0) == PHONES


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
    text = textgrid(tmp_path / "a.TextGrid", "TEXT", "word").read_text()
    line = text[: text.index(old)].count("\n") + 1
    with pytest.raises(CorpusError, match=f"line {line}:"):
        read(tmp_path / "a.TextGrid", text.replace(old, new))


def test_a_textgrid_that_is_cut_short_miscounted_or_ambiguous_is_refused(tmp_path):
    text = textgrid(tmp_path / "a.TextGrid", "TEXT", "word").read_text()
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
    ],
)
def test_stops_in_ipa_sampa_and_arpabet(tmp_path, labels, stops):
    lines = [f"{4000 * i} {4000 * (i + 1)} {name}" for i, name in enumerate(labels.split())]
    assert (
        "".join(stop.name for stop in stops_of(read(tmp_path / "a.phn", "\n".join(lines)))) == stops
    )
