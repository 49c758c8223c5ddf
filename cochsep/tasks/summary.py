"""The scores of a set of mixtures, with what they rest on and how certain they are."""

import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from cochsep.corpora.leakage.speakers import heard_counts
from cochsep.corpora.mixing import MixturePlan
from cochsep.errors import ConfigError
from cochsep.scoring.guide import THE_MIXTURE, Guide, Term, term_of
from cochsep.scoring.intervals import FEWEST_MIXTURES, limits, pooled_draws
from cochsep.scoring.means import defined_count, defined_mean, undefined_notes
from cochsep.scoring.metrics import finite
from cochsep.scoring.ranking import Ranking
from cochsep.scoring.tables import TextTable, columns_of, score_rows
from cochsep.scoring.timing import timing_notes
from cochsep.store.files import DEVELOPMENT_TABLE, write_csv
from cochsep.tasks import Task
from cochsep.tasks.interface import Fitted

Row = dict[str, Any]


class Scored(NamedTuple):
    """What ``scores.json`` and ``scores.csv`` hold."""

    summary: dict[str, Any]
    rows: list[Row]


def scored(
    task: Task, plans: Sequence[MixturePlan], scores: Sequence[Any], added: Sequence[Row] = ()
) -> Scored:
    """Summarise the scores of ``plans``. ``added`` has each one's columns from ``metrics=``."""
    ranking, summary = task.settings.RANKING, task.scoring.summarise(scores)
    rows = [task.scoring.as_row(score) for score in scores]
    columns = list(added[0]) if added else []
    if taken := {*summary, *rows[0], "speakers", "intervals", "metrics"}.intersection(columns):
        raise ConfigError(f"metrics: the name {min(taken)} is taken. Give another as name:")
    for place, (row, plan) in enumerate(zip(rows, plans, strict=True)):
        row |= {"speakers": " + ".join(sorted(plan.speakers))} | (added[place] if added else {})
    metrics = [column for column in columns if f"mixture_{column}" in columns]

    def describe(part: dict[str, Any], places: Sequence[int]) -> None:
        members, speakers = [rows[n] for n in places], [plans[n].speakers for n in places]
        part["mixtures"] = len(members)
        part["speakers"] = len(set().union(*speakers)) if all(speakers) else None
        for column in columns:
            values = [math.nan if row[column] is None else row[column] for row in members]
            part[column] = finite(defined_mean(values))
            part |= defined_count(column, values) if column in metrics else {}
        part["intervals"] = _intervals(members, ranking, metrics)

    describe(summary, range(len(rows)))
    for group in summary[ranking.groups] if ranking.groups else ():
        column = str(ranking.split)
        describe(group, [n for n, row in enumerate(rows) if _rounded(row[column]) == group[column]])
    return Scored(summary | ({"metrics": metrics} if metrics else {}), rows)


def with_development(fitted: Fitted, folder: Path) -> dict[str, Any]:
    """Write ``development.csv`` into an empty folder, and give the record with its ``scores``."""
    if not fitted.development:
        return {**fitted.record, "scores": None}
    summary, rows = scored(Task(fitted.settings.task), fitted.development, fitted.scores)
    write_csv(folder / DEVELOPMENT_TABLE, rows)
    return {**fitted.record, "scores": summary}


def _rounded(value: object) -> object:
    return round(value) if isinstance(value, float) else value


def _intervals(rows: Sequence[Row], ranking: Ranking, metrics: Sequence[str]) -> dict[str, Any]:
    if len(rows) < FEWEST_MIXTURES:
        return {}
    scores = [*ranking.higher_is_better, *ranking.pooled, *ranking.averaged, *metrics]
    return {key: limits(v) for key, v in pooled_draws(rows, scores, ranking.pooled).items()}


def guide_of(task: Task) -> Guide:
    """Give the ``GUIDE`` in a task's ``report.py``. Without one, its scores go by their keys."""
    module = f"{__package__}.{task.name}.report"
    guide: Guide = import_module(module).GUIDE if find_spec(module) else Guide()
    return guide


def shown_terms(task: Task, summary: Mapping[str, Any]) -> dict[str, Term]:
    """Give the scores that tables show, by their keys: the task's own, then its ``metrics``."""
    guide = guide_of(task)
    keys = [*(guide.scores or task.settings.RANKING.higher_is_better), *summary.get("metrics", ())]
    kinds = {"pesq": "pesq_narrowband"} if summary.get("pesq_mode") == "narrowband" else {}
    return {key: term_of(guide, kinds.get(key, key)) for key in keys}


def glossary(task: Task, summary: Mapping[str, Any]) -> dict[str, str]:
    """Give the meaning of each label in a summary's ``tables``."""
    meanings = {term.label: term.meaning for term in shown_terms(task, summary).values()}
    meanings |= {**guide_of(task).baselines, **THE_MIXTURE}
    lines = (line for table in tables(task, summary) for line in (table.header, *table.rows))
    shown = {text.strip() for line in lines for text in line}
    return {label: meaning for label, meaning in meanings.items() if label in shown}


def _metrics_table(task: Task, summary: Mapping[str, Any]) -> TextTable:
    columns, rows = columns_of(summary, task.settings.RANKING, guide_of(task)), []
    terms = shown_terms(task, summary)
    for key in summary["metrics"]:
        rows += score_rows([*columns.values()], key, terms[key], {"The mixture": f"mixture_{key}"})
    return TextTable(["Score", *columns], rows)


def _data_notes(summary: Mapping[str, Any]) -> list[str]:
    notes = []
    if count := summary.get("files_left_out"):
        notes.append(f"Files that could not be used, which scores.json names: {count}.")
    if heard := [f"{count} of its {kind}" for kind, count in heard_counts(summary).items()]:
        notes.append(f"This is no test: the model was trained on {' and '.join(heard)}.")
    if kinds := summary.get("unchecked"):
        notes.append(f"The {' and '.join(kinds)} could not all be checked against the training.")
    return notes


def tables(task: Task, summary: Mapping[str, Any]) -> list[TextTable]:
    """Give a task's tables of a summary, the table of its ``metrics``, and the notes on them."""
    found = list(task.scoring.tables(summary))
    if summary.get("metrics"):
        found.append(_metrics_table(task, summary))
    notes = [*timing_notes(summary), *found[-1].notes]
    notes += [*undefined_notes(summary), *_data_notes(summary)]
    if summary.get("intervals"):
        notes.append("In brackets are 95 % intervals, from resampling speakers and mixtures.")
    elif summary["mixtures"] < FEWEST_MIXTURES:
        notes.append(f"Under {FEWEST_MIXTURES} mixtures give no interval, and say little.")
    return [*found[:-1], found[-1]._replace(notes=notes)]
