"""Say which jobs of a ranked sweep really differ from the best, by a paired bootstrap."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from cochsep.scoring.intervals import FEWEST_MIXTURES, limits, pooled_draws
from cochsep.scoring.ranking import Ranking
from cochsep.store.files import DEVELOPMENT_TABLE, SCORES_TABLE
from cochsep.sweeps.ranking import Report, Row, SweepJob

_TABLES = {"dev": DEVELOPMENT_TABLE, "test": SCORES_TABLE}
_TEXTS = ("id", "speakers")
_COLUMNS = ("mixtures", "speakers", "low", "high", "gap", "gap_low", "gap_high", "differs")


def _value(column: str, text: str) -> object:
    with suppress(ValueError):
        return text if column in _TEXTS else float(text) if text else None
    return text


def _draws(path: Path, score: str, ranking: Ranking) -> tuple[object, Tensor] | None:
    """Give what names a job's mixtures, and its score under the draws, if its table allows."""
    with suppress(OSError, ValueError, KeyError, TypeError, csv.Error):
        with path.open(encoding="utf-8", newline="") as file:
            rows = [{k: _value(k, v) for k, v in row.items()} for row in csv.DictReader(file)]
        if len(rows) >= FEWEST_MIXTURES:
            mixtures = [[row.get(name) for name in _TEXTS] for row in rows]
            return mixtures, pooled_draws(rows, [score], ranking.pooled)[score]
    return None


def compared(report: Report, jobs: Sequence[SweepJob], root: Path) -> Report:
    """Add each job's interval, and its gap to the best of its set on the same mixtures.

    An evaluation has no table of its model's development mixtures, so its test ones are compared.
    """
    stage, _, score = report.by.partition("_")
    stage = "test" if any("test" in job.scores for job in jobs) else stage
    column, by_name = f"{stage}_{score}", {job.name: job for job in jobs}
    choose = max if report.higher_is_better else min
    scored = [
        row
        for row in report.rows
        if row["status"] == "finished" and None not in (row.get(report.by), row.get(column))
    ]
    found: dict[str, Row] = {}
    for number in {row["set"] for row in scored}:
        members = [row for row in scored if row["set"] == number]
        best = choose(members, key=lambda row: row[report.by])["job"]
        first = _draws(root / best / _TABLES[stage], score, report.ranking)
        for name in (row["job"] for row in members):
            scores = by_name[name].scores[stage]
            found[name] = {key: scores.values.get(key) for key in _COLUMNS[:2]}
            if own := _draws(root / name / _TABLES[stage], score, report.ranking):
                found[name] |= zip(("low", "high"), limits(own[1]) or (), strict=False)
                same = scores.mixtures == by_name[best].scores[stage].mixtures
                if name != best and same and first and first[0] == own[0]:
                    found[name] |= _gap(own[1] - first[1])
    rows = [row | dict.fromkeys(_COLUMNS) | found.get(row["job"], {}) for row in report.rows]
    return replace(report, rows=rows, compared=column, notes=[*report.notes, *_notes(rows, column)])


def _gap(difference: Tensor) -> Row:
    if not (ends := limits(difference)):
        return {}
    differs = "no" if ends[0] <= 0 <= ends[1] else "yes"
    return {
        "gap": float(difference[0]),
        "gap_low": ends[0],
        "gap_high": ends[1],
        "differs": differs,
    }


def _notes(rows: Sequence[Row], column: str) -> list[str]:
    if answers := [row["differs"] for row in rows if row["differs"]]:
        return [
            f"{answers.count('yes')} of {len(answers)} other jobs differ from the best in "
            f"{column}: the 95 % interval of the gap, on the same mixtures, leaves out 0. Among "
            "many jobs, some differ by chance."
        ]
    if sum(row["status"] == "finished" for row in rows) > 1:
        return [f"A paired comparison needs the scores of {FEWEST_MIXTURES} shared mixtures."]
    return []
