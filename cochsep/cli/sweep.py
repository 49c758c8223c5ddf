"""Run a sweep: each job in a folder that is named by its settings, and then a summary."""

import os
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from cochsep.cli.composing import Loader, as_typed, typed_keys
from cochsep.cli.failures import EXPECTED, one_line
from cochsep.cli.keys import CIRCUMSTANCES, PATH_KEYS, checked_values
from cochsep.cli.launchers import set_up
from cochsep.cli.sources import options
from cochsep.cli.verbs import resolved, run_verb
from cochsep.errors import CochsepError, ConfigError, OwnershipError
from cochsep.store.folder import Folder
from cochsep.sweeps.jobs import JOBS, Job, SweepJobError, folder_of, label, summarise
from cochsep.sweeps.names import differences, flatten, job_name, with_option
from cochsep.sweeps.shared_node import SharedNode
from cochsep.tasks import DEFAULT_TASK

_RECORD, _OPTIMUM = "multirun.yaml", "optimization_results.yaml"
_SUMMING_UP_S = 5  # A sweeper writes its results after the last job has ended.


@dataclass(frozen=True)
class Sweep:
    """One run of a command under ``-m``. Launchers copy it to their jobs."""

    loader: Loader
    machine: SharedNode | None
    flat: bool
    """Whether the jobs write straight into ``output``."""
    swept: Collection[str]
    token: str = field(default_factory=lambda: token_hex(8))
    _used: dict[str | None, dict[str, Any]] = field(default_factory=dict, init=False)

    def _as_used(self, name: str | None) -> dict[str, Any]:
        """Give a recipe with what training resets in it, such as the keys of a stage it lacks."""
        recipe = self.loader.recipe(name)
        if self.loader.verb != "train":
            return recipe
        if name not in self._used:  # Each new job names every stored one.
            places = {"task": self.loader.task, "corpus": ".", "output": "."}
            keys = {k: v for k, v in recipe.items() if k != "hydra"} | places
            used = checked_values("train", keys)
            groups = {k: v for k, v in used.items() if isinstance(v, dict) and k in recipe}
            self._used[name] = recipe | groups
        return self._used[name]

    def _name(self, values: Mapping[str, Any]) -> str:
        base = self._as_used(values.get("recipe")) | {"task": DEFAULT_TASK}
        base["recipe"] = self.loader.recipe(None).get("recipe")
        own = {k: v for k, v in values.items() if k in base and k not in CIRCUMSTANCES}
        # A stored config lacks the keys that were added since, and ran as their defaults do.
        whole = flatten(self.loader.sources.keys) | flatten(own)
        changed = differences(whole, base)
        for group in self.loader.sources.groups:
            changed = with_option(changed, whole, group, options(self.loader.task, group))
        return job_name(changed, PATH_KEYS)

    def run_job(self, config: DictConfig) -> object:
        """Run one job, and give its score. Launchers may call this in another process."""
        hydra, values = HydraConfig.get(), resolved(config)
        output, typed = Path(hydra.sweep.dir), typed_keys(as_typed(hydra.overrides.task))
        keys = {key: value for key, value in sorted(typed.items()) if key not in CIRCUMSTANCES}
        named = values
        with suppress(ConfigError):  # It is reported when the job runs.
            named = checked_values(self.loader.verb, values)
        identity = self._name(named)
        name = identity if self.flat else folder_of(output, identity, keys, self._name)
        shard = values.get("shard") if values.get("shards", 1) != 1 else None
        job = Job(name, identity, None if shard is None else str(shard), keys, self.token)
        values["output"] = str(output if self.flat else output / name)
        call = self.loader.verb, values, self.loader.recipe(values.get("recipe")), self.swept
        # The first of a training's processes holds the lock, while it waits for the others.
        with nullcontext() if self.loader.verb == "train" and _rank() else job.recorded(output):
            try:
                return self.machine.run(run_verb, *call) if self.machine else run_verb(*call)
            except Exception as error:
                if not isinstance(error, EXPECTED):
                    traceback.print_exc()
                print(f"Job {label(name, job.shard)} failed: {one_line(error)}", file=sys.stderr)
                raise SweepJobError(one_line(error)) from None


def _rank() -> int:
    """Number this process among those that the Slurm preset, or ``torchrun``, starts for a job."""
    by_preset = os.environ.get("SUBMITIT_EXECUTOR") == "slurm"
    has_others = by_preset or os.environ.get("WORLD_SIZE", "1") != "1"
    return int(os.environ.get("SLURM_PROCID" if by_preset else "RANK", "0")) if has_others else 0


def _axes(config: DictConfig) -> dict[str, bool]:
    """Give the keys that the sweeper is given, and whether each has several values."""
    in_files = as_typed(config.hydra.sweeper).get("params") or {}
    lines = [f"{key}={value}" for key, value in in_files.items()]
    overrides = OverridesParser.create().parse_overrides(
        [*lines, *as_typed(config.hydra.overrides.task)]
    )
    return {override.key_or_group: override.is_sweep_override() for override in overrides}


def _take_over(folder: Folder) -> None:
    """Start a ledger for a sweep that has none. A file that is newer than its jobs was edited."""
    ended_s = max((path.stat().st_mtime for path in (folder.path / JOBS).glob("*")), default=0)
    for name in folder.matching([_RECORD, _OPTIMUM]):
        if (folder.path / name).stat().st_mtime <= ended_s + _SUMMING_UP_S:
            folder.adopt([name])
        else:
            folder.note({name: ""})  # So that later jobs do not make it seem older.


@contextmanager
def _guarding_saves(output: Path, overwrite: bool) -> Iterator[None]:
    """Put a sweeper's own files in place as ours are, since it would replace the user's."""
    folder, save = Folder(output, "hydra", overwrite=overwrite), OmegaConf.save
    record = output / _RECORD
    if record.is_file() and _RECORD not in folder.written:
        if b"cochsep" in record.read_bytes():  # Ours holds our help's text.
            _take_over(folder)
        elif not overwrite:
            raise OwnershipError(
                f"{record}: was not written by cochsep. Choose another output, or add "
                "overwrite=true."
            )

    def guarded(config: Any, f: Any, resolve: bool = False) -> None:
        if not (isinstance(f, str | Path) and Path(f) in (record, output / _OPTIMUM)):
            return save(config, f, resolve)
        with folder.writing(optional=True) as new:
            return save(config, new / Path(f).name, resolve)

    OmegaConf.save = staticmethod(guarded)  # type: ignore[method-assign]
    try:
        yield
    finally:
        OmegaConf.save = staticmethod(save)  # type: ignore[method-assign]


def run_sweep(loader: Loader, config: DictConfig) -> None:
    """Run every job, print how they ended, and fail unless all of them finished."""
    folder = OmegaConf.select(config, "hydra.sweep.dir", throw_on_resolution_failure=False)
    if folder is None:
        raise ConfigError("output= is required.")
    loader.note_plugins(config)
    callbacks, stopped = Callbacks(config), None
    with ExitStack() as stack:
        stack.enter_context(_guarding_saves(Path(folder), bool(config.get("overwrite"))))
        machine = set_up(config, loader.task, Path(folder), stack)
        axes = _axes(config)
        swept = {key for key in axes if axes[key]} - CIRCUMSTANCES
        flat = loader.verb in ("separate", "features") and "shard" in axes and not swept
        sweep = Sweep(loader, machine, flat, swept)
        callbacks.on_multirun_start(config=config, config_name=loader.name)
        sweeper = Plugins.instance().instantiate_sweeper(
            config=config,
            hydra_context=HydraContext(loader, callbacks),
            task_function=sweep.run_job,
        )
        try:
            sweeper.sweep(as_typed(config.hydra.overrides.task))
        except Exception as error:  # Hydra runs every job, and then raises the first failure.
            stopped = error
        callbacks.on_multirun_end(config=config, config_name=loader.name)
    complaint = summarise(Path(folder), sweep.token)
    if stopped is not None and not (complaint and isinstance(stopped, SweepJobError)):
        raise stopped if isinstance(stopped, EXPECTED) else CochsepError(one_line(stopped))
    if complaint:
        raise CochsepError(complaint)
