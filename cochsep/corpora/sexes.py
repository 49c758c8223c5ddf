"""Each speaker's sex, as the corpus gives it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cochsep.corpora.corpus import TIMIT_SPEAKER, speaker_key
from cochsep.errors import CorpusError
from cochsep.formats.text import read_lines

_TABLES = ("speakers.txt", "speakers.tsv", "speakers.csv", "spk2gender")
_SEXES = {"f": "f", "female": "f", "m": "m", "male": "m"}


def _read_table(path: Path) -> dict[str, str]:
    """Take the rows that start with a name and have a sex; comments and headers have none."""
    sexes: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), 1):
        name, *fields = re.split(r"[\s|,;]+", line.strip().replace('"', "").lower())
        sex = next((_SEXES[field] for field in fields if field in _SEXES), None)
        if speaker_key(name) and sex and sexes.setdefault(speaker_key(name), sex) != sex:
            raise CorpusError(f"{path}, line {number}: gives {name} a second, different sex.")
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
        sexes = _read_table(table)
        if speakers.isdisjoint(sexes):
            raise CorpusError(
                f"{table}: has no row that starts with one of these speakers and has F or M."
            )
        return sexes
    sexes = {name: match[1][0] for name in speakers if (match := TIMIT_SPEAKER.fullmatch(name))}
    sexes = sexes if len(sexes) == len(speakers) else {}
    for folder in (folder for root in roots for folder in (root.absolute().parent, root)):
        for path in sorted(folder.glob("[sS][pP]*")):
            if path.name.lower() in _TABLES and path.is_file():
                sexes |= _read_table(path)
    return sexes
