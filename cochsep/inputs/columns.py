"""Tables with a column of paths, such as LibriMix's, Common Voice's and NeMo's."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

from cochsep.errors import AudioError
from cochsep.formats.folders import as_utf8, is_media_name
from cochsep.formats.tables import SAMPLED_LINES, Row, check_quotes, column_key, split_rows
from cochsep.inputs.headings import words_of
from cochsep.inputs.lists import Entry, ListFile, is_file, read_paths
from cochsep.inputs.stretches import ListTable, Parts, UnclearError

MIXTURES = re.compile(r"(mix(ture|ed)?|noisy)(audio|wav|speech)?(file(name)?)?(path)?")
_REFERENCES = re.compile(r"clean|target|ref(erence)?|dry|anechoic|gt|truth|s\d")
_PATHS = re.compile(r"(mixture|mix|audio|wav)?(file)?(path|name|wav)?(?<=.)(?<!^name)")
_LIBRIMIX_ID = "mixtureid"
_IDS = (_LIBRIMIX_ID, "uttid", "utteranceid", "utt", "id", "key")
_FLAG = re.compile(r"[-+.,\d]+|yes|no|true|false|y|n", re.IGNORECASE)
_LIKE_A_PATH = re.compile(r"(?=.*[^\W\d])\S*[/\\]\S*")


def _header_of(rows: Sequence[Row], is_named: Callable[[str], bool]) -> tuple[int | None, int]:
    """Find the header, if there is one, and the first row below it and any titles."""
    first = next((i for i, row in enumerate(rows) if any(map(is_media_name, row.cells))), len(rows))
    above = [i for i in range(min(first, SAMPLED_LINES)) if len(rows[i].cells) > 1]
    named = [i for i in above if any(map(is_named, rows[i].cells))]
    if not named and first < len(rows):
        width = len(list(filter(None, rows[first].cells)))
        named = [i for i in above if len(list(filter(None, rows[i].cells))) >= width][:1]
    return (named[-1], named[-1] + 1) if named else (None, first)


def _holds_a_file(source: ListFile, rows: Sequence[Row]) -> bool:
    cells = (cell for row in rows[:SAMPLED_LINES] for cell in row.cells if is_media_name(cell))
    return any(is_file(_find(source, cell, False, ()).path) for cell in cells)


def read_table(source: ListFile, column: str | None) -> list[Entry]:
    """Read the column of recordings in a text table, or else a path from each line."""

    def is_named(cell: str) -> bool:
        key = column_key(cell)
        return key == column_key(column or "-") != "" or bool(_PATHS.fullmatch(key))

    if source.is_plain():
        return read_paths(source)
    rows = split_rows(source.lines, lambda cell: is_media_name(cell) or is_named(cell))
    # Paths may hold spaces, so split at spaces only as a last resort.
    if not _holds_a_file(source, rows):
        spaced = split_rows(source.lines, is_media_name, " ")
        # Lines of an id and a path are Kaldi's format. Read as a table, they would lose their ids.
        is_kaldis = all(len(row.cells) == 2 and is_media_name(row.cells[1]) for row in spaced)
        rows = spaced if not is_kaldis and _holds_a_file(source, spaced) else rows
    check_quotes(source.path, rows, lambda text: is_media_name(text) or source.names_a_file(text))
    header, first = _header_of(rows, is_named)
    if not any(len(row.cells) > 1 for row in rows[first:]):
        return read_paths(source)
    titles = [
        (row.line, " ".join(row.cells).strip()) for row in rows[: first - (header is not None)]
    ]
    # fairseq's tables start with the folder that holds the recordings.
    roots = [(n, text) for n, text in titles if "/" in text and os.path.isdir(source.folder / text)]  # noqa: PTH112
    source.pass_over_titles([title for title in titles if title not in roots])
    names = [] if header is None else rows[header].cells
    body = [row for row in rows[first:] if row.cells != names and not _is_comment(row)]
    return read_rows(source, names, body, column, [source.folder / text for _, text in roots])


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and not any(map(is_media_name, row.cells))


def _is_label(source: ListFile, key: str, cells: Sequence[str]) -> bool:
    """Say whether a column only repeats the files' names, as many do beside the whole paths."""
    is_named_so = key in (*_IDS, "name", "file", "filename", "audioname", "wavname")
    return is_named_so and not any("/" in c or is_file(source.locate(c).path) for c in cells)


def _may_be_mixtures(key: str, cells: Sequence[str]) -> bool:
    """Say whether a column could hold recordings, though no cell has an audio suffix."""
    if MIXTURES.fullmatch(key):
        return not (cells and all(map(_FLAG.fullmatch, cells)))
    return bool(cells) and key not in _IDS and all(map(_LIKE_A_PATH.fullmatch, cells))


def _path_columns(source: ListFile, keys: list[str], rows: Sequence[Row]) -> list[int]:
    """List the columns that may hold recordings, whether or not those exist."""
    key, sample = Row(0, keys).cell, rows[:SAMPLED_LINES]
    columns = range(max([len(keys), *(len(row.cells) for row in sample)]))
    cells = [[row.cell(i) for row in sample if row.cell(i)] for i in columns]
    found = [i for i in columns if any(map(is_media_name, cells[i]))]
    found = found or [i for i in columns if _PATHS.fullmatch(key(i))]
    if len(found) > 1:
        named = [i for i in found if not _is_label(source, key(i), cells[i])]
        return named if any(_PATHS.fullmatch(key(i)) for i in named) else found
    # The column that was found may hold references, while the mixtures' paths lack a suffix.
    is_plain = all(_PATHS.fullmatch(key(i)) for i in found)
    rivals = [i for i in columns if not is_plain or MIXTURES.fullmatch(key(i))]
    return sorted({*found, *(i for i in rivals if _may_be_mixtures(key(i), cells[i]))})


def _choose(
    source: ListFile, names: list[str], rows: Sequence[Row], found: list[int], column: str | None
) -> int:
    """Take the column that is asked for, or that of the mixtures, or the only one."""
    keys = list(map(column_key, names))
    if column is None:
        mixtures = [i for i, key in enumerate(keys) if i in found and MIXTURES.fullmatch(key)]
        sample = rows[:SAMPLED_LINES]
        with_audio = [i for i in mixtures if any(is_media_name(row.cell(i)) for row in sample)]
        chosen = [i for i in mixtures if keys[i].endswith("path")] or with_audio or found
        name = Row(0, names).cell(found[0]) if len(found) == 1 else ""
        if any(map(_REFERENCES.fullmatch, words_of(name))):
            raise AudioError(
                f"{source.path}: its only column of recordings, {name}, seems to hold references. "
                f"Choose column={name} to separate them, or name the mixtures' column."
            )
    elif column_key(column) in keys:
        chosen = [keys.index(column_key(column))]
    else:
        chosen = [i for i in found if str(i) == column]
    if len(chosen) == 1:
        return chosen[0]
    if not found:
        raise AudioError(f"{source.path}: has no column of recordings. Name it with column=.")
    choices = " or ".join(f"column={Row(0, names).cell(i) or i}" for i in found)
    cause = f"no column {column}" if column else "several columns of recordings"
    raise AudioError(f"{source.path}: has {cause}. Choose {choices}.")


def _ids(keys: list[str], rows: Sequence[Row], entries: Sequence[Entry]) -> list[str] | None:
    """Give LibriMix's ids, or those of another column of ids that tells all rows apart."""
    for index in (keys.index(key) for key in _IDS if key in keys):
        # `cochsep mix` marks an id that a spreadsheet would run as a formula.
        ids = [re.sub(r"^'(?=[=+@-])", "", row.cell(index)) for row in rows]
        named = {(name, e.path, e.segment) for name, e in zip(ids, entries, strict=True)}
        is_distinct = all(ids) and len(named) == len(set(ids))
        if keys[index] == _LIBRIMIX_ID or (is_distinct and not any(map(is_media_name, ids))):
            return ids
    return None


def _find(source: ListFile, text: str, has_ids: bool, roots: Sequence[Path]) -> Entry:
    # Common Voice keeps its audio in clips/.
    entry = source.locate(text, None, [*roots, source.folder / "clips"])
    if not (has_ids and text.startswith("/")) or entry.problem or is_file(entry.path):
        return entry
    # LibriMix lists absolute paths, which are wrong once the set has been moved.
    parts, folder = entry.path.parts[1:], source.path.resolve().parent
    for place in filter(
        is_file, (folder.parent.joinpath(*parts[-3:]), folder.joinpath(*parts[-2:]))
    ):
        source.pass_over("the old place of a set that was moved")
        return entry._replace(path=place)
    return entry


def _narrowed(
    table: ListTable, entries: list[Entry], whole_if_unclear: bool, hint: str
) -> list[Entry]:
    """Give each entry its row's stretch and channel."""
    parts = Parts(table)
    for narrow in (parts.with_times, parts.with_channels):
        try:
            entries = narrow(entries)
        except UnclearError as error:
            if not whole_if_unclear:
                raise AudioError(f"{table.source.path}: {error}{hint}.") from None
            table.source.pass_over(f"{str(error).partition('. ')[0]} (files are separated whole)")
    return entries


def _first_twins(table: ListTable, entries: Sequence[Entry]) -> tuple[Row, Row] | None:
    """Find two rows that give the same audio, though they differ in more than their paths."""
    seen: dict[object, tuple[Row, Entry]] = {}
    for row, entry in zip(table.rows, entries, strict=True):
        audio = os.path.normpath(entry.path), entry.segment
        first, other = (row, entry) if entry.problem else seen.setdefault(audio, (row, entry))
        if first is row:
            continue
        cells = zip_longest(first.cells, row.cells, fillvalue="")
        if entry.key != other.key or any(a != b and not is_media_name(b) for a, b in cells):
            return first, row
    return None


def _with_ids(table: ListTable, entries: Sequence[Entry], ids: Sequence[str] | None) -> list[Entry]:
    """Give each entry its row's id. Without ids, a part of a file is named by its place."""
    source, named = table.source, []
    folders = {os.path.normpath(e.path.parent) for e in entries if e.segment or not e.problem}
    root = os.path.commonpath(folders or ["/"])
    for place, (row, entry) in enumerate(zip(table.rows, entries, strict=True)):
        if ids and not ids[place]:
            entry = source.refuse(row.line, None, "lacks its mixture_ID")
        elif ids:
            entry = source.identify(row.line, entry, ids[place])
        elif entry.segment:
            start_s, end_s, channel = entry.segment
            key = as_utf8(os.path.relpath(entry.path, root).removesuffix(entry.path.suffix))
            if start_s or end_s or channel is None:
                key += f"_{start_s:.3f}-{'end' if end_s is None else f'{end_s:.3f}'}"
            entry = entry._replace(key=key if channel is None else f"{key}_channel{channel}")
        named.append(entry)
    return named


def read_rows(
    source: ListFile,
    names: list[str],
    rows: Sequence[Row],
    column: str | None,
    roots: Sequence[Path] = (),
) -> list[Entry]:
    """Read the recordings in the rows below the header ``names``, which is empty if there is none.

    ``column`` is a name, or a place counted from 0. ``roots`` are further folders to look in.
    """
    keys = list(map(column_key, names))
    found = _path_columns(source, keys, rows)
    index = _choose(source, names, rows, found, column)
    table = ListTable(source, names, rows, index, [i for i in found if i != index])
    entries = [
        _find(source, row.cell(index), not set(keys).isdisjoint(_IDS), roots)
        if row.cell(index)
        else source.refuse(row.line, None, "lacks a path")
        for row in rows
    ]
    entries = list(map(source.settled, entries))
    # Naming the only column of paths asks for whole files. In LibriMix's tables, any times refer to
    # the sources and not to the mixture.
    asks_for_whole = column is not None and not table.other_paths
    add_column = f", or add column={Row(0, names).cell(index) or index} to separate"
    hint = "" if table.other_paths else f"{add_column} whole files"
    if rows and _LIBRIMIX_ID not in keys:
        entries = _narrowed(table, entries, asks_for_whole, hint)
    named = _with_ids(table, entries, ids := _ids(keys, rows, entries))
    if twins := _first_twins(table, named):
        if column is None:
            raise AudioError(
                f"{source.path}: lines {twins[0].line} and {twins[1].line} differ, but would both "
                f"give the same audio of {twins[0].cell(index)}. Name the columns that tell them "
                f"apart start_s, end_s or channel{add_column} that audio once."
            )
        if ids:
            source.pass_over("the ids (several stand for the same audio)")
            named = _with_ids(table, entries, None)
    return source.unique(zip((row.line for row in rows), named, strict=True))
