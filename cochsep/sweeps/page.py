"""The page of a ranked sweep."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from cochsep.pages.about import counted, listed, sentence, the_data, the_system
from cochsep.pages.listing import LongTable, file_link
from cochsep.pages.page import page_html, png
from cochsep.scoring.guide import Guide, Term, term_of
from cochsep.store.files import PAGE
from cochsep.store.requests import RUN, read_record
from cochsep.sweeps.names import rounded
from cochsep.sweeps.ranking import Report
from cochsep.sweeps.results import SweepJob
from cochsep.sweeps.views import report_table
from cochsep.tasks import Task
from cochsep.tasks.summary import guide_of

_STAGES = {
    "dev": "On the development mixtures, which training held out.",
    "test": "On the test mixtures.",
}
_TERMS = {
    "set": Term("Set", "Only the jobs of one set were scored alike, so compare within it."),
    "rank": Term("Rank"),
    "gap to best": Term(
        "Gap to best",
        "A job's score less the best job's, on the same mixtures. Here and in the scores, brackets "
        "hold 95 % intervals.",
    ),
    "differs": Term("Differs", "Whether that gap is more than chance would give."),
}
_LAST = {"status": Term("Status"), "cause": Term("Remark"), "job": Term("Folder")}
_CAPTIONS = {
    "report.png": "Each job's score, in the order of the ranking. A dashed line is the baseline.",
    "report_keys.png": "The score against each swept key. A line joins the best jobs.",
}


def _score_term(column: str, guide: Guide) -> Term:
    stage, _, key = column.partition("_")
    label, meaning, digits = term_of(guide, key)
    return Term(f"{label}, {stage}", f"{meaning} {_STAGES[stage]} For by=, it is {column}.", digits)


def _about(jobs: Sequence[SweepJob], root: Path, guide: Guide) -> str:
    """Say what was separated, by which models and from what data."""
    finished = [job for job in jobs if job.status == "finished"]
    text = "No job has finished."
    if finished:
        configs = [read_record(root / job.name / RUN).get("config", job.config) for job in finished]
        systems = listed(map(the_system, configs, (job.model_id for job in finished)))
        tested = any("test" in job.scores for job in finished)
        did = f"scored {systems} at separating" if tested else "trained models to separate"
        data = f", with mixtures from {data}" if (data := the_data(configs)) else ""
        text = sentence(f"{counted(len(finished), 'job')} {did} {guide.separates}{data}")
    if len(jobs) > len(finished) > 0:
        text += f" {counted(len(jobs) - len(finished), 'other job')} did not finish."
    return text


def _listing(report: Report, root: Path, output: Path, guide: Guide) -> LongTable:
    """Give the ranking's table, with each job's name and main score first and its folder last."""
    table, rows = report_table(report), []
    tested = any(column.startswith("test_") for column in report.scores)
    for row, texts in zip(report.rows, table.rows, strict=True):
        name = ", ".join(f"{key}={rounded(row[key])}" for key in report.keys) or row["job"]
        cells: dict[str, Any] = dict(zip(table.header, texts, strict=True))
        cells |= {"rank": row["rank"], "status": row["status"], "cause": row["cause"]}
        if row["status"] == "baseline":
            cells |= dict.fromkeys(report.keys) | {"name": row["job"], "job": None}
        else:
            has_page = (page := root / row["job"] / PAGE).is_file() and tested
            cells["name"] = [file_link(name, page, output)] if has_page else name
            cells["job"] = row["job"] if report.keys else None
        rows.append(cells)
    scores = [column for column in table.header if column in report.scores]
    columns = {"name": Term("Job"), "set": _TERMS["set"], "rank": _TERMS["rank"]}
    columns |= {column: _score_term(column, guide) for column in scores[:1]} | _TERMS
    columns |= {column: _score_term(column, guide) for column in scores[1:]}
    columns |= {key: Term(key) for key in report.keys if len(report.keys) > 1} | _LAST
    note = "report.csv has every job, with further columns."
    if any(row["rank"] for row in report.rows):
        first = "highest" if report.higher_is_better else "lowest"
        note = f"They are ranked by {_score_term(report.by, guide).label}, {first} first. {note}"
    if any(isinstance(row["name"], list) for row in rows):
        note += " A job's name leads to its own page, where it can be heard."
    return LongTable("Jobs", rows, columns, note)


def sweep_page(
    report: Report, jobs: Sequence[SweepJob], root: Path, output: Path, figures: dict[str, Figure]
) -> bytes:
    """Give the page of the jobs below ``root``, to be written in ``output``."""
    task = next((job.task for job in jobs if job.task), None)
    guide = guide_of(Task(task)) if task else Guide()
    listing = _listing(report, root, output, guide)
    shown = {key for row in listing.rows for key, cell in row.items() if cell}
    glossary = {term.label: term.meaning for key, term in listing.columns.items() if key in shown}
    meanings = {name.lower(): meaning for name, meaning in guide.baselines.items()}
    for name in {row["job"] for row in report.rows if row["status"] == "baseline"}:
        glossary[name] = f"The trivial baseline. {meanings.get(name.lower(), '')}"
    causes = tuple({row["cause"] for row in report.rows if row["cause"]})
    return page_html(
        f"Jobs in {root.resolve().name}",
        _about(jobs, root, guide),
        listing=listing,
        notes=[note for note in report_table(report).notes if not note.endswith(causes)],
        glossary=glossary,
        figures={_CAPTIONS[file]: png(figure) for file, figure in figures.items()},
    )
