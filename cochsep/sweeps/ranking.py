"""Rank the jobs of a sweep, each against only those that were scored on the same mixtures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cochsep.corpora.leakage.speakers import heard_counts
from cochsep.errors import ConfigError
from cochsep.scoring.ranking import Ranking
from cochsep.settings.checks import require_choice
from cochsep.store.digests import digest
from cochsep.sweeps.names import as_text, flatten
from cochsep.tasks import DEFAULT_TASK, Task
from cochsep.tasks.stored import development_of

Row = dict[str, Any]
STAGES = ("dev", "test")
_SOLVER = "svm.solver"


@dataclass(frozen=True)
class Scores:
    """A flattened summary, and a name for the mixtures and the reference that it is of."""

    mixtures: str
    values: Mapping[str, Any]
    heard: Mapping[str, int] = field(default_factory=dict)
    """How many of their speakers, recordings and noises the model had learned from."""


@dataclass
class SweepJob:
    """One job of a sweep. One that has no result has only a name, keys and a cause."""

    name: str
    status: str = "finished"
    cause: str | None = None
    task: str | None = None
    model_id: str | None = None
    keys: Mapping[str, str] | None = None
    """As they were typed, if that is known."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """Resolved and flattened."""
    scores: dict[str, Scores] = field(default_factory=dict)
    """By stage: ``dev``, and for an evaluation also ``test``."""


def _development_scores(development: Mapping[str, Any]) -> Scores:
    heard = heard_counts(development)
    return Scores(development["fingerprint"], flatten(development["scores"]), heard)


def job_of_model(name: str, card: Mapping[str, Any]) -> SweepJob:
    """Describe the job that wrote a ``model.json``."""
    settings = card["settings"]
    job = SweepJob(name, task=settings["task"], model_id=card["id"], config=flatten(settings))
    if "solver" in card:
        job.config = {**job.config, _SOLVER: card["solver"]}
    if development := development_of(card):
        job.scores["dev"] = _development_scores(development)
    return job


def job_of_evaluation(name: str, summary: Mapping[str, Any]) -> SweepJob:
    """Describe the job that wrote a ``scores.json``."""
    config = summary["config"]
    job = SweepJob(name, task=summary["task"], model_id=summary.get("model_id"))
    job.config = flatten(config)
    made = summary.get("data_fingerprint"), config["mixing"], config["mixing"] and config["seed"]
    heard = heard_counts(summary)
    job.scores["test"] = Scores(digest(made, summary.get("bank")), flatten(summary), heard)
    if development := summary.get("development"):
        job.scores["dev"] = _development_scores(development)
    return job


def varied_keys(jobs: Sequence[SweepJob]) -> list[dict[str, str]]:
    """Give each job's values of the keys that differ: typed ones if known, else resolved ones."""
    typed = all(job.keys is not None for job in jobs)
    given = [(job.keys or {}) if typed or not job.config else job.config for job in jobs]
    columns, keys = {}, {key for values in given for key in values}
    if len({job.config[_SOLVER] for job in jobs if _SOLVER in job.config}) > 1:
        keys.add(_SOLVER)  # What ``auto`` means depends on where a job ran.
    for key in sorted(keys):
        column = [
            as_text(values.get(key, job.config.get(key, "(default)")))
            for job, values in zip(jobs, given, strict=True)
        ]
        if len({value for value, job in zip(column, jobs, strict=True) if typed or job.config}) > 1:
            columns[key] = column
    return [{key: column[index] for key, column in columns.items()} for index in range(len(jobs))]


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
    """Give a job's scores or, with a ``prefix``, its baseline's; and then what it is."""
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
    """Each set of mixtures from best to worst, then its baseline; last the jobs with no score."""
    keys: list[str]
    scores: list[str]
    by: str
    higher_is_better: bool
    notes: list[str]
    ranking: Ranking
    compared: str | None = None
    """The column that the rows' intervals and gaps are of, once they have them."""


def rank(jobs: Sequence[SweepJob], by: str | None = None) -> Report:
    """Rank by a column such as ``dev_hit_fa``; by default, the task's own development score."""
    tasks = sorted({job.task for job in jobs if job.task})
    if len(tasks) > 1:
        raise ConfigError(f"The folder holds jobs of {' and '.join(tasks)}. Report one at a time.")
    ranking = Task(tasks[0] if tasks else DEFAULT_TASK).settings.RANKING
    stages = [stage for stage in STAGES if any(stage in job.scores for job in jobs)]
    columns = [f"{stage}_{score}" for stage in stages for score in ranking.higher_is_better]
    columns += dict.fromkeys(f"test_{name}" for job in jobs for name in _metrics(job))
    if by is not None:
        by = f"dev_{by}" if by in ranking.higher_is_better else by
        require_choice("by", by, columns)
    asked, by = by is not None, by or f"dev_{ranking.score}"
    stage, _, score = by.partition("_")
    higher, notes = ranking.higher_is_better.get(score, True), []
    # Evaluations of one model share its development score, which then says nothing about them.
    ranks = (
        asked or len({job.model_id for job in jobs if "dev" in job.scores}) > 1 or stages == ["dev"]
    )
    if not ranks and stages:
        stage, by = "test", f"test_{score}"
        notes.append(f"No development score tells these jobs apart. by={by} ranks by the test.")
    elif stage == "test":
        notes.append("Ranked by test scores, so the best of them is no longer a fair estimate.")

    varied = varied_keys(jobs)
    sizes = Counter(job.scores[stage].mixtures for job in jobs if stage in job.scores)
    sets = {mixtures: number for number, (mixtures, _) in enumerate(sizes.most_common(), 1)}
    if len(sets) > 1:
        notes.append(
            f"The jobs have {len(sets)} sets of {stage} mixtures or banks: compare within one."
        )

    def row(job: SweepJob, keys: Mapping[str, str], prefix: str = "") -> Row:
        group = sets[job.scores[stage].mixtures] if stage in job.scores else None
        return {"set": group, "rank": None, **keys, **_cells(job, columns, prefix)}

    rows, unranked = [], [row(job, keys) for job, keys in zip(jobs, varied, strict=True)]
    for mixtures, number in sets.items():
        members = [one for one in unranked if one["set"] == number and one[by] is not None]
        if ranks:
            members.sort(key=lambda one: one[by], reverse=higher)
            order = [one[by] for one in members]
            members = [one | {"rank": order.index(one[by]) + 1} for one in members]
        peers = [j for j in jobs if stage in j.scores and j.scores[stage].mixtures == mixtures]
        baseline = SweepJob(ranking.baseline, "baseline", scores=_shared_scores(peers))
        rows += [*members, row(baseline, dict.fromkeys(varied[0], ""), ranking.baseline_prefix)]
    rows += [one for one in unranked if one.get(by) is None]
    return Report(rows, list(varied[0]), columns, by, higher, notes, ranking)
