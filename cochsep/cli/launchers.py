"""What the presets ``launcher=`` and ``sweeper=`` fill in when a sweep starts."""

import os
import shutil
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf

from cochsep.errors import CochsepError, ConfigError, DependencyError
from cochsep.sweeps.shared_node import SharedNode, visible_gpus
from cochsep.tasks import Task


def _fill(node: DictConfig, key: str, value: object) -> None:
    if OmegaConf.is_missing(node, key):
        node[key] = value


def _slurm_logs(output: Path) -> str:
    """Give submitit's folder as an absolute path, since it would expand a leading ``~``."""
    if any(text in str(output.absolute()) for text in ("%", "\\", "${")):
        raise ConfigError(
            f"{output}: Slurm cannot keep its logs in a path with %, \\ or ${{. Give another "
            "folder for them as launcher.submitit_folder=."
        )
    return f"{output.absolute()}/.submitit/%j"


def _book(launcher: DictConfig, on_cpu: bool) -> None:
    """Ask for a GPU and memory for each task, unless the user has. Slurm counts both by node."""
    tasks = launcher.tasks_per_node
    has_gpus = launcher.gpus_per_node is not None or launcher.gpus_per_task is not None
    _fill(launcher, "gres", None if on_cpu or has_gpus else f"gpu:{tasks}")
    _fill(launcher, "cpus_per_task", None if launcher.cpus_per_gpu else 4 if on_cpu else 8)
    _fill(launcher, "mem_gb", None if launcher.mem_per_cpu or launcher.mem_per_gpu else 16 * tasks)
    if not on_cpu and 0 < (launcher.gpus_per_node or 0) < tasks:
        raise ConfigError(
            f"launcher.tasks_per_node={tasks} needs a GPU for each task. Leave out "
            "launcher.gpus_per_node, or raise it."
        )


def _outlive_killed_jobs(stack: ExitStack) -> None:
    """Record a killed job as failed. The launcher would raise at once, while others still run."""
    from submitit import Job
    from submitit.core.utils import UncompletedJobError

    results = Job.results

    def or_failure(job: Any) -> list[Any]:
        try:
            return list(results(job))
        except UncompletedJobError:
            cause = CochsepError(f"Job {job.job_id} was killed or crashed. See {job.paths.stdout}.")
            return [JobReturn(status=JobStatus.FAILED, _return_value=cause)]

    Job.results = or_failure
    stack.callback(setattr, Job, "results", results)


def set_up(
    config: DictConfig, task: str, swept: Collection[str], output: Path, stack: ExitStack
) -> SharedNode | None:
    """Complete the launcher and the sweeper. For joblib, give the machine that jobs share."""
    launcher, chosen = config.hydra.launcher, config.hydra.runtime.choices
    on_cpu = config.get("device", "cpu") == "cpu"
    if chosen["hydra/sweeper"] == "optuna":
        ranking = Task(task).settings.RANKING
        higher = ranking.prefers_higher(ranking.score_for(swept))
        _fill(config.hydra.sweeper, "direction", "maximize" if higher else "minimize")
    if chosen["hydra/launcher"] == "slurm":
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise DependencyError("launcher=slurm needs sbatch and srun. Run it on a login node.")
        _book(launcher, on_cpu)
        _fill(launcher, "signal_delay_s", min(600, max(120, 15 * launcher.timeout_min)))
        if OmegaConf.is_missing(launcher, "submitit_folder"):
            launcher.submitit_folder = _slurm_logs(output)
    if "submitit" in launcher._target_:
        _outlive_killed_jobs(stack)
    if chosen["hydra/launcher"] != "joblib":
        return None
    from joblib import cpu_count  # It knows about affinity and containers' quotas.

    gpus, cores = [] if on_cpu else visible_gpus(), cpu_count()
    _fill(launcher, "n_jobs", len(gpus) or max(1, cores // 2))
    scratch = stack.enter_context(TemporaryDirectory(prefix="cochsep-", ignore_cleanup_errors=True))
    return SharedNode(gpus, cores, launcher.n_jobs, Path(scratch), os.getpid())
