"""What a report knows of one job: its scores, and all that sets it apart from other jobs."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from cochsep.corpora.leakage.speakers import heard_counts
from cochsep.errors import ConfigError
from cochsep.settings import BankSettings
from cochsep.settings.checks import literal, parse
from cochsep.settings.data import folders_of
from cochsep.settings.keys import is_path, keys_of, not_taken, role_of
from cochsep.store.requests import plain
from cochsep.sweeps.names import below, flatten
from cochsep.tasks import Task
from cochsep.tasks.stored import development_of

UNUSED = "-"
"""The value of a key that a job does not use."""
WEIGHTS = " weights"
"""Ends the name of a column that tells the weights which a job took from another model."""
OWN_CODE = "own code"
"""The column that tells jobs from before and after an edit to the user's code."""
_NO_SCORES = ("config", "development", "bank", "intervals", "format_version")


@dataclass(frozen=True)
class Scores:
    """A summary's scores, and a digest of the mixtures and reference that they were measured on."""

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
    """Its settings by their dotted keys, the weights that it took over, and where it ran."""
    paths: Mapping[str, Any] = field(default_factory=dict)
    """The keys that name its recordings."""
    data: str | None = None
    """A fingerprint of those recordings."""
    code: Mapping[str, str] = field(default_factory=dict)
    """For each ``_target_`` of a training, a digest of the user's source as it was then."""
    scores: dict[str, Scores] = field(default_factory=dict)
    """By stage: ``dev``, and for an evaluation also ``test``."""
    model: "SweepJob | None" = None
    """For an evaluation, the training of its model, if that was a job of a sweep."""


def _in_todays_keys(schema: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten stored keys. Those added since get their defaults, and unused ones are marked."""
    known = {one.name for one in fields(schema)}
    values = {name: value for name, value in stored.items() if name in known and value is not None}
    with suppress(ConfigError):  # A later release may have written them.
        parsed: Any = parse(schema, literal(values))
        flat = flatten(plain(parsed))
        return flat | dict.fromkeys(below(flat, getattr(parsed, "unused", {})), UNUSED)
    return flatten(values)


def _add_run(job: SweepJob, verb: str, config: Mapping[str, Any], run: Mapping[str, Any]) -> None:
    """Add the keys that are no part of a model, and what ``run.json`` says of the machine."""
    schema = Task(str(job.task)).settings.Data
    keys = {one.name: one for one in keys_of(schema, verb) if role_of(one) != "circumstance"}
    values = _in_todays_keys(schema, {name: config.get(name) for name in keys}) if config else {}
    own, paths = dict[str, Any](), dict[str, Any]()
    for key, name in below(values, keys).items():
        value = values[key]
        if is_path(keys[name]) and value not in (None, UNUSED):
            value = [os.path.normpath(one) for one in folders_of(value)]
        (paths if role_of(keys[name]) == "data" else own)[key] = value
    machine = {
        "cochsep": run.get("libraries", {}).get("cochsep", UNUSED),
        "device": run.get("device", UNUSED).partition(":")[0],
        "processes": run.get("processes", UNUSED),
    }
    job.config, job.paths = own | machine | dict(job.config), paths


def _taken_weights(card: Mapping[str, Any]) -> dict[str, str]:
    """Name the weights that a training kept or started from, such as a bundled network's."""
    settings, found = card["settings"], {}
    for part, checksum in card.get("sha256", {}).items():
        if isinstance(own := settings.get(part), dict) and "train" in own:
            found[part + WEIGHTS] = UNUSED if own["train"] else checksum[:8]
    start = card.get("start") or (card["data"].get("base") or {}).get("id")
    return found | {f"starting{WEIGHTS}": str(start)[:8] if start else UNUSED}


def _development_scores(development: Mapping[str, Any]) -> Scores:
    return _scores(development["fingerprint"], development["scores"], heard_counts(development))


def _scores(mixtures: str, summary: Mapping[str, Any], heard: Mapping[str, int]) -> Scores:
    values = flatten({name: one for name, one in summary.items() if name not in _NO_SCORES})
    if summary.get("pesq_mode") == "narrowband":  # It is on another scale than wideband PESQ.
        names = {"pesq": "pesq_narrowband", "mixture_pesq": "mixture_pesq_narrowband"}
        values = {names.get(name, name): value for name, value in values.items()}
        values["metrics"] = [names.get(name, name) for name in values.get("metrics", ())]
    return Scores(mixtures, values, heard)


def job_of_model(
    name: str, card: Mapping[str, Any], run: Mapping[str, Any] | None = None
) -> SweepJob:
    """Describe the job that wrote a ``model.json``, and the ``run.json`` beside it."""
    task, run = Task(card["settings"]["task"]), run or {}
    config = _in_todays_keys(task.settings.Settings, card["settings"]) | _taken_weights(card)
    # These are retired, or are copied from the starting model, which has a column of its own.
    for key in below(config, not_taken(task.settings.Settings, "train")):
        del config[key]
    if "solver" in card:  # What ``auto`` means depends on where a job ran.
        config["svm.solver"] = card["solver"]
    job = SweepJob(name, task=task.name, model_id=card["id"], config=config)
    job.data, job.code = run.get("data_fingerprint"), dict(run.get("own_code", {}))
    _add_run(job, "train", run.get("config", {}), run)
    if development := development_of(card):
        job.scores["dev"] = _development_scores(development)
    return job


def job_of_evaluation(
    name: str, summary: Mapping[str, Any], run: Mapping[str, Any] | None = None
) -> SweepJob:
    """Describe the job that wrote a ``scores.json``, and the ``run.json`` beside it."""
    config = summary["config"]
    job = SweepJob(name, task=summary["task"], model_id=summary.get("model_id"))
    if config.get("model") or config.get("estimates"):
        job.config = {"model": config.get("model") and os.path.normpath(config["model"])}
    else:
        recipe = config.get("recipe") or "default"
        job.config = {"model": "bundled" if recipe == "default" else f"bundled {recipe}"}
    job.data = summary.get("data_fingerprint")
    _add_run(job, "evaluate", config, run or {})
    if config["mixing"] is None:  # A premixed set was not drawn.
        job.config = {**job.config, **dict.fromkeys(below(job.config, ("seed", "mixing")), UNUSED)}
    if bank := summary.get("bank"):
        job.config = {**job.config, **flatten({"bank": _in_todays_keys(BankSettings, bank)})}
    # Until `name_test_mixtures` has compared it with the others, it is in a set of its own.
    job.scores["test"] = _scores(name, summary, heard_counts(summary))
    if development := summary.get("development"):
        job.scores["dev"] = _development_scores(development)
    return job
