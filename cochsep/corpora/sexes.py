"""Each speaker's sex, as the corpus gives it."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

from cochsep.corpora.common_voice import CLIENT_DIGITS
from cochsep.corpora.corpus import TIMIT_SPEAKER, speaker_key
from cochsep.errors import CorpusError
from cochsep.formats.tables import SEPARATORS, Row, check_quotes, column_key, split_rows
from cochsep.formats.text import read_lines

_VCTK = "speaker-info.txt"
_TABLES = ("speakers.txt", "speakers.tsv", "speakers.csv", "spk2gender", _VCTK)
_SEXES = dict.fromkeys(("f", "female", "woman", "female_feminine"), "f")
_SEXES |= dict.fromkeys(("m", "male", "man", "male_masculine"), "m")
_SEX_COLUMNS = ("sex", "gender", "genderidentity", "mf", "fm")
_NAME_COLUMNS = ("speaker", "spk", "talker", "reader", "client", "subject", "id", "name")

Pairs = list[tuple[int, str, str]]
"""The line, the name and the sex of each row that has one."""


def _is_sex(cell: str) -> bool:
    return cell.lower() in _SEXES


def _sex_column(row: Row) -> int | None:
    """Find ``sex``, or the likes of ``Speaker gender (F/M)``, in a row that is a header."""
    keys = [column_key(cell.partition("(")[0]).removeprefix("speaker") for cell in row.cells]
    found = [keys.index(word) for word in _SEX_COLUMNS if word in keys]
    return found[0] if found and not any(map(_is_sex, row.cells)) else None


def _by_header(header: Row, column: int, rows: Sequence[Row]) -> list[Pairs]:
    """Read the table once for each column that may hold the names, the likeliest first."""
    keys = [column_key(cell) for cell in header.cells]
    named = [i for word in _NAME_COLUMNS for i, key in enumerate(keys) if key.startswith(word)]
    others = [index for index, key in enumerate(keys) if key and index != column]

    def pairs(index: int) -> Pairs:
        found = []
        for line, cells in rows:
            # Where blanks separate the cells, a name with blanks in it pushes the sex along.
            surplus = max(0, len(cells) - len(keys)) if index < column else 0
            for extra in range(surplus + 1):
                if _is_sex(sex := Row(line, cells).cell(column + extra)):
                    found.append((line, " ".join(cells[index : index + extra + 1]), sex))
                    break
        return found

    return [pairs(index) for index in dict.fromkeys([*named, *others[:1]]) if index != column]


def _without_header(path: Path, rows: Sequence[Row]) -> list[Pairs]:
    """Take the first cell for the name or, since names have blanks, all that precede the sex."""
    first: Pairs = []
    whole: Pairs = []
    for line, cells in rows:
        cells = list(filter(None, cells))
        places = [index for index, cell in enumerate(cells) if index and _is_sex(cell)]
        if not places or cells[0][0] in "#;":
            continue
        if len({_SEXES[cells[index].lower()] for index in places}) > 1:
            raise CorpusError(
                f"{path}, line {line}: has both F and M. Add a header that names the columns "
                "speaker and sex."
            )
        first.append((line, cells[0], cells[places[0]]))
        whole.append((line, " ".join(cells[: places[0]]), cells[places[0]]))
    return [first, whole]


def _read_table(path: Path, speakers: Collection[str]) -> dict[str, str]:
    def key(name: str) -> str:
        spellings = [speaker_key(normalize(form, name)) for form in ("NFC", "NFD")]  # macOS's too.
        plain = next((one for one in spellings if one in speakers), spellings[0])
        if len(plain) > 2 * CLIENT_DIGITS and plain[:CLIENT_DIGITS] in speakers:
            return plain[:CLIENT_DIGITS]
        # VCTK 0.80 lists as 225 the speaker whose folder is p225.
        return f"p{plain}" if path.name.lower() == _VCTK and f"p{plain}" in speakers else plain

    rows = split_rows(read_lines(path), _is_sex, f"{SEPARATORS} ")
    check_quotes(path, rows, _is_sex)
    readings: list[Pairs] = []
    is_headed = False
    for index, row in enumerate(rows):  # Titles and comments come above the header.
        if readings and any(map(_is_sex, row.cells)):
            break
        if len(row.cells) > 1 and (column := _sex_column(row)) is not None:
            readings = _by_header(row, column, rows[index + 1 :])
            # A title may hold the word too, but is not as wide as the rows below it.
            is_headed = len(row.cells) > 2 and len(row.cells) == len(rows[-1].cells)

    def known(pairs: Pairs) -> int:
        return len({key(name) for _, name, _ in pairs}.intersection(speakers))

    if not (any(readings) or is_headed):
        readings = _without_header(path, rows)
    sexes: dict[str, str] = {}
    for line, name, word in max(readings, key=known):
        if key(name) and sexes.setdefault(key(name), _SEXES[word.lower()]) != _SEXES[word.lower()]:
            raise CorpusError(f"{path}, line {line}: gives {name} a second, different sex.")
    return sexes


def read_sexes(
    speakers: Iterable[str], roots: Sequence[Path], table: Path | None
) -> dict[str, str]:
    """Give ``f`` or ``m`` for the speakers whose sex is known.

    It comes from ``table``; or else from a table in or just above a root, such as LibriSpeech's
    ``SPEAKERS.TXT``; or else from the names, if all are of TIMIT's form.
    """
    speakers = set(speakers)
    if table is not None:
        sexes = _read_table(table, speakers)
        if speakers.isdisjoint(sexes):
            raise CorpusError(
                f"{table}: has no row with one of these speakers, and after it F or M."
            )
        return sexes
    sexes = {name: match[1][0] for name in speakers if (match := TIMIT_SPEAKER.fullmatch(name))}
    sexes = sexes if len(sexes) == len(speakers) else {}
    for path in sex_tables(roots):
        sexes |= _read_table(path, speakers)
    return sexes


def sex_tables(roots: Sequence[Path]) -> list[Path]:
    """Find the tables that are read unasked, in or just above the roots."""
    folders = (folder for root in roots for folder in (root.absolute().parent, root))
    paths = (path for folder in folders for path in sorted(folder.glob("[sS][pP]*")))
    return [path for path in paths if path.name.lower() in _TABLES and path.is_file()]
