"""Tables of scores, for the terminal and for LaTeX."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Column, Table

from cochsep.errors import printable
from cochsep.scoring.guide import Guide, Term
from cochsep.scoring.ranking import Ranking

Summary = Mapping[str, Any]

_MOST_GROUPS = 6  # A premixed set can have any number of SNRs. scores.json has them all.
_INDENT = "  "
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
    return "n/a" if value is None else f"{value:z.{digits}f}"


def score_cell(summary: Summary, key: str, digits: int = 1) -> str:
    """Write a summary's score, with its interval if it has one."""
    text, ends = cell(summary[key], digits), summary.get("intervals", {}).get(key)
    return f"{text} ({cell(ends[0], digits)} to {cell(ends[1], digits)})" if ends else text


def columns_of(summary: Summary, ranking: Ranking, guide: Guide) -> dict[str, Summary]:
    """Give the whole set and then each of its groups, by the headings of their columns."""
    groups = summary[ranking.groups] if ranking.groups else ()
    named = {guide.group.format(group[ranking.split]): group for group in groups}
    named = {name[0].upper() + name[1:]: group for name, group in named.items()}
    return {"All": summary} | (named if 1 < len(named) <= _MOST_GROUPS else {})


def score_rows(
    columns: Sequence[Summary], key: str, term: Term, baselines: Mapping[str, str] | None = None
) -> list[list[str]]:
    """Give a score's row, and an indented one for each baseline.

    ``baselines`` gives each one's key by its label, with a dot for a nested summary. A score that
    a summary lacks, as those in older models' cards do, has no row.
    """
    if key not in columns[0]:
        return []
    rows = [[term.label, *(score_cell(column, key, term.digits) for column in columns)]]
    for label, path in (baselines or {}).items():
        outer, _, inner = path.partition(".")
        if path in columns[0] or outer in columns[0]:
            values = (one[path] if path in one else one[outer][inner] for one in columns)
            rows.append([_INDENT + label, *(cell(value, term.digits) for value in values)])
    return rows


def size_rows(summaries: Sequence[Summary]) -> list[list[str]]:
    """Give the rows with each column's number of mixtures and of speakers."""
    return [
        [name.capitalize(), *(str(summary.get(name) or "unknown") for summary in summaries)]
        for name in ("mixtures", "speakers")
        if any(summary.get(name) for summary in summaries)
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


def latex(tables: Sequence[TextTable], about: str = "") -> str:
    """Write each table as a ``tabular`` for the package booktabs, with its notes as comments."""
    lines = [f"% {about.translate(_LATEX)}"] if about else []
    for header, rows, notes in tables:
        first, *rest = (" & ".join(c.translate(_LATEX) for c in row) for row in (header, *rows))
        rest = [rf"\quad {row.lstrip()}" if row.startswith(_INDENT) else row for row in rest]
        lines += [f"% {note.translate(_LATEX)}" for note in notes]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule"]
        lines += [rf"{first} \\", r"\midrule", *(rf"{row} \\" for row in rest)]
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)
