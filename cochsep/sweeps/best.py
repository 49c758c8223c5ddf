"""Let ``SWEEP/best`` stand for the model that a sweep's report ranks first."""

import logging
from pathlib import Path

from cochsep.errors import ModelError
from cochsep.sweeps.jobs import JOBS

BEST = "best"
_log = logging.getLogger(__name__)


def chosen_model(path: Path) -> Path:
    """Give the best job's folder for a path that ends in ``best``, and any other as it is."""
    if (path / JOBS).is_dir() and not (path / "model.json").exists():
        raise ModelError(f"{path}: is a sweep. Name one of its jobs, or the best as {path / BEST}.")
    if path.name != BEST or path.exists() or not path.parent.is_dir():
        return path
    # These import torch, which a sweep's waiting command should not have to.
    from cochsep.sweeps.finding import find_jobs
    from cochsep.sweeps.ranking import rank

    sweep = path.parent
    jobs = [job for job in find_jobs(sweep) if "test" not in job.scores]
    if not any(job.scores for job in jobs):
        raise ModelError(f"{path}: does not exist, and {sweep} holds no model that has a score.")
    report = rank(jobs)
    winners = [row for row in report.rows if row["rank"] == 1]
    if len({row["set"] for row in winners}) != 1:
        raise ModelError(
            f"{sweep}: has no one best job, since its jobs were not scored on the same mixtures. "
            f"Choose one from `cochsep report input={sweep}`."
        )
    best = winners[0]
    _log.info("%s is %s, with %s = %.2f.", path, best["job"], report.by, best[report.by])
    if left := sum(job.status != "finished" for job in jobs):
        _log.warning("%d of the %d jobs in %s have no result.", left, len(jobs), sweep)
    return sweep / str(best["job"])
