"""The presets ``launcher=`` and ``sweeper=``, and how jobs share one machine."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from cochsep.errors import CochsepError, ConfigError, DependencyError
from cochsep.settings.checks import require_choice
from cochsep.store.locks import locked

_PLUGINS = {
    "launcher": {"joblib": "hydra_joblib_launcher", "slurm": "hydra_submitit_launcher"},
    "sweeper": {"optuna": "hydra_optuna_sweeper"},
}
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def register_preset(conf: Path, group: str, name: str, values: Mapping[str, Any]) -> None:
    """Offer ``conf/<group>/<name>.yaml`` to Hydra as ``cochsep_<name>``, with ``values`` set."""
    require_choice(group, name, _PLUGINS[group])
    if not (find_spec("hydra_plugins") and find_spec(f"hydra_plugins.{_PLUGINS[group][name]}")):
        raise DependencyError(f"{group}={name} needs cochsep's {name} extra. Install it with pip.")
    if name == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise DependencyError("launcher=slurm needs sbatch and srun. Run it on a login node.")
    node = OmegaConf.merge(OmegaConf.load(conf / group / f"{name}.yaml"), values)
    ConfigStore.instance().store(f"cochsep_{name}", node, f"hydra/{group}")


def slurm_logs(output: str) -> str:
    """Give submitit's folder as an absolute path, since it would expand a leading ``~``."""
    folder = str(Path(output).absolute())
    if any(text in folder for text in ("%", "\\", "${")):
        raise ConfigError(
            f"{output}: Slurm cannot keep its logs in a path with %, \\ or ${{. Give another "
            "folder for them as launcher.submitit_folder=."
        )
    return f"{folder}/.submitit/%j"


def visible_gpus() -> list[str]:
    """Name the GPUs that this process may use, as ``CUDA_VISIBLE_DEVICES`` would."""
    import torch

    found, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [name.strip() for name in listed.split(",")] if listed else map(str, range(found))
    return list(names)[:found]


@dataclass(frozen=True)
class Machine:
    """This machine, divided among the jobs that joblib runs at once."""

    gpus: Sequence[str]
    cores: int
    slots: Path
    """An empty local folder."""

    @property
    def default_jobs(self) -> int:
        """How many jobs to run at once."""
        return len(self.gpus) or max(1, self.cores // 2)

    @contextmanager
    def share(self, jobs: int) -> Iterator[dict[str, str]]:
        """Take the first free slot, and yield the environment that confines a job to its share.

        Job numbers would not do, since jobs end in any order.
        """
        jobs = jobs if jobs > 0 else max(1, self.cores + 1 + jobs)  # joblib's -1 is every core.
        threads, asked = max(1, self.cores // jobs), os.environ.get("OMP_NUM_THREADS", "")
        threads = min(threads, int(asked)) if asked.isdecimal() and int(asked) else threads
        variables = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        for slot in count():
            with locked(self.slots / str(slot), wait=False) as free:
                if free:
                    if self.gpus:
                        variables["CUDA_VISIBLE_DEVICES"] = self.gpus[slot % len(self.gpus)]
                    yield variables
                    return

    def run(self, jobs: int, function: Callable[..., object], *arguments: object) -> object:
        """Call a function in a new process, whose death joblib would otherwise pass on to all."""
        from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

        with self.share(jobs) as variables, ProcessPoolExecutor(1, env=variables) as pool:
            try:
                return pool.submit(function, *arguments).result()
            except BrokenProcessPool as error:
                raise CochsepError(
                    "Its process was killed or crashed. If memory ran out, lower launcher.n_jobs."
                ) from error
