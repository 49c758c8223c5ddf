"""Lists of recordings: plain paths, Kaldi's ``wav.scp`` and ``segments``, and LibriMix's CSV."""

import csv
import logging
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cochsep.corpora.corpus import AUDIO_SUFFIXES
from cochsep.errors import AudioError
from cochsep.formats.text import read_lines

_log = logging.getLogger(__name__)
_LATEST_S = 1e9
_SEPARATORS = ",;\t|"
_COLUMNS = [
    re.compile(rf'(^|[{_SEPARATORS}])[\s"]*mixture[_ -]?{word}[\s"]*($|[{_SEPARATORS}])', re.I)
    for word in ("id", "path")
]
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_SAMPLED_LINES = 100


class Segment(NamedTuple):
    """A stretch of a recording. ``end_s`` is None for its end, and ``channel`` counts from 0."""

    start_s: float
    end_s: float | None
    channel: int | None = None


class Entry(NamedTuple):
    """Something to separate."""

    path: Path
    key: str | None = None
    """The id that a list gives it."""
    segment: Segment | None = None
    problem: str | None = None
    """Why it cannot be separated, where the list already shows that."""


def _lines(source: Path) -> list[tuple[int, str]]:
    """Give each line that holds more than empty cells, with its number."""
    try:
        lines = read_lines(source, "surrogateescape")  # File names need not be UTF-8.
    except ValueError as error:
        raise AudioError(f"{source}: is not text that can be read. Save it as UTF-8.") from error
    if any("\0" in line for line in lines):
        raise AudioError(f"{source}: is not audio, nor a list (it is not text).")
    return [(n, line) for n, line in enumerate(lines, 1) if line.strip().strip(f'{_SEPARATORS}" ')]


def _is_file(path: str | Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  # Path.is_file raises on a name that is too long.


def _locate(text: str, source: Path, key: str | None = None) -> Entry:
    """Find a path from the list's folder or, as Kaldi does, from the working directory."""
    text = text.strip()
    if _NOT_UTF8.search(key or "") or (
        _NOT_UTF8.search(text) and not (_is_file(text) or _is_file(source.parent / text))
    ):
        problem = f"{source}: the line with {text!a} is in another encoding. Save it as UTF-8."
        return Entry(source.parent.absolute() / text, key, problem=problem)
    if text.startswith("/"):
        return Entry(Path(text), key)
    bare = text[1:-1] if text[:1] + text[-1:] in ('""', "''") else text
    plain = os.path.expanduser(bare.replace("\\", "/"))  # noqa: PTH111  # It never raises.
    for spelling in dict.fromkeys((text, bare, plain)):
        places = dict.fromkeys((source.parent.absolute() / spelling, Path(spelling).absolute()))
        found = [place for place in places if _is_file(place)]
        if len(found) == 2 and not found[0].samefile(found[1]):
            problem = f"{source}: '{text}' could be {found[0]} or {found[1]}. Give its whole path."
            return Entry(found[0], key, problem=problem)
        if found:
            return Entry(found[0], key)
    return Entry(source.parent.absolute() / plain, key)


def _without_comments(source: Path) -> list[tuple[int, str]]:
    return [
        (number, line.strip())
        for number, line in _lines(source)
        if not line.lstrip().startswith("#") or _is_file(_locate(line, source).path)
    ]


def _unique(source: Path, numbered: Iterator[tuple[int, Entry]]) -> list[Entry]:
    """Drop repeated lines, and refuse a key that stands for two things."""
    seen: dict[str | None, tuple[int, Entry]] = {}
    for number, entry in numbered:
        before, other = seen.setdefault(entry.key, (number, entry))
        if other[:3] != entry[:3]:
            raise AudioError(f"{source}: lines {before} and {number} both have the id {entry.key}.")
    return [entry for _, entry in seen.values()]


def _is_title(entry: Entry) -> bool:
    return entry.path.suffix.lower() not in AUDIO_SUFFIXES and not os.path.lexists(entry.path)


def _paths(source: Path) -> list[Entry]:
    """Read a path from each line, below any title."""
    lines = _without_comments(source)
    entries = [_locate(line, source) for _, line in lines]
    if not any(_is_file(entry.path) for entry in entries):
        raise AudioError(
            next((entry.problem for entry in entries if entry.problem), None)
            or f"{source}: is not audio, no line of it is the path of a file, and it lacks the "
            "columns mixture_ID and mixture_path. If its lines are 'id path', its name must end "
            "in .scp."
        )
    titles = len(list(takewhile(_is_title, entries)))
    for number, line in lines[:titles]:
        _log.warning("%s: line %d, %r, is no file, and is taken for a title.", source, number, line)
    return entries[titles:]


def _recording(source: Path, number: int, line: str) -> Entry:
    key, *rest = line.split(None, 1)
    if not rest:
        cause = "has an id and no path"
    elif rest[0].endswith("|") or rest[0].startswith("|"):
        cause = "is a piped command, which is never run. Give the file's own path"
    elif re.search(r"\.ark:\d+$", rest[0]):
        cause = "points into a Kaldi archive. Give an audio file's path"
    else:
        return _locate(rest[0], source, key)
    return Entry(source.absolute(), key, problem=f"{source}: line {number} {cause}.")


def read_scp(source: Path) -> list[Entry]:
    """Read ``id path`` lines. HTK's kind, with paths alone, is a plain list."""
    lines = _without_comments(source)
    if any(_is_file(_locate(line, source).path) for _, line in lines[:_SAMPLED_LINES]):
        return _paths(source)
    return _unique(source, ((number, _recording(source, number, line)) for number, line in lines))


def _segment(source: Path, number: int, line: str, recordings: dict[str | None, Entry]) -> Entry:
    key, *fields = line.split()
    try:
        name, start_s, end_s = fields[0], float(fields[1]), float(fields[2])
        (channel,) = map(int, fields[3:]) if fields[3:] else (None,)
    except (IndexError, ValueError):
        cause = "is not 'id recording start end', with times in seconds"
    else:
        if name not in recordings:
            cause = f"names the recording {name}, which wav.scp lacks"
        elif (
            not 0 <= start_s < (_LATEST_S if end_s == -1 else end_s) <= _LATEST_S
            or (channel or 0) < 0
        ):
            cause = "has a number out of range, or does not end after it starts"
        else:
            segment = Segment(start_s, None if end_s == -1 else end_s, channel)
            return recordings[name]._replace(key=key, segment=segment)
    return Entry(source.absolute(), key, problem=f"{source}: line {number} {cause}.")


def read_segments(source: Path, scp: Path) -> list[Entry]:
    """Read ``id recording start end [channel]`` lines, in the order that is quickest to decode."""
    recordings = {entry.key: entry for entry in read_scp(scp)}
    lines = _without_comments(source)
    entries = _unique(source, ((n, _segment(source, n, line, recordings)) for n, line in lines))
    return sorted(entries, key=lambda e: (str(e.path), e.segment.start_s if e.segment else 0.0))


def _mixtures(source: Path, lines: list[tuple[int, str]]) -> Iterator[tuple[int, Entry]]:
    separator = max(_SEPARATORS, key=lines[0][1].count)
    header, *rows = (
        [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
        for _, line in lines
    )
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
    for (number, _), row in zip(lines[1:], rows, strict=True):
        cells = dict(zip(names, row, strict=False))
        if not any(row) or row == header:
            continue
        # `cochsep mix` marks an id that a spreadsheet would run as a formula.
        key = re.sub(r"^'(?=[=+@-])", "", cells.get("mixtureid", ""))
        if key and cells.get("mixturepath"):
            yield number, _locate(cells["mixturepath"], source, key)
        else:
            problem = f"{source}: line {number} lacks its mixture_ID or its mixture_path."
            yield number, Entry(source.absolute(), key or f"line_{number}", problem=problem)


def read_list(source: Path) -> list[Entry]:
    """Read the columns ``mixture_ID`` and ``mixture_path`` below their header, or else paths."""
    lines = _lines(source)
    for index, (_, line) in enumerate(lines):
        if all(column.search(line) for column in _COLUMNS):
            try:
                return _unique(source, _mixtures(source, lines[index:]))
            except csv.Error as error:
                raise AudioError(f"{source}: is not CSV ({error}).") from error
    return _paths(source)
