"""Write a study's results, and print its tables."""

from pathlib import Path

import rich.table
from rich.console import Console

from cochsep.scoring.figures import save_figure
from cochsep.scoring.intervals import resample
from cochsep.store.files import write_csv
from cochsep.study import tables
from cochsep.study.figures import figure_1, table_picture
from cochsep.study.intervals import measures
from cochsep.study.running import Results
from cochsep.tasks.unvoiced.measures import as_row

_PICTURED = ("figure1", "features", "table1", "table2", "claims")
_FORMATS = ("png", "pdf")
FILES = (
    *(f"{name}.{suffix}" for name in _PICTURED for suffix in ("csv", *_FORMATS)),
    *("trackers.csv", "solvers.csv", "scores.csv"),
)


def write(folder: Path, results: Results, seed: int) -> None:
    """Write every table and figure, and each mixture's scores under each condition."""
    weights, hz = resample(results.speakers, seed), results.center_hz
    measured = {name: measures(scores, weights) for name, scores in results.scores.items()}
    made = {
        "trackers": tables.trackers(results.scores),
        "features": tables.features(measured),
        "table1": tables.table_1(measured),
        "table2": tables.table_2(measured),
        "claims": tables.claims(measured),
    }
    if results.agreement is not None:
        made["solvers"] = tables.solvers(results.agreement, weights, hz)
    rows = {name: table.rows for name, table in made.items()}
    rows["figure1"] = tables.curves(measured, hz)
    rows["scores"] = [
        condition._asdict() | as_row(score)
        for condition, scores in results.scores.items()
        for score in scores
    ]
    for name, content in rows.items():
        write_csv(folder / f"{name}.csv", content)
    for name in _PICTURED:
        figure = figure_1(measured, hz) if name == "figure1" else table_picture(made[name])
        for suffix in _FORMATS:
            save_figure(figure, folder / f"{name}.{suffix}")
    _print(list(made.values()))


def _print(made: list[tables.Table]) -> None:
    console = Console(markup=False, highlight=False)
    console.width = max(console.width, 120)  # Narrower, and numbers would be cut short.
    for table in made:
        shown = rich.table.Table(*table.text[0], box=None, pad_edge=False)
        for cells in table.text[1:]:
            shown.add_row(*cells)
        console.print(f"\n{table.title}", shown, sep="\n")
