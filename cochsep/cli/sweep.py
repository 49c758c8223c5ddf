"""Run a sweep: start its sweeper, guard the files that Hydra writes, and say how the jobs ended."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from cochsep.cli.composing import Loader, as_typed
from cochsep.cli.failures import EXPECTED, one_line
from cochsep.cli.job import Sweep
from cochsep.cli.keys import CIRCUMSTANCES
from cochsep.cli.launchers import set_up
from cochsep.errors import CochsepError, ConfigError, OwnershipError
from cochsep.store.folder import Folder
from cochsep.sweeps.jobs import JOBS, SweepJobError, summarise

_RECORD, _OPTIMUM = "multirun.yaml", "optimization_results.yaml"
_SUMMING_UP_S = 5  # A sweeper writes its results after the last job has ended.


def _axes(loader: Loader, config: DictConfig) -> dict[str, Override]:
    """Give the overrides that the sweeper is given, by their keys."""
    in_files = as_typed(config.hydra.sweeper).get("params") or {}
    lines = [f"{key}={value}" for key, value in in_files.items()]
    overrides = OverridesParser.create(loader).parse_overrides(
        [*lines, *as_typed(config.hydra.overrides.task)]
    )
    return {override.key_or_group: override for override in overrides}


def _choices(axis: Override) -> list[str]:
    """Give an override for each value of a swept key. The two ends stand for a range."""
    if isinstance(span := axis.value(), IntervalSweep):
        values = [str(span.start), str(span.end)]
    else:
        values = list(axis.sweep_string_iterator())
    ends = [values[0], values[-1]] if axis.is_range_sweep() and values else values
    return [f"{axis.get_key_element()}={value}" for value in ends]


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
    """Route a sweeper's own files through ``Folder``, so that it cannot replace a user's."""
    folder, save = Folder(output, "hydra", overwrite=overwrite), OmegaConf.save
    record = output / _RECORD
    if record.is_file() and _RECORD not in folder.written:
        if b"cochsep" in record.read_bytes():  # A file of ours holds our help text.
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
        axes = _axes(loader, config)
        swept = {
            key: _choices(axis)
            for key, axis in axes.items()
            if axis.is_sweep_override() and key not in CIRCUMSTANCES
        }
        machine = set_up(config, loader.task, swept, Path(folder), stack)
        flat = loader.verb in ("separate", "features") and "shard" in axes and not swept
        sweep = Sweep(loader, config, machine, flat, swept)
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
