"""Write a study's results, and print its tables."""

from pathlib import Path

from cochsep.scoring.figures import save_figure
from cochsep.scoring.tables import TextTable, latex, print_tables
from cochsep.store.files import write_csv
from cochsep.study import tables
from cochsep.study.figures import figure_1, table_picture
from cochsep.study.intervals import draws, measures
from cochsep.study.running import Results
from cochsep.tasks.unvoiced.measures import as_row

_PICTURED = ("figure1", "features", "table1", "table2", "claims")
_FORMATS = ("png", "pdf")
FILES = (
    *(f"{name}.{suffix}" for name in _PICTURED for suffix in ("csv", *_FORMATS)),
    *("trackers.csv", "solvers.csv", "scores.csv", "tables.tex"),
)


def write(folder: Path, results: Results, seed: int) -> None:
    """Write every table and figure, and each mixture's scores under each condition."""
    (weights, basis), hz = draws(results.speakers, seed), results.center_hz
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
        figure = figure_1(measured, hz) if name == "figure1" else table_picture(made[name], basis)
        for suffix in _FORMATS:
            save_figure(figure, folder / f"{name}.{suffix}")
    shown = [TextTable(one.text[0], one.text[1:], [one.title, basis]) for one in made.values()]
    (folder / "tables.tex").write_text(latex(shown), "utf-8")
    for table in shown:
        print_tables(f"\n{table.notes[0]}", [table._replace(notes=[basis])])
