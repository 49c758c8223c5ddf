"""Say which jobs of a ranked sweep really differ from the best, by a paired bootstrap."""

import csv
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from cochsep.scoring.intervals import FEWEST_MIXTURES, limits, pooled_draws
from cochsep.scoring.ranking import Ranking
from cochsep.store.files import DEVELOPMENT_TABLE, SCORES_TABLE
from cochsep.sweeps.ranking import Report, Row
from cochsep.sweeps.results import SweepJob

_TABLES = {"dev": DEVELOPMENT_TABLE, "test": SCORES_TABLE}
_TEXTS = ("id", "speakers")
_COLUMNS = ("mixtures", "speakers", "low", "high", "gap", "gap_low", "gap_high", "differs")


def _value(column: str, text: str) -> object:
    with suppress(ValueError):
        return text if column in _TEXTS else float(text) if text else None
    return text


def _read_rows(path: Path) -> list[Row]:
    """Read a job's table of scores, or give no rows if it is missing or damaged."""
    with suppress(OSError, ValueError, TypeError, csv.Error):  # noqa: SIM117
        with path.open(encoding="utf-8", newline="") as file:
            return [{k: _value(k, v) for k, v in row.items()} for row in csv.DictReader(file)]
    return []


def _draws(
    rows: Sequence[Row], speakers: Mapping[str, str], score: str, ranking: Ranking, value: float
) -> tuple[object, Tensor] | None:
    """Give a job's mixture ids and its score on each bootstrap draw, if its table allows."""
    with suppress(ValueError, KeyError, TypeError):
        if len(rows) >= FEWEST_MIXTURES:
            rows = [row | {"speakers": speakers.get(row["id"])} for row in rows]
            score = score.removesuffix("_narrowband")  # The table calls either kind pesq.
            draws = pooled_draws(rows, [score], ranking.pooled)[score]
            # A score that is no mean of the rows, and has no rule for pooling, gets no interval.
            if math.isclose(draws[0], value, rel_tol=1e-4, abs_tol=1e-6):
                return [row["id"] for row in rows], draws
    return None


def compared(report: Report, jobs: Sequence[SweepJob], root: Path) -> Report:
    """Add each job's interval, and its gap to the best of its set on the same mixtures.

    An evaluation has no table of development scores, so its test scores are compared instead.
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
        tables = {row["job"]: _read_rows(root / row["job"] / _TABLES[stage]) for row in members}
        # The tables of cochsep 0.1 name no speakers, so take those from the other jobs' tables.
        listed = (row for table in tables.values() for row in table if row.get("speakers"))
        speakers = {str(row.get("id")): row["speakers"] for row in listed}
        draws = {
            row["job"]: _draws(tables[row["job"]], speakers, score, report.ranking, row[column])
            for row in members
        }
        for name, own in draws.items():
            scores, first = by_name[name].scores[stage], draws[best]
            found[name] = {key: scores.values.get(key) for key in _COLUMNS[:2]}
            if own:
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
