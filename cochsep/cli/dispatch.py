"""Choose the verb, let Hydra read the rest of the command, and report failures."""

import argparse
import gc
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.types import RunMode
from omegaconf import DictConfig

from cochsep.cli.composing import Files, Loader, prepare
from cochsep.cli.failures import EXPECTED, one_line
from cochsep.cli.keys import VERBS
from cochsep.cli.terminal import escaping_controls
from cochsep.cli.verbs import resolved, run_verb
from cochsep.errors import ConfigError
from cochsep.tasks import TASKS


class _JobFailed(BaseException):
    """Carries an expected error past Hydra, which would add lines of its own to an Exception."""


def _usage() -> str:
    verbs = "\n".join(f"  {name:<10}{verb.summary}" for name, verb in VERBS.items())
    return (
        f"usage: cochsep VERB [-m] key=value ...\n\n{verbs}\n\n"
        f"`cochsep VERB --help` lists a verb's keys for one task= ({', '.join(TASKS)}).\n"
        "-m sweeps keys: svm.C=1,4. Add launcher=joblib or launcher=slurm to run jobs side by side."
    )


def _refuse(message: str) -> NoReturn:
    raise ConfigError(f"{message}. `cochsep VERB --hydra-help` lists the flags.")


def _parser() -> argparse.ArgumentParser:
    if sys.version_info >= (3, 14):  # Its argparse rejects one of Hydra's help strings.
        argparse.ArgumentParser._check_help = lambda *_: None
    parser = get_args_parser()
    parser.error = _refuse  # type: ignore[method-assign]
    return parser


def _files(flags: argparse.Namespace) -> Files:
    return Files(
        flags.config_name, flags.config_path, [flags.config_dir] if flags.config_dir else []
    )


def _run_once(app: Hydra, loader: Loader, overrides: list[str], logs: bool) -> None:
    def run_job(config: DictConfig) -> object:
        try:
            return run_verb(loader.verb, resolved(config), loader.recipe(config.get("recipe")))
        except EXPECTED as error:
            raise _JobFailed from error

    app.run(loader.name, run_job, overrides, with_log_configuration=logs)


def _complete(arguments: list[str]) -> None:
    """Serve Hydra's shell completion, which knows nothing of the verb before the keys."""
    sys.argv[0], loader = "cochsep", prepare("train", [], Files())[0]
    if any(argument.startswith("query=") for argument in arguments):
        line = os.environ.get("COMP_LINE", "")
        verb, space, rest = line.partition("cochsep ")[2].lstrip().partition(" ")
        if not space:
            return print(*(name for name in VERBS if name.startswith(verb)), sep="\n")
        try:
            flags = _parser().parse_intermixed_args(shlex.split(rest.rpartition(" ")[0]))
            loader, overrides = prepare(verb, flags.overrides, _files(flags))
        except (ValueError, *EXPECTED):  # A line that is being typed is often wrong.
            return None
        choices = [one for one in overrides if not set(one) & set(' ,"')]
        os.environ["COMP_LINE"] = " ".join(["cochsep", *choices, rest.rpartition(" ")[2]])
    with suppress(ConfigError):
        Hydra(loader.verb, loader).shell_completion(loader.name, arguments)
    return None


def _dispatch(verb: str, arguments: list[str]) -> None:
    version.setbase("1.3")
    parser = _parser()
    if {"-sc", "--shell-completion"} & {verb, *arguments}:
        return _complete([argument for argument in arguments if "=" in argument])
    flags, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        _refuse(f"'{unknown[0]}' is not of the form key=value, and is no flag")
    if flags.experimental_rerun:
        _refuse("To run a job again, give --config-name OUTPUT/.hydra/config.yaml")
    loader, overrides = prepare(verb, flags.overrides, _files(flags), flags.multirun)
    app, flags.overrides = Hydra(verb, loader), overrides
    if flags.help or flags.hydra_help:
        return (app.app_help if flags.help else app.hydra_help)(loader.name, parser, flags)
    if flags.cfg:
        return app.show_cfg(loader.name, overrides, flags.cfg, flags.package, flags.resolve)
    if flags.resolve or flags.package:
        _refuse("--resolve and --package go with --cfg")
    if flags.info:
        return app.show_info(flags.info, loader.name, overrides)
    if "hydra.mode=MULTIRUN" not in overrides:
        logs = any(_files(flags)) or "hydra" in "".join(overrides)
        return _run_once(app, loader, overrides, logs)
    from cochsep.cli.sweep import run_sweep

    gc.enable()  # With a launcher, this process never loads the verb.
    return run_sweep(loader, app.compose_config(loader.name, overrides, RunMode.MULTIRUN, True))


@escaping_controls()
def run_command(command: Sequence[str]) -> int:
    """Run what was typed after ``cochsep``, and give the exit status."""
    first, *arguments = command or ["--help"]
    if first in ("-h", "--help", "--version"):
        from importlib import metadata

        print(metadata.version("cochsep") if first == "--version" else _usage())
        return 0
    try:
        _dispatch(first, arguments)
    except (_JobFailed, *EXPECTED) as error:
        cause = error.__cause__ if isinstance(error, _JobFailed) else error
        print(f"cochsep: {one_line(cause or error)}", file=sys.stderr)
        return 1
    return 0
