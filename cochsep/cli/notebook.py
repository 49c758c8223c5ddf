"""Hydra's compose API, for notebooks and scripts."""

from importlib import import_module
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig

from cochsep.cli.composing import Files, prepare
from cochsep.cli.sources import CONF
from cochsep.cli.verbs import resolved, run_verb


class _Composer(Hydra):
    """Chooses the loader anew for each config, since each may be of another verb and task."""

    files: Files

    def compose_config(
        self, config_name: str | None, overrides: list[str], *rest: Any, **options: Any
    ) -> DictConfig:
        loader, overrides = prepare(str(config_name), overrides, self.files)
        self.config_loader = loader
        return super().compose_config(loader.name, overrides, *rest, **options)


class initialize(hydra.initialize_config_dir):  # noqa: N801
    """Let ``hydra.compose(VERB, overrides)`` give the config that the command would run with.

    As with Hydra's own ``initialize``, call it once or use it in a ``with`` block.

    Args:
        config_dir: A folder of your own configs, as for ``--config-dir``.
        config_name: A config of your own to start from, as for ``--config-name``.

    Example:
        >>> with initialize():
        ...     config = hydra.compose("train", ["task=stops", "recipe=paper"])
        >>> config.bank.channels
        150
    """

    def __init__(self, config_dir: str | Path | None = None, config_name: str | None = None):
        super().__init__(str(CONF), version_base="1.3")
        composer = _Composer("cochsep", GlobalHydra.instance().config_loader())
        composer.files = Files(config_name, None, [str(config_dir)] if config_dir else [])
        GlobalHydra.instance().hydra = composer


def run(verb: str, config: DictConfig) -> object:
    """Run a verb as the command does.

    Args:
        verb: Such as ``"train"``.
        config: What ``hydra.compose`` gave for that verb, with any changes.

    Returns:
        The score that ranks the task for ``train``, ``evaluate`` and ``study``; otherwise None.

    Raises:
        CochsepError: For whatever the command reports in one line.

    Example:
        >>> with initialize():
        ...     config = hydra.compose("report", ["input=nowhere"])
        >>> run("report", config)
        Traceback (most recent call last):
        cochsep.errors.ConfigError: nowhere: does not exist.
    """
    values = resolved(config)
    loader, _ = prepare(verb, [f"task={values['task']}"] if "task" in values else [], Files())
    known = values.get("recipe") in loader.get_group_options("recipe")
    recipe = loader.recipe(values["recipe"]) if known else values
    return run_verb(verb, values, recipe, load=lambda verb: import_module(f"cochsep.cli.{verb}"))
