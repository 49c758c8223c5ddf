"""The ``cochsep`` command: choose the verb, let Hydra compose its keys, and report failures."""

import argparse
import gc
import logging
import os
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cochsep.cli.arguments import for_hydra, job_name, task_of
from cochsep.cli.schemas import SCHEMAS, VERBS
from cochsep.errors import CochsepError, ConfigError
from cochsep.settings import DEFAULT_TASK
from cochsep.settings.checks import parse

_EXPECTED = (CochsepError, HydraException, OmegaConfBaseException, OSError)


class _JobFailed(BaseException):
    """Carries an expected error past Hydra, which would add lines of its own to an Exception."""


def config_folder() -> Path:
    """Find ``conf``: inside an installed package, and beside the package in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def _usage() -> str:
    verbs = "\n".join(f"  {verb:<10}{summary}" for verb, summary in VERBS.items())
    return (
        f"usage: cochsep VERB [-m] key=value ...\n\n{verbs}\n\n"
        "`cochsep VERB --help` lists a verb's keys; add task=stops for that task's.\n"
        "-m sweeps keys: svm.C=1,4"
    )


def _register_defaults(task: str, verb: str) -> None:
    """Give Hydra the configs that every file in ``conf/<task>`` starts from."""
    store = ConfigStore.instance()
    # Plain nodes, since Hydra cannot override frozen dataclasses.
    store.store("keys", OmegaConf.to_container(OmegaConf.structured(SCHEMAS[task][verb])))
    command = OmegaConf.load(config_folder() / "command.yaml")
    command.hydra.job.name = verb
    store.store("command", command)
    store.store("plain", {"defaults": ["keys", "command"]})


@cache
def _load(verb: str) -> ModuleType:
    """Import a verb with the collector off: it would spend half a second on torch's objects."""
    gc.disable()
    try:
        return import_module(f"cochsep.cli.{verb}")
    finally:
        gc.freeze()
        gc.enable()


def _run_job(config: DictConfig) -> object:
    """Check one job's keys and run it. Launchers may call this in another process."""
    runtime = HydraConfig.get()
    verb = str(runtime.job.name)
    sweeping = runtime.mode == RunMode.MULTIRUN
    name = job_name(runtime.overrides.task)
    try:
        values = cast(dict[str, Any], OmegaConf.to_container(config))
        if sweeping:
            values["output"] = Path(str(config.output), name)
        job = parse(SCHEMAS[config.task or DEFAULT_TASK][verb], values)
        return _load(verb).run(job)
    except _EXPECTED as error:
        if not sweeping:
            raise _JobFailed from error
        # Hydra goes on to the next job, and raises only the first failure, at the end.
        print(f"Job {name} failed: {_one_line(error)}", file=sys.stderr)
        raise


def _one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    lines = str(error).strip().splitlines() or [type(error).__name__]
    if isinstance(error, CochsepError):
        return " ".join(lines)
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no {error.missing_cfg_file}. Choose from: {', '.join(error.options)}."
    if len(lines) > 1 and lines[1].startswith("To append"):
        return f"{lines[0].split(chr(39))[1]} is not a setting. `cochsep VERB --help` lists them."
    if lines[0].startswith("Ambiguous value"):
        return f"{lines[0]}. Add -m to sweep it, or write a list as [1,4]."
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        return f"{error.full_key}: {lines[0]}"
    return lines[0]


def _dispatch(verb: str, arguments: list[str]) -> None:
    if verb not in VERBS:
        raise ConfigError(f"'{verb}' is not a verb. Choose from: {', '.join(VERBS)}.")
    task = task_of(arguments)
    _register_defaults(task, verb)
    if sys.version_info >= (3, 14):  # Its argparse rejects one of Hydra's help strings.
        argparse.ArgumentParser._check_help = lambda *_: None
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises errors, and prints none itself.
    sys.argv = [f"cochsep {verb}", *for_hydra(arguments)]
    folder = config_folder() / task
    # A verb without groups to choose from needs no file of its own.
    name = verb if (folder / f"{verb}.yaml").exists() else "plain"
    hydra.main(str(folder), name, version_base="1.3")(_run_job)()


def main() -> int:
    """Run the command line, and give its exit status."""
    first, *arguments = sys.argv[1:] or ["--help"]
    if first in ("-h", "--help", "--version"):
        print(version("cochsep") if first == "--version" else _usage())
        return 0
    log = logging.getLogger("cochsep")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    try:
        _dispatch(first, arguments)
    except (_JobFailed, *_EXPECTED) as error:
        cause = error.__cause__ if isinstance(error, _JobFailed) else error
        print(f"cochsep: {_one_line(cause or error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
