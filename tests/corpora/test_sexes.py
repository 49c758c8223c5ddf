import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("19 f\n19 m", "line 2"),
        ("f 19", "has no row"),
        ("19,M,F", "a header"),
        ("speaker,sex,married\n19,2,M", "has no row"),
    ],
)
def test_a_table_that_cannot_serve_is_refused(tmp_path, text, cause):
    (tmp_path / "table").write_text(text)
    with pytest.raises(CorpusError, match=cause):
        read_sexes(["19"], [], tmp_path / "table")


@pytest.mark.parametrize(
    "text",
    [
        "speaker,sex\nAnna Li,F\nBert 2,M",
        "Anna Li,F\nBert 2,M",
        "Anna Li F\nBert 2 M",
        "name,marital,M/F\nAnna Li,M,F\nBert 2,S,M",
        "speaker sex age\nAnna Li F 30\nBert 2 M 41",
        "speaker,marital,sex\nanna_li,M,F\nbert2,F,M",
        "Sex and age, by speaker\nsplit;Gender (F/M);Speaker ID\ntest;F;annali\ntest;M;bert2",
        "id,name,sex\n1,Anna Li,woman\n2,Bert 2,man",
        "speaker,name,sex\nannali,Mary M Smith,F\nbert2,John F Doe,M",
        'client_id\tsentence\tgender\nannali\t"So, \tfemale_feminine\nbert2\tM\tmale_masculine',
    ],
)
def test_the_header_says_which_columns_count_and_names_stay_whole(tmp_path, text):
    (path := tmp_path / "table").write_text(text)
    assert read_sexes(["annali", "bert2"], [], path) == {"annali": "f", "bert2": "m"}


@pytest.mark.parametrize("prefix", ["", "p"])
def test_vctks_table_is_found_in_both_its_editions(tmp_path, prefix):
    (tmp_path / "speaker-info.txt").write_text(
        "ID  AGE  GENDER  ACCENTS  REGION COMMENTS \n"
        f"{prefix}225  23  F    English    Southern  England\n"
        f"{prefix}226  22  M    English    Surrey (no mic2, text lost)\n"
    )
    assert read_sexes(["p225", "p226"], [tmp_path / "wav48"], None) == {"p225": "f", "p226": "m"}


@given(
    st.permutations(["speaker", "sex", "note", "status"]),
    st.sampled_from(",;\t|"),
    st.lists(st.tuples(st.sampled_from("fm"), st.text('MF ,;|"é', max_size=6)), min_size=1),
)
def test_any_table_that_a_spreadsheet_writes_is_read_back(tmp_path_factory, columns, mark, people):
    path = tmp_path_factory.getbasetemp() / "people.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.DictWriter(file, columns, delimiter=mark)
        table.writeheader()
        for number, (sex, note) in enumerate(people):
            table.writerow({"speaker": f"Dr M {number}", "sex": sex, "note": note, "status": "M"})
    expected = {f"drm{number}": sex for number, (sex, _) in enumerate(people)}
    assert read_sexes(expected, [], path) == expected
