"""Rank the jobs of a sweep, each against only those that were scored on the same mixtures."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from cochsep.errors import ConfigError
from cochsep.scoring.ranking import Ranking
from cochsep.sweeps.columns import varied_keys
from cochsep.sweeps.results import OWN_CODE, WEIGHTS, Scores, SweepJob
from cochsep.tasks import DEFAULT_TASK, Task

Row = dict[str, Any]
STAGES = ("dev", "test")


def _flattery(job: SweepJob) -> str | None:
    """Warn of scores on data that the model had learned from."""
    heard = [
        f"{count} of its {part} {kind}"
        for part, one in job.scores.items()
        for kind, count in one.heard.items()
    ]
    return f"It was trained on {' and '.join(heard)}, which flatters it." if heard else None


def _metrics(job: SweepJob) -> Sequence[str]:
    return job.scores["test"].values.get("metrics", ()) if "test" in job.scores else ()


def _cells(job: SweepJob, columns: Sequence[str], prefix: str) -> Row:
    """Give a job's scores, or with a ``prefix`` its baseline's, and its status and name."""
    cells = {}
    for column in columns:
        stage, _, name = column.partition("_")
        start = "mixture_" if prefix and name in _metrics(job) else prefix
        cells[column] = job.scores[stage].values.get(start + name) if stage in job.scores else None
    cause = job.cause or (None if job.status == "baseline" else _flattery(job))
    return cells | {"status": job.status, "cause": cause, "job": job.name, "model_id": job.model_id}


def _shared_scores(peers: Sequence[SweepJob]) -> dict[str, Scores]:
    """Give the first job's scores at the stages where all of them have the same mixtures."""
    return {
        stage: scores
        for stage, scores in peers[0].scores.items()
        if all(stage in j.scores and j.scores[stage].mixtures == scores.mixtures for j in peers)
    }


@dataclass(frozen=True)
class Report:
    """A ranked sweep."""

    rows: list[Row]
    """For each set of mixtures, its jobs from best to worst and its baseline; then the rest."""
    keys: list[str]
    scores: list[str]
    by: str
    higher_is_better: bool
    notes: list[str]
    ranking: Ranking
    compared: str | None = None
    """The column that the rows' intervals and gaps are of, once they have them."""


def _set_of(job: SweepJob, stage: str, all_tested: bool) -> Hashable:
    """Name the mixtures that a job is compared on, or give None if it has no scores there."""
    stages = {stage, "test"} if all_tested else {stage}
    return (
        tuple(job.scores[one].mixtures for one in sorted(stages)) if stage in job.scores else None
    )


def _needs_the_test(jobs: Sequence[SweepJob]) -> bool:
    """Say whether evaluations of one test set cannot be compared by development scores."""
    by_test: dict[str, set[Hashable]] = {}
    for job in (job for job in jobs if "test" in job.scores):
        by_test.setdefault(job.scores["test"].mixtures, set()).add(_set_of(job, "dev", False))
    return any(len(sets) > 1 or None in sets for sets in by_test.values())


def _usual_stage(scored: Sequence[SweepJob]) -> str:
    """Choose ``dev`` or ``test``. Test scores rank only where development scores cannot."""
    trainings = sum("test" not in job.scores for job in scored)
    if trainings > 1 or trainings == len(scored):
        return "dev"
    is_one_model = len({job.model_id for job in scored}) == 1 and not trainings
    return "test" if is_one_model or _needs_the_test(scored) else "dev"


def _score_names(jobs: Sequence[SweepJob]) -> list[str]:
    """List every score that a job has, with its stage in front."""
    names = (
        f"{stage}_{name}"
        for job in jobs
        for stage, scores in job.scores.items()
        for name, value in scores.values.items()
        if isinstance(value, int | float)
    )
    return list(dict.fromkeys(names))


def _asked_column(by: str, jobs: Sequence[SweepJob], stage: str, ranking: Ranking) -> str:
    """Find the column that ``by=`` names. Without ``dev_`` or ``test_``, try ``stage`` first."""
    names = _score_names(jobs)
    for column in (by, f"{stage}_{by}", f"test_{by}", f"dev_{by}"):
        if column in names:
            return column
    others = (ranking.baseline_prefix, "mixture", "speakers", "files_")
    own = [n for n in names if "." not in n and not n.partition("_")[2].startswith(others)]
    raise ConfigError(f"by must be one of {', '.join(own)}, not {by}.")


def _telling_score(
    sets: Sequence[Sequence[SweepJob]], stage: str, ranking: Ranking, keys: Sequence[str]
) -> str:
    """Choose a score that these keys can change, and skip one in which all jobs are tied."""
    first = ranking.score_for([key.removeprefix("model.") for key in keys])
    for score in (first, *ranking.higher_is_better, *ranking.averaged):
        values = ({job.scores[stage].values.get(score) for job in peers} for peers in sets)
        if any(len(found - {None}) > 1 for found in values):
            return score
    has_first = any(job.scores[stage].values.get(first) is not None for one in sets for job in one)
    return first if has_first else ranking.score


def _notes(stage: str, sets: int, keys: Sequence[str]) -> list[str]:
    notes = []
    if sets > 1:
        notes.append(f"The jobs have {sets} sets of {stage} mixtures or banks: compare within one.")
    if weights := [key for key in keys if key.endswith(WEIGHTS)]:
        notes.append(
            f"The jobs stand on different {' and '.join(weights)}, as after an upgrade. A gap "
            "between such jobs need not come from their keys."
        )
    if any(key.endswith(OWN_CODE) for key in keys):
        notes.append("Your code was edited between these jobs, which may be the cause of a gap.")
    return notes


def rank(jobs: Sequence[SweepJob], by: str | None = None) -> Report:
    """Rank by a score such as ``dev_hit_fa``, or by one that the jobs' keys can change.

    A minus sign before the name puts the lowest first.
    """
    tasks = sorted({job.task for job in jobs if job.task})
    if len(tasks) > 1:
        raise ConfigError(f"The folder holds jobs of {' and '.join(tasks)}. Report one at a time.")
    ranking = Task(tasks[0] if tasks else DEFAULT_TASK).settings.RANKING
    scored, varied = [job for job in jobs if job.scores], varied_keys(jobs)
    stage, score, keys = _usual_stage(scored), None, list(varied[0])
    if by is not None:
        stage, _, score = _asked_column(by.removeprefix("-"), jobs, stage, ranking).partition("_")
    all_tested = all("test" in job.scores for job in scored)
    set_of = [_set_of(job, stage, all_tested) for job in jobs]
    sets = {
        name: [job for job, own in zip(jobs, set_of, strict=True) if own == name]
        for name, _ in Counter(filter(None, set_of)).most_common()
    }
    score = score or _telling_score([*sets.values()], stage, ranking, keys)
    column, higher = f"{stage}_{score}", ranking.prefers_higher(score) and (by or "")[:1] != "-"
    stages = [one for one in STAGES if any(one in job.scores for job in jobs)]
    columns = [f"{one}_{name}" for one in stages for name in [score, *ranking.higher_is_better]]
    columns += [f"test_{name}" for job in jobs for name in _metrics(job)]
    columns = list(dict.fromkeys(columns))

    notes = _notes(stage, len(sets), keys)
    # Evaluations of one model differ only in its settings. Choosing those on the test set would
    # bias it, so they are ranked only if by= asks.
    systems = {job.model_id or job.name for job in scored}
    ranks = by is not None or stage == "dev" or len(systems) > 1
    if not ranks:
        notes.append(f"No development score tells these jobs apart. by={column} ranks by the test.")
    elif stage == "test":
        notes.append("Ranked by test scores, so the best of them is no longer a fair estimate.")
    elif _needs_the_test(scored):
        notes.append(f"by=test_{score} compares the evaluations on the test that they share.")

    rows, numbers = [], {name: number for number, name in enumerate(sets, 1)}
    unranked = [
        {"set": numbers.get(name), "rank": None, **values, **_cells(job, columns, "")}
        for job, name, values in zip(jobs, set_of, varied, strict=True)
    ]
    for number, peers in enumerate(sets.values(), 1):
        members = [one for one in unranked if one["set"] == number and one[column] is not None]
        if ranks:
            members.sort(key=lambda one: one[column], reverse=higher)
            order = [one[column] for one in members]
            members = [one | {"rank": order.index(one[column]) + 1} for one in members]
        baseline = SweepJob(ranking.baseline, "baseline", scores=_shared_scores(peers))
        cells = _cells(baseline, columns, ranking.baseline_prefix)
        rows += [*members, {"set": number, "rank": None, **dict.fromkeys(keys, ""), **cells}]
    rows += [one for one in unranked if one.get(column) is None]
    return Report(rows, keys, columns, column, higher, notes, ranking)
