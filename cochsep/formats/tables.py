"""Tables in text, with any of the usual separators."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from cochsep.errors import AudioError

SEPARATORS = "\t|;,"
SAMPLED_LINES = 100


class Row(NamedTuple):
    """A row's cells, without blanks around them, and the line at which it starts."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Give a cell, which is empty past the end of a short row."""
        return self.cells[column] if column < len(self.cells) else ""


def column_key(name: str) -> str:
    """Reduce a column's name to lower-case letters and digits."""
    return re.sub(r"[\W_]", "", name.lower())


def _each_line(lines: Sequence[str], separator: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        cells = line.split(separator)
        if '"' in line or separator == " ":
            with suppress(csv.Error):  # Then the quotes are part of the text.
                text = line.replace("\t", " ").strip() if separator == " " else line
                reader = csv.reader([f"{text}\n"], delimiter=separator, skipinitialspace=True)
                quoted = next(reader, [])
                # A quote that is never closed takes in the line's end, and all cells before that.
                cells = cells if any(cell.endswith("\n") for cell in quoted) else quoted
        if separator == "\t" and len(cells) < line.count("\t") + 1 and line.count('"') % 2:
            cells = line.split(separator)  # Common Voice does not close a sentence's quotes.
        yield Row(number, [cell.strip() for cell in cells])


def _records(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Read strict CSV, in which a quoted cell may hold line ends."""
    ended = (f"{line}\n" for line in lines)
    reader, number = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True), 1
    for cells in reader:
        yield Row(number, [cell.strip() for cell in cells])
        number = reader.line_num + 1


def _is_raw(lines: Sequence[str], sample: Sequence[str], separator: str) -> bool:
    """Say whether lines with an unclosed quote are whole rows, so that it is only text."""
    usual = mode(line.count(separator) for line in sample or [""])
    unclosed = [line.count(separator) for line in lines if line.count('"') % 2]
    return set(unclosed) == {usual} or (separator in "\t|" and not unclosed)


def split_rows(
    lines: Sequence[str], is_wanted: Callable[[str], bool], separators: str = SEPARATORS
) -> list[Row]:
    """Split lines into rows, by the separator that gives the most rows with a wanted cell.

    Empty rows are dropped. Counting separators would not work, since titles, comments and free text
    hold commas too. A space among ``separators`` stands for any run of spaces.
    """
    sample = list(islice(filter(str.strip, lines), SAMPLED_LINES))

    def merit(separator: str) -> tuple[int, int]:
        split = [row.cells for row in _each_line(sample, separator) if len(row.cells) > 1]
        found = sum(any(map(is_wanted, cells)) for cells in split)
        return found, 0 if separator == " " else len(split)

    separator = max(separators, key=merit)
    if separator != " " and not _is_raw(lines, sample, separator):
        with suppress(csv.Error):
            return [row for row in _records(lines, separator) if any(row.cells)]
    return [row for row in _each_line(lines, separator) if any(row.cells)]


def check_quotes(path: Path, rows: Sequence[Row], is_wanted: Callable[[str], bool]) -> None:
    """Refuse a stray quote: a quoted cell that spans lines and swallows a wanted cell."""
    for line, cell in ((row.line, cell) for row in rows for cell in row.cells if "\n" in cell):
        pieces = re.split(f"[\n{SEPARATORS}]", cell)
        if lost := next(filter(is_wanted, (piece.strip('" ') for piece in pieces)), None):
            raise AudioError(
                f"{path}: line {line} opens a quote that only a later line closes, so the row with "
                f"{lost} would be lost. Close the quote on its own line, or remove it."
            )
