"""A page's long table, with a row for each mixture, recording or job."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from cochsep.pages.example import Example
from cochsep.scoring.guide import Term

Item = TypeVar("Item")
Row = Mapping[str, Any]

MOST_ROWS = 600


class Link(NamedTuple):
    """A text that leads somewhere. A cell holds a list of them."""

    text: str
    address: str


class LongTable(NamedTuple):
    """Rows for a sortable table. A cell is a number, a text, a list of links or a ``Timeline``.

    Attributes:
        columns: Their headings by the rows' keys, in order. Empty columns are left out.
        note: Says how the rows are ordered, and which file has them all.
        more: Gives further cells of a row. It is called only for the rows that are shown.
    """

    name: str
    rows: Sequence[Row]
    columns: Mapping[str, Term]
    note: str = ""
    more: Callable[[Row], Row] = lambda _: {}


def file_link(text: str, file: Path, page_folder: Path) -> Link:
    """Link to a file in a way that survives moving both folders together."""
    relative = os.path.relpath(file.resolve(), page_folder.resolve())
    return Link(text, f"./{quote(os.fsencode(relative))}")


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    """Take ``count`` items at even steps, from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[place * (len(items) - 1) // max(1, count - 1)] for place in range(count)]


def _bounded(rows: Sequence[Row], played: Collection[str]) -> list[Row]:
    """Shorten a table: keep both ends, an even sample between them, and every row with audio."""
    places, third = range(len(rows)), MOST_ROWS // 3
    kept = {*places[:third], *evenly(places[third:-third], third), *places[-third:]}
    return [row for place, row in enumerate(rows) if place in kept or row.get("id") in played]


def laid_out(table: LongTable, examples: Sequence[Example]) -> dict[str, Any]:
    """Give what the template needs. An example's row gets its number, and a link to its players."""
    played = {
        example.id: {"example": number, "listen": [Link(example.kind, f"#example-{number}")]}
        for number, example in enumerate(examples, 1)
    }
    rows = [
        {**row, **table.more(row), **played.get(row.get("id", ""), {})}
        for row in _bounded(table.rows, played)
    ]
    first, *others = table.columns.items()
    columns = {
        key: term
        for key, term in (first, ("listen", Term("Listen")), *others)
        if any(row.get(key) not in (None, "", []) for row in rows)
    }
    shown = {"rows": rows, "columns": columns, "total": len(table.rows), "ends": MOST_ROWS // 3}
    return shown | {"name": table.name, "note": table.note}
