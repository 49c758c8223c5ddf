import pytest

from cochsep.corpora.sexes import read_sexes
from cochsep.errors import CorpusError


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        (
            "SPEAKERS.TXT",
            "; F and M\n;ID |SEX| SUBSET\n19  | F | train | M\n26 | M | train\n",
            "utf-8",
        ),
        ("speakers.tsv", "Our readers\n\nspeaker\tsex\r\n19\tf\r\n\r\n26\tm\r\n", "utf-16"),
        ("speakers.csv", '"id";"age";"sex"\n"19";"30";"Female"\n"26";"41";"MALE"', "utf-8-sig"),
        ("spk2gender", "19 f\n26 m\n", "ascii"),
    ],
)
def test_tables_above_a_corpus_are_read_as_people_save_them(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_sexes(["19", "26"], [tmp_path / "test"], None) == {"19": "f", "26": "m"}


def test_timit_names_give_the_sex_and_other_names_do_not(tmp_path):
    assert read_sexes(["faem0", "dr3madc0"], [tmp_path], None) == {"faem0": "f", "dr3madc0": "m"}
    assert read_sexes(["mary1", "john1"], [tmp_path], None) == {}


@pytest.mark.parametrize(("text", "cause"), [("19 f\n19 m", "line 2"), ("f 19", "has no row")])
def test_a_table_that_cannot_serve_is_refused(tmp_path, text, cause):
    (tmp_path / "table").write_text(text)
    with pytest.raises(CorpusError, match=cause):
        read_sexes(["19"], [], tmp_path / "table")
