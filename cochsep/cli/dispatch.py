"""Choose the verb, let Hydra compose its keys, and report failures."""

import argparse
import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from cochsep.cli.arguments import (
    for_hydra,
    is_multirun,
    only_shards_vary,
    presets_of,
    task_of,
    value_of,
    with_presets,
)
from cochsep.cli.failures import EXPECTED, one_line
from cochsep.cli.keys import VERBS, defaults
from cochsep.cli.launchers import Machine, register_preset, slurm_logs, visible_gpus
from cochsep.cli.sweep import Sweep
from cochsep.cli.terminal import escaping_controls
from cochsep.cli.verbs import run_verb
from cochsep.errors import ConfigError
from cochsep.tasks import Task


class _JobFailed(BaseException):
    """Carries an expected error past Hydra, which would add lines of its own to an Exception."""


def config_folder() -> Path:
    """Find ``conf``: inside an installed package, and beside the package in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def _usage() -> str:
    verbs = "\n".join(f"  {name:<10}{verb.summary}" for name, verb in VERBS.items())
    return (
        f"usage: cochsep VERB [-m] key=value ...\n\n{verbs}\n\n"
        "`cochsep VERB --help` lists a verb's keys; add task=stops or task=talkers for theirs.\n"
        "-m sweeps keys: svm.C=1,4. Add launcher=joblib or launcher=slurm to run jobs side by side."
    )


def _register_defaults(verb: str, task: str, multirun: bool) -> None:
    """Give Hydra the configs that every file in ``conf/<task>`` starts from."""
    store = ConfigStore.instance()
    store.store("keys", defaults(verb, task))
    command = OmegaConf.load(config_folder() / "command.yaml")
    command.hydra.job.name = verb
    if multirun:
        command.hydra.callbacks = {"start": {"_target_": "cochsep.cli.sweep.Start"}}
    store.store("command", command)
    store.store("plain", {"defaults": ["keys", "command"]})


def _register_presets(arguments: Sequence[str], task: str, stack: ExitStack) -> Machine | None:
    """Give Hydra the launcher and sweeper that were asked for; for joblib, give the machine."""
    machine = None
    for group, name in presets_of(arguments).items():
        values: dict[str, Any] = {}
        if (group, name) == ("launcher", "joblib"):
            from joblib import cpu_count  # It knows about affinity and containers' quotas.

            gpus = [] if value_of("device", arguments) == "cpu" else visible_gpus()
            slots = stack.enter_context(TemporaryDirectory(prefix="cochsep-"))
            machine = Machine(gpus, cpu_count(), Path(slots))
            values = {"n_jobs": machine.default_jobs}
        elif (group, name) == ("launcher", "slurm"):
            values = {"gres": None} if value_of("device", arguments) == "cpu" else {}
            OmegaConf.register_new_resolver("slurm_logs", slurm_logs, replace=True)
        elif group == "sweeper":
            ranking = Task(task).settings.RANKING
            higher = ranking.higher_is_better[ranking.score]
            values = {"direction": "maximize" if higher else "minimize"}
        register_preset(config_folder(), group, name, values)
    return machine


def _values(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config))


def _run_once(verb: str, start: Callable[[Any], None]) -> None:
    def run_job(config: DictConfig) -> object:
        try:
            return run_verb(verb, _values(config))
        except EXPECTED as error:
            raise _JobFailed from error

    start(run_job)


def _run_sweep(
    verb: str, sweep: Sweep, machine: Machine | None, start: Callable[[Any], None]
) -> None:
    def run_job(config: DictConfig) -> object:
        """Launchers may call this in another process."""
        runtime = HydraConfig.get()

        def run(folder: Path) -> object:
            job = _values(config) | {"output": folder}
            if machine is None:
                return run_verb(verb, job)
            return machine.run(runtime.launcher.n_jobs, run_verb, verb, job)

        return sweep.run_job(Path(str(config.output)), runtime.overrides.task, run)

    start(run_job)


def _dispatch(verb: str, arguments: list[str]) -> None:
    if verb not in VERBS:
        raise ConfigError(f"'{verb}' is not a verb. Choose from: {', '.join(VERBS)}.")
    task = task_of(arguments)
    _register_defaults(verb, task, is_multirun(arguments))
    if sys.version_info >= (3, 14):  # Its argparse rejects one of Hydra's help strings.
        argparse.ArgumentParser._check_help = lambda *_: None
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors, and prints none itself.
    prepared = for_hydra(arguments)
    sys.argv = [f"cochsep {verb}", *prepared]
    folder = config_folder() / task
    # A verb without groups to choose from needs no file of its own.
    name = verb if (folder / f"{verb}.yaml").exists() else "plain"

    folder = folder if folder.is_dir() else config_folder()

    def start(run_job: Any) -> None:
        if any(argument[0] == "-" or "hydra" in argument for argument in prepared):
            hydra.main(str(folder), name, version_base="1.3")(run_job)()
        else:  # The job asks for none of what ``hydra.main`` adds, and that composes twice.
            with hydra.initialize_config_dir(str(folder), version_base="1.3"):
                run_job(hydra.compose(name, prepared))

    if not is_multirun(arguments):
        return _run_once(verb, start)
    gc.enable()  # With a launcher, this process never loads the verb.
    sweep = Sweep(flat=verb == "separate" and only_shards_vary(prepared))
    with ExitStack() as stack:
        machine = _register_presets(arguments, task, stack)
        with sweep.summarised():
            return _run_sweep(verb, sweep, machine, start)


@escaping_controls()
def run_command(command: Sequence[str]) -> int:
    """Run what was typed after ``cochsep``, and give the exit status."""
    first, *arguments = command or ["--help"]
    if first in ("-h", "--help", "--version"):
        print(version("cochsep") if first == "--version" else _usage())
        return 0
    try:
        _dispatch(first, with_presets(arguments))
    except (_JobFailed, *EXPECTED) as error:
        cause = error.__cause__ if isinstance(error, _JobFailed) else error
        print(f"cochsep: {one_line(cause or error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
