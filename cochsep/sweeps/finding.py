"""Find the trainings and evaluations below a folder. No weights are read, and no code is run."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser

from cochsep.errors import ConfigError
from cochsep.store.files import SCORES
from cochsep.store.model_folder import CARD
from cochsep.store.requests import RUN, read_record
from cochsep.sweeps.jobs import UNFINISHED, read_jobs
from cochsep.sweeps.results import SweepJob, job_of_evaluation, job_of_model
from cochsep.sweeps.same_mixtures import name_test_mixtures

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ConfigError)


def _training(folder: Path, name: str) -> SweepJob:
    return job_of_model(name, json.loads((folder / CARD).read_bytes()), read_record(folder / RUN))


def _result(folder: Path, name: str) -> SweepJob | None:
    """Read a job's evaluation, or else its model."""
    try:
        if "config" in (summary := read_record(folder / SCORES)):
            return job_of_evaluation(name, summary, read_record(folder / RUN))
        return _training(folder, name) if (folder / CARD).exists() else None
    except _DAMAGE:
        return SweepJob(name, "failed", f"{folder}: its results are damaged.")


def _unquoted(keys: Mapping[str, str]) -> dict[str, str]:
    parse = OverridesParser.create().parse_override
    return {
        key: str(parse(f"key={value}").value()) if value[:1] in ("'", '"') else value
        for key, value in keys.items()
    }


def _show_models_by_their_keys(jobs: list[SweepJob]) -> None:
    """Describe an evaluation's model by its training, if that was a job of a sweep."""
    sweeps: dict[Path, dict[str, Mapping[str, str]]] = {}
    for job in jobs:
        if not (path := job.config.get("model") or (job.keys or {}).get("model")):
            continue
        model = Path(path)
        if model.parent not in sweeps:
            sweeps[model.parent] = {one["name"]: one["keys"] for one in read_jobs(model.parent)}
        if (typed := sweeps[model.parent].get(model.name)) is None:
            continue
        with suppress(OSError, *_DAMAGE):
            trained = _training(model, model.name)
            if job.model_id in (None, trained.model_id):  # It may have been trained again since.
                trained.keys, job.model = _unquoted(typed), trained
                job.config = job.config and {**job.config, "model": str(model.parent)}
                job.keys = job.keys and {**job.keys, "model": str(model.parent)}


def find_jobs(root: Path) -> list[SweepJob]:
    """Walk a tree for results, and for the records of jobs that have none."""
    jobs: dict[Path, SweepJob] = {}
    for place, folders, _ in os.walk(root):
        folder = Path(place)
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for record in read_jobs(folder):
            home = folder / record["name"]
            whole = record["status"] == "finished" and record["shard"] is None
            if whole and not any((home / name).exists() for name in (CARD, SCORES)):
                continue  # It is another verb's, or was deleted.
            job = jobs.setdefault(home, SweepJob(home.relative_to(root).as_posix(), "unfinished"))
            job.keys, finished = _unquoted(record["keys"]), home / RUN
            if not finished.exists() or finished.stat().st_mtime < record["at"]:
                job.cause = job.cause or record["cause"]
        if result := _result(folder, folder.relative_to(root).as_posix()):
            if folder in jobs:
                result.keys = jobs[folder].keys
                if cause := not result.cause and jobs[folder].cause:
                    result.cause = f"This result is an earlier run's. The latest failed: {cause}"
            jobs[folder] = result
    found = list(jobs.values())
    for job in found:
        if job.status == "unfinished":
            job.status, job.cause = ("failed", job.cause) if job.cause else (job.status, UNFINISHED)
    _show_models_by_their_keys(found)
    name_test_mixtures(found, root)
    return found
