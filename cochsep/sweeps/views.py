"""A ranked sweep as a table in the terminal, and as a plot."""

from pathlib import Path

from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Column, Table

from cochsep.scoring.figures import save_figure
from cochsep.sweeps.ranking import Report, Row

_MOST_PLOTTED = 60


def _short(value: str) -> str:
    """Round the long numbers that a sampler draws; the CSV keeps them whole."""
    try:
        return f"{float(value):.4g}" if "." in value else value
    except ValueError:
        return value


def _label(report: Report, row: Row) -> str:
    return ", ".join(f"{key}={_short(row[key])}" for key in report.keys) or row["job"]


def print_report(report: Report) -> None:
    """Print the table, then the causes of failures and the notes."""
    several = len({row["set"] for row in report.rows} - {None}) > 1
    numbers = ["set", "rank"] if several else ["rank"]
    # One score of each stage leads, and the rest follow for the stage that was measured last.
    last = report.scores[-1].partition("_")[0] if report.scores else ""
    scores = [name for name in report.scores if name == report.by or name.startswith(last)]
    table = Table(
        *(Column(name, justify="right") for name in numbers),
        *(Column(key, overflow="fold") for key in report.keys or ["job"]),
        *(Column(name.replace("_", "\n", 1), justify="right", no_wrap=True) for name in scores),
    )
    for row in report.rows:
        baseline = row["status"] == "baseline"
        keys = [_short(row[key]) for key in report.keys] or [row["job"]]
        places = [str(row[name] or "") for name in numbers]
        if baseline:
            keys[0] = row["job"]
        elif row["status"] != "finished":
            places[-1] = row["status"]
        values = ["" if row[name] is None else f"{row[name]:.2f}" for name in scores]
        table.add_row(*places, *keys, *values, end_section=baseline)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    console.print(table)
    for row in report.rows:
        if row["cause"]:
            print(f"{_label(report, row)}: {row['cause']}")
    for note in report.notes:
        print(note)


def draw_report(path: Path, report: Report) -> None:
    """Plot each job's score in the table's order, with a colour and a baseline for each set."""
    scored = [row for row in report.rows if row.get(report.by) is not None]
    jobs = [row for row in scored if row["status"] != "baseline"]
    shown, sets = jobs[:_MOST_PLOTTED], sorted({row["set"] for row in jobs[:_MOST_PLOTTED]})
    labels = [_label(report, row) for row in shown]
    labels = [label if len(label) <= 90 else f"{label[:30]}...{label[-57:]}" for label in labels]
    width = 6 + 0.075 * max(map(len, labels), default=0)
    figure = Figure((width, 1.8 + 0.26 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for number in sets:
        colour, name = f"C{(number - 1) % 10}", f"set {number}" if len(sets) > 1 else "jobs"
        places = [place for place, row in enumerate(shown) if row["set"] == number]
        axes.plot([shown[place][report.by] for place in places], places, "o", c=colour, label=name)
        for row in scored:
            if (row["set"], row["status"]) == (number, "baseline"):
                ends = places[0] - 0.5, places[-1] + 0.5
                label = row["job"] if number == sets[0] else None
                axes.plot([row[report.by]] * 2, ends, "--", c=colour, label=label)
    axes.set_yticks(range(len(shown)), labels, parse_math=False, fontsize=9)
    axes.set_ylim(max(1, len(shown)) - 0.5, -0.5)
    axes.set_xlabel(f"{report.by} ({'higher' if report.higher_is_better else 'lower'} is better)")
    axes.grid(alpha=0.3)
    if len(jobs) > len(shown):
        axes.set_title(f"The first {len(shown)} of {len(jobs)} jobs")
    if 0 < len(sets) <= 10:
        figure.legend(loc="outside upper right", ncols=4, frameon=False)
    save_figure(figure, path)
