"""A ranked sweep as a table and as a plot."""

from matplotlib.figure import Figure

from cochsep.scoring.tables import TextTable
from cochsep.sweeps.names import rounded
from cochsep.sweeps.ranking import Report, Row

_MOST_PLOTTED = 60


def _label(report: Report, row: Row) -> str:
    return ", ".join(f"{key}={rounded(row[key])}" for key in report.keys) or row["job"]


def _with_limits(value: float | None, low: float | None, high: float | None) -> str:
    text = "" if value is None else f"{value:.2f}"
    return text if low is None else f"{text} ({low:.2f} to {high:.2f})"


def report_table(report: Report) -> TextTable:
    """Lay the jobs out, with the causes of failures among the notes."""
    several = len({row["set"] for row in report.rows} - {None}) > 1
    numbers = ["set", "rank"] if several else ["rank"]
    # One score of each stage leads, and the rest follow for the stage that was measured last.
    last = report.scores[-1].partition("_")[0] if report.scores else ""
    scores = [name for name in report.scores if name == report.by or name.startswith(last)]
    scores.sort(key=lambda name: name != report.by)
    paired, rows = any(row.get("differs") for row in report.rows), []
    for row in report.rows:
        keys = [rounded(row[key]) for key in report.keys] or [row["job"]]
        places = [str(row[name] or "") for name in numbers]
        if row["status"] == "baseline":
            keys[0] = row["job"]
        elif row["status"] != "finished":
            places[-1] = row["status"]
        ends = {report.compared: (row.get("low"), row.get("high"))}
        values = [_with_limits(row[name], *ends.get(name, (None, None))) for name in scores]
        if paired:
            values += [
                _with_limits(row["gap"], row["gap_low"], row["gap_high"]),
                row["differs"] or "",
            ]
        rows.append([*places, *keys, *values])
    header = [*numbers, *(report.keys or ["job"]), *scores, *["gap to best", "differs"] * paired]
    sizes = dict.fromkeys(
        f"Set {row['set']}: " * several + f"{row['mixtures']} mixtures of "
        f"{row['speakers'] or 'an unknown number of'} speakers give {report.compared}."
        for row in report.rows
        if row.get("mixtures")
    )
    causes = [f"{_label(report, row)}: {row['cause']}" for row in report.rows if row["cause"]]
    return TextTable(header, rows, [*sizes, *causes, *report.notes])


def draw_report(report: Report) -> Figure:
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
        for place in places:
            if report.compared == report.by and shown[place]["low"] is not None:
                axes.hlines(place, shown[place]["low"], shown[place]["high"], colour, alpha=0.5)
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
    return figure
