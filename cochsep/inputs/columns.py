"""Tables with a column of paths, such as LibriMix's, Common Voice's and NeMo's."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from cochsep.errors import AudioError
from cochsep.formats.folders import is_media_name
from cochsep.formats.tables import SAMPLED_LINES, Row, column_key, split_rows
from cochsep.inputs.lists import Entry, ListFile, Segment, is_file, read_paths

_MIXTURES = ("mixturepath", "mixwav", "mixpath", "mixture", "mix")
_PATHS = re.compile(r"(mixture|mix|audio|wav)?(file)?(path|name|wav)?(?<=.)(?<!^name)")
_IDS = ("mixtureid", "uttid", "utteranceid", "utt", "id", "key")
_STARTS = re.compile(
    r"(seg(ment)?)?(start|begin|offset|onset|from|[tx]min)(time|sample|frame)?(s|ms|secs?|seconds)?"
)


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
    return any(is_file(_find(source, cell, None, ()).path) for cell in cells)


def read_table(source: ListFile, column: str | None) -> list[Entry]:
    """Read the column of recordings in a text table, or else a path from each line."""

    def is_named(cell: str) -> bool:
        key = column_key(cell)
        return key == column_key(column or "-") != "" or bool(_PATHS.fullmatch(key))

    if source.is_plain():
        return read_paths(source)
    rows = split_rows(source.lines, lambda cell: is_media_name(cell) or is_named(cell))
    if not _holds_a_file(source, rows):  # Paths hold blanks, so those are the last resort.
        spaced = split_rows(source.lines, is_media_name, " ")
        # Two cells that end in a path are Kaldi's, whose ids would be lost.
        is_kaldis = all(len(row.cells) == 2 and is_media_name(row.cells[1]) for row in spaced)
        rows = spaced if not is_kaldis and _holds_a_file(source, spaced) else rows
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


def _path_column(
    source: ListFile, names: list[str], rows: Sequence[Row], column: str | None
) -> int:
    keys, sample = list(map(column_key, names)), rows[:SAMPLED_LINES]
    found = sorted({i for row in sample for i, cell in enumerate(row.cells) if is_media_name(cell)})
    if column is None:
        mixtures = [keys.index(key) for key in _MIXTURES if key in keys]
        found = found or [i for i, key in enumerate(keys) if _PATHS.fullmatch(key)]
        chosen = [i for i in mixtures if i in found or keys[i] == _MIXTURES[0]][:1] or found
        if len(chosen) > 1:  # A bare name is often given beside the whole path.
            chosen = [
                i for i in found if any(is_file(source.locate(r.cell(i)).path) for r in sample)
            ]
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


def _ids(keys: list[str], rows: Sequence[Row], paths: int) -> list[str] | None:
    """Give LibriMix's ids, or those of another column of ids that tells all rows apart."""
    for index in (keys.index(key) for key in _IDS if key in keys):
        # `cochsep mix` marks an id that a spreadsheet would run as a formula.
        ids = [re.sub(r"^'(?=[=+@-])", "", row.cell(index)) for row in rows]
        named = {(name, row.cell(paths)) for name, row in zip(ids, rows, strict=True)}
        is_distinct = all(ids) and len(named) == len(set(ids))
        if keys[index] == _IDS[0] or (is_distinct and not any(map(is_media_name, ids))):
            return ids
    return None


def _find(source: ListFile, text: str, key: str | None, roots: Sequence[Path]) -> Entry:
    entry = source.locate(text, key, [*roots, source.folder / "clips"])  # That is Common Voice's.
    if not (key and text.startswith("/")) or entry.problem or is_file(entry.path):
        return entry
    # LibriMix lists whole paths, which a move makes wrong.
    parts, folder = entry.path.parts[1:], source.path.resolve().parent
    for place in filter(
        is_file, (folder.parent.joinpath(*parts[-3:]), folder.joinpath(*parts[-2:]))
    ):
        source.pass_over("the old place of a set that was moved")
        return entry._replace(path=place)
    return entry


def _stretches(
    source: ListFile, keys: list[str], rows: Sequence[Row], entries: list[Entry]
) -> None:
    """Apply NeMo's ``offset`` and ``duration``, which are seconds."""
    folders = {os.path.normpath(entry.path.parent) for entry in entries if not entry.problem}
    root = os.path.commonpath(folders or ["/"])
    for index, (row, entry) in enumerate(zip(rows, entries, strict=True)):
        cells = dict(zip(keys, row.cells, strict=False))
        if entry.problem or not cells.get("offset"):
            continue
        try:
            start_s = float(cells["offset"])
            end_s = start_s + float(cells["duration"]) if cells.get("duration") else None
        except ValueError:
            entries[index] = source.refuse(row.line, entry.key, "has a time that is no number")
            continue
        stem = os.path.relpath(entry.path, root).removesuffix(entry.path.suffix)
        key = entry.key or f"{stem}_{start_s:.3f}-{'end' if end_s is None else f'{end_s:.3f}'}"
        entries[index] = source.cut(row.line, entry._replace(key=key), Segment(start_s, end_s))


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
    keys, index = list(map(column_key, names)), _path_column(source, names, rows, column)
    ids, entries = _ids(keys, rows, index), []
    for place, row in enumerate(rows):
        key = ids[place] if ids else None
        if row.cell(index) and key != "":
            entries.append(_find(source, row.cell(index), key, roots))
        else:
            lacked = "its mixture_ID" if key == "" else "a path"
            entries.append(source.refuse(row.line, key, f"lacks {lacked}"))
    entries = list(map(source.settled, entries))
    starts = [i for i, key in enumerate(keys) if _STARTS.fullmatch(key)]
    starts = [i for i in starts if any(row.cell(i).lstrip("+-.")[:1].isdigit() for row in rows)]
    if {"audiofilepath", "offset"} <= set(keys):
        _stretches(source, keys, rows, entries)
    elif starts:
        is_cut = any(row.cell(starts[0]).strip("0.,:") for row in rows)
        if is_cut and column is None and _IDS[0] not in keys:
            raise AudioError(
                f"{source.path}: its column {names[starts[0]]} could be in seconds or samples. "
                "Give stretches as Kaldi's segments or a lhotse manifest, or add "
                f"column={Row(0, names).cell(index) or index} to separate whole files."
            )
        source.pass_over(f"the column {names[starts[0]]} (files are separated whole)")
    return source.unique(zip((row.line for row in rows), entries, strict=True))
