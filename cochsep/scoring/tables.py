"""Tables of scores, for the terminal and for LaTeX."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Column, Table

from cochsep.errors import printable

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | dict.fromkeys(map(chr, range(32)), " ")
)


class TextTable(NamedTuple):
    """A table as it is shown. Its first column names the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def cell(value: float | None, digits: int = 1) -> str:
    """Write a score, which may be undefined."""
    return "n/a" if value is None else f"{value:.{digits}f}"


def score_cell(summary: Mapping[str, Any], key: str, digits: int = 1) -> str:
    """Write a summary's score, with its interval if it has one."""
    text, ends = cell(summary[key], digits), summary.get("intervals", {}).get(key)
    return f"{text} ({cell(ends[0], digits)} to {cell(ends[1], digits)})" if ends else text


def size_rows(summaries: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Give the rows that say what each column of scores rests on."""
    return [
        [name.capitalize(), *(str(summary.get(name) or "unknown") for summary in summaries)]
        for name in ("mixtures", "speakers")
    ]


def print_tables(title: str, tables: Sequence[TextTable]) -> None:
    """Print tables and their notes. Text is never taken for markup."""
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    print(title)
    for header, rows, notes in tables:
        first, *others = map(printable, header)
        table = Table(
            Column(first, overflow="fold"),
            *(Column(n, justify="right", overflow="fold") for n in others),
        )
        for row in rows:
            table.add_row(*map(printable, row))
        console.print(table)
        for note in notes:
            print(note)


def latex(tables: Sequence[TextTable]) -> str:
    """Write each table as a ``tabular`` for the package booktabs, with its notes as comments."""
    lines = []
    for header, rows, notes in tables:
        first, *rest = (" & ".join(c.translate(_LATEX) for c in row) for row in (header, *rows))
        lines += [f"% {note.translate(_LATEX)}" for note in notes]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule"]
        lines += [rf"{first} \\", r"\midrule", *(rf"{row} \\" for row in rest)]
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)
