"""Compose a verb's config. The task decides what keys there are, so it is found first."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from cochsep.cli.arguments import task_of_model, with_quoted_paths
from cochsep.cli.inheritance import inherit
from cochsep.cli.keys import VERBS, defaults
from cochsep.cli.sources import BUILT_IN, PRESETS, Sources, is_experiment, search_path
from cochsep.errors import ConfigError
from cochsep.settings.checks import literal, require_choice
from cochsep.sweeps.names import differences, flatten
from cochsep.tasks import DEFAULT_TASK, TASKS, require_task

_ONE_TASK = "task cannot be swept, since each has its own keys. Run one at a time."
_FIXED = {
    "job.chdir": (False, "paths are relative to the folder that the command is run in"),
    "output_subdir": (None, "a finished run stores its config in .hydra"),
    "sweep.subdir": (".", "a job's folder is named by its settings"),
}


class Files(NamedTuple):
    """What ``--config-name``, ``--config-path`` and ``--config-dir`` say."""

    name: str | None = None
    path: str | None = None
    folders: Sequence[str] = ()


def as_typed(node: Any) -> Any:
    """Give a config as plain values, with its interpolations left as they are."""
    return OmegaConf.to_container(node)


def typed_keys(overrides: Sequence[str]) -> dict[str, str]:
    """Give the last value that was typed for each key."""
    return dict(override.lstrip("+").partition("=")[::2] for override in overrides)


def _in_hydras_terms(override: str, groups: Sequence[str]) -> str:
    key, _, value = override.partition("=")
    if (group := key.lstrip("+").partition(".")[0]) in PRESETS:
        # Turn launcher= and sweeper= into Hydra's own keys, which are not part of a job's config.
        return override.replace(group, f"hydra{'.' if '.' in key else '/'}{group}", 1)
    if key == "features" and key in groups and value.startswith("["):
        return f"features.names={value}"  # Hydra would keep only the last of a list of options.
    return override.removeprefix("+") if key == "+experiment" else override


class Loader(ConfigLoaderImpl):
    """Hydra's loader for one verb and task. Launchers copy it to their jobs."""

    def __init__(self, verb: str, task: str, files: Files) -> None:
        self.verb, self.task, self.name = verb, task, files.name or verb
        self.config_search_path = search_path(task, files.path, files.folders)
        self.repository = self.sources = Sources(self.config_search_path, verb, task, self.name)
        self.has_files = any(files)
        self._plugins: dict[str, Any] = {}
        self._recipes: dict[str | None, dict[str, Any]] = {}

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> Any:
        overrides = [_in_hydras_terms(override, self.sources.groups) for override in overrides]
        return super()._parse_overrides_and_create_caching_repo(config_name, overrides)

    def part(self, name: str, overrides: Sequence[str], *, experiments: bool) -> dict[str, Any]:
        """Merge only a config's experiment files or, without ``experiments``, all the others."""
        parsed, files = self._parse_overrides_and_create_caching_repo(name, list(overrides))
        first = [
            f"{one.get_key_element()}={next(iter(one.sweep_string_iterator()))}"
            if one.is_discrete_sweep()
            else one.input_line
            for one in parsed
        ]
        listed = [
            one
            for one in self.compute_defaults_list(name, first, RunMode.MULTIRUN).defaults
            if not (path := str(one.config_path)).startswith("hydra/")
            and is_experiment(path, files.load_config(path)) == experiments
        ]
        return dict(as_typed(self._compose_config_from_defaults_list(listed, files)))

    def recipe(self, name: str | None) -> dict[str, Any]:
        """Give the keys as they are when nothing but the recipe is chosen."""
        if not self.sources.groups:
            return self.sources.keys
        if name not in self._recipes:
            choice = [f"recipe={name}"] if name and "recipe" in self.sources.groups else []
            self._recipes[name] = self.part("verb", choice, experiments=False)
        return self._recipes[name]

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *rest: Any, **options: Any
    ) -> DictConfig:
        """Compose, and make ``output`` and Hydra's folders agree."""
        config = super().load_configuration(config_name, overrides, *rest, **options)
        if config_name is None:  # For --hydra-help.
            return config
        hydra, typed = config.hydra, typed_keys(overrides)
        for key, (value, reason) in _FIXED.items():
            if OmegaConf.select(hydra, key, throw_on_resolution_failure=False) != value:
                raise ConfigError(f"hydra.{key} cannot be changed: {reason}.")
        if "task" in self.sources.keys and config.get("task") != self.task:
            raise ConfigError(_ONE_TASK)
        if "recipe" in self.sources.groups and hydra.runtime.choices.get("recipe"):
            config.recipe = hydra.runtime.choices.recipe
        self._refuse_undone_choices(config_name, overrides)
        if self.verb == "train":
            in_files = self.has_files or "experiment" in typed
            filed = self.part(config_name, overrides, experiments=True) if in_files else {}
            inherit(config, self.task, self.recipe(config.get("recipe")), {*typed, *flatten(filed)})
        if "output" in self.sources.keys:
            self._agree_on_output(config, typed)
        hydra.run.dir = "."  # Or Hydra would make it, even for a run that is refused.
        return config

    def _refuse_undone_choices(self, name: str, overrides: list[str]) -> None:
        """Refuse a typed group, such as ``recipe=``, whose keys a config file all overrides."""
        typed = typed_keys(overrides)
        for group in (one for one in self.sources.groups if self.has_files and one in typed):
            option = self.sources.load_config(f"{group}/{typed[group]}")
            if option is None:  # It is swept, and each job is checked.
                continue
            own = flatten(self.part(name, overrides, experiments=True))
            others = [one for one in overrides if typed_keys([one]).keys() != {group}]
            chosen, usual = (self.part(name, one, experiments=False) for one in (overrides, others))
            prefix = "" if option.header["package"] == "_global_" else f"{group}."
            changed = differences(chosen, usual).keys() | flatten(as_typed(option.config), prefix)
            changed -= {"recipe"}
            undone = changed & differences(own, chosen).keys()
            if undone and changed <= own.keys() and (group != "recipe" or chosen != usual):
                raise ConfigError(
                    f"{group}={typed[group]} would have no effect: your config file sets all that "
                    f"it does, such as {min(undone)}. Type those keys, or take them from the file."
                )

    def _agree_on_output(self, config: DictConfig, typed: dict[str, str]) -> None:
        """Make ``output`` and Hydra's run folder the same. A typed value wins over a file's."""
        mode = "sweep" if config.hydra.mode == RunMode.MULTIRUN else "run"
        key, node = f"hydra.{mode}.dir", config.hydra[mode]
        output = dict(config.items_ex(resolve=False)).get("output", "???")
        if "output" in typed and typed.get(key, typed["output"]) != typed["output"]:
            raise ConfigError(f"output= and {key}= are the same setting. Give one.")
        free = output == self.sources.keys["output"] or "${hydra" in str(output) or key in typed
        if free and as_typed(node)["dir"] != "${output}":
            # A sweep's jobs must all see the time at which it started.
            config.output = "${hydra:sweep.dir}" if mode == "sweep" else literal(node.dir)
        else:
            node.dir = "${output}"

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        """Compose one job of a sweep, whose launcher and sweeper have been set up already."""
        config = super().load_sweep_config(master_config, sweep_overrides)
        for group, started in self._plugins.items():
            if as_typed(config.hydra[group]) != started:
                raise ConfigError(
                    f"A swept config cannot choose or change the {group}, which serves the whole "
                    f"sweep. Type {group}= instead, or put it in a file that is not swept."
                )
        return config

    def note_plugins(self, config: DictConfig) -> None:
        """Remember the launcher and sweeper that a sweep starts with."""
        self._plugins = {group: as_typed(config.hydra[group]) for group in PRESETS}


def _absolute(place: str) -> str:
    if "://" not in place and not Path(place).is_dir():
        raise ConfigError(f"{place}: is not a folder of configs.")
    return place if "://" in place else str(Path(place).absolute())


def _located(files: Files) -> Files:
    """Resolve config folders from the working folder. The name may be a file's path."""
    name, path, folders = files
    if name and path is None and name.endswith(".yaml") and Path(name).is_file():
        path, name = os.path.split(name)
        path = path or "."
    absolute = [_absolute(folder) for folder in folders]
    return Files(name and name.removesuffix(".yaml"), path and _absolute(path), absolute)


def _replayed(files: Files) -> tuple[Files, list[str]]:
    """Take a sweep's ``multirun.yaml`` as the command that it records."""
    file = Path(files.path or next(iter(files.folders), ""), "multirun.yaml")
    if files.name != "multirun" or not file.is_file():
        return files, []
    try:
        hydra = as_typed(OmegaConf.load(file))["hydra"]
        places = {one["provider"]: one["path"] for one in hydra["runtime"]["config_sources"]}
        typed = [*hydra["overrides"]["hydra"], *hydra["overrides"]["task"], "hydra.mode=MULTIRUN"]
    except (LookupError, TypeError):  # A user's own file of that name.
        return files, []
    folders = [places["command-line"]] if "command-line" in places else []
    path = places.get("main") if BUILT_IN in places else None
    return Files(hydra["job"]["config_name"], path, folders), typed


def _in_files(verb: str, files: Files, overrides: Sequence[str]) -> dict[str, Any] | None:
    """Read what the user's files set. They may choose from the groups of any one task."""
    typed, errors = typed_keys(overrides), []
    if not any(files) and not {"experiment", "hydra.searchpath"} & typed.keys():
        return None
    for task in [typed["task"]] if "task" in typed else TASKS:
        try:
            loader = Loader(verb, task, files)
            return flatten(loader.part(loader.name, overrides, experiments=True))
        except (HydraException, ConfigError) as error:
            errors.append(error)
    raise errors[0]


def _check_plugin_keys(typed: dict[str, str], multirun: bool, has_files: bool) -> None:
    """Refuse keys of a launcher or sweeper that would not be used."""
    for key in typed:
        if (group := key.partition(".")[0]) in PRESETS and not multirun:
            raise ConfigError(f"{key}= goes with -m.")
        if key in PRESETS:
            require_choice(key, typed[key], PRESETS[key])
        elif group in PRESETS and not has_files and not {group, f"hydra/{group}"} & typed.keys():
            raise ConfigError(f"{key}= goes with {group}=.")


def prepare(
    verb: str, overrides: Sequence[str], files: Files, multirun: bool = False
) -> tuple[Loader, list[str]]:
    """Give a command's loader and overrides. For a sweep, they end in ``hydra.mode=MULTIRUN``."""
    if verb not in VERBS:
        raise ConfigError(f"'{verb}' is not a verb. Choose from: {', '.join(VERBS)}.")
    files, recorded = _replayed(_located(files))
    recorded = [one for one in recorded if not typed_keys([one]).keys() & typed_keys(overrides)]
    typed = typed_keys([*recorded, *overrides])
    if "," in typed.get("task", ""):
        raise ConfigError(_ONE_TASK)
    require_task(typed.get("task", DEFAULT_TASK))
    unswept = [*recorded, *with_quoted_paths(overrides, False)]
    in_files = _in_files(verb, files, unswept)
    asked = (in_files or {}) | typed
    model = str(asked.get("model") or "")
    task = asked.get("task") or next((t for t in TASKS if t == task_of_model(model)), DEFAULT_TASK)
    require_task(task)
    if "task" in asked and "task" not in defaults(verb, task):
        raise ConfigError(f"task is not a setting of {verb}.")
    loader = Loader(verb, task, files)
    multirun = multirun or str(asked.get("hydra.mode")).upper().endswith("MULTIRUN")
    if in_files is not None and not multirun:  # Any file may set it, such as one in hydra/.
        multirun = Hydra(verb, loader).get_mode(loader.name, unswept) == RunMode.MULTIRUN
    _check_plugin_keys(typed, multirun, in_files is not None)
    if multirun:  # A sweep's folder stands for its models, in a file too.
        models = [f"model={model}"] if model and "model" not in typed else []
        overrides = [*models, *overrides, "hydra.mode=MULTIRUN"]
    return loader, [*recorded, *with_quoted_paths(overrides, multirun)]
