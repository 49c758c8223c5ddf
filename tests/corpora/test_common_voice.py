import pytest

from cochsep.corpora.checksums import data_fingerprint
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.sexes import read_sexes


def names(corpus):
    return {speaker: [path.name for path in paths] for speaker, paths in corpus.items()}


@pytest.mark.parametrize("root", [".", "clips"])
def test_speakers_come_from_the_table_which_is_part_of_the_data(tmp_path, root):
    (tmp_path / "clips").mkdir()
    for name in "wxyz":
        (tmp_path / "clips" / f"{name}.mp3").touch()
    rows = [("a", "x", "female_feminine"), ("b", "y", "male"), ("a", "z", "")]
    lines = (f'{128 * client}\t{name}.mp3\t"Well, then\t{sex}\n' for client, name, sex in rows)
    text = "client_id\tpath\tsentence\tgender\n" + "".join(lines)
    (table := tmp_path / "validated.tsv").write_text(text)
    corpus = read_corpus([tmp_path / root])
    assert names(corpus) == {16 * "a": ["x.mp3", "z.mp3"], 16 * "b": ["y.mp3"]}
    assert read_sexes(corpus, [], table) == {16 * "a": "f", 16 * "b": "m"}
    before = data_fingerprint({"corpus": tmp_path / root})
    table.write_text(text.replace("aaa", "ccc"))
    assert data_fingerprint({"corpus": tmp_path / root}) != before


def test_a_video_is_a_recording_unless_its_sound_is_beside_it(tmp_path):
    for name in ("anna/a.avi", "anna/a.wav", "anna/b.mov", "bert/a.mkv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert names(read_corpus([tmp_path])) == {"anna": ["a.wav", "b.mov"], "bert": ["a.mkv"]}
