"""The config files that Hydra sees for one verb and task."""

from collections.abc import Sequence
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, cast

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import GroupDefault, InputDefault
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, ListConfig, OmegaConf
from yaml import safe_load

from cochsep.cli.keys import defaults
from cochsep.errors import ConfigError, DependencyError

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Inside an installed package, and beside the package in a checkout."""
PRESETS = {
    "launcher": {"joblib": "joblib", "slurm": "submitit_slurm"},
    "sweeper": {"optuna": "optuna"},
}
"""The plugin's config that each file in ``conf/launcher`` and ``conf/sweeper`` changes."""
BUILT_IN = "cochsep"


def search_path(task: str, path: str | None, folders: Sequence[str]) -> ConfigSearchPath:
    """Order the places. A user's copy of an experiment is found before the original."""
    found = create_config_search_path(path)
    own = [(BUILT_IN, CONF / task)] if (CONF / task).is_dir() else []
    for provider, place in (*own, *(("command-line", one) for one in folders), (BUILT_IN, CONF)):
        found.prepend(provider, str(place), SearchPathQuery(provider="schema"))
    return found


@cache
def options(task: str, group: str) -> dict[str, Any]:
    """Give the values of a group's keys under each bundled option that sets only that group."""
    usual, files = defaults("train", task)[group], CONF.glob(f"{task}/{group}/*.yaml")
    texts = {file.stem: file.read_text(encoding="utf-8") for file in files}
    return {name: usual | safe_load(text) for name, text in texts.items() if "@package" not in text}


class Sources(ConfigRepository):
    """Hydra's config files, plus ``keys`` from the dataclasses and the verb's own defaults."""

    def __init__(self, places: ConfigSearchPath, verb: str, task: str, primary: str) -> None:
        super().__init__(places)
        self.verb, self.primary, self.keys = verb, primary, defaults(verb, task)
        file = CONF / task / f"{verb}.yaml"
        self._own = safe_load(file.read_bytes()) if file.exists() else {}
        self._base = self._own.pop("defaults", ["keys", "command"])
        self.groups = [name for one in self._base if isinstance(one, dict) for name in one]
        shown = {*self.groups, "experiment", *(PRESETS if "output" in self.keys else ())}
        folders = (one.name for top in (CONF, CONF / task) for one in top.glob("*") if one.is_dir())
        self._hidden = {name for name in folders if name not in shown}

    def __deepcopy__(self, memo: object) -> "Sources":
        """Copy shallowly. Hydra copies this for every lookup, but only replaces its sources."""
        return copy(self)

    def group_exists(self, config_path: str) -> bool:
        """Hide other verbs' groups, since for most verbs ``recipe`` is a plain key."""
        return config_path not in self._hidden and super().group_exists(config_path)

    def config_exists(self, config_path: str) -> bool:
        """Count the configs that have no file."""
        return config_path in ("verb", self.verb) or super().config_exists(config_path)

    def get_group_options(
        self, group_name: str, results_filter: ObjectType | None = ObjectType.CONFIG
    ) -> list[str]:
        """Hide other verbs' groups and experiments. An experiment's name starts with its verb."""
        found = super().get_group_options(group_name, results_filter)
        if group_name == "experiment":
            others = {one.stem for one in CONF.glob("experiment/*")}
            return [one for one in found if one not in others or one.startswith(f"{self.verb}_")]
        if group_name in self._hidden:
            return []
        return found if group_name else [one for one in found if one not in self._hidden]

    def load_config(self, config_path: str) -> ConfigResult | None:
        """Read a file, or make the config that its name stands for."""
        *parents, name = config_path.split("/")
        if config_path in ("keys", "verb"):
            return self._made(*((self.keys, []) if name == "keys" else (self._own, self._base)))
        if len(parents) == 2 and name.removeprefix("plugin_") in PRESETS.get(parents[1], ()):
            return self._preset(parents[1], name)
        found = super().load_config(config_path)
        if config_path == self.verb and (found is None or found.provider == BUILT_IN):
            found = self._made({}, [])
        if found is not None and is_experiment(config_path, found):
            self._build_on_verb(config_path, found)
        return found

    def _entries(self, listed: list[Any]) -> list[InputDefault]:
        return self._create_defaults_list(self.verb, ListConfig(listed))

    def _made(self, values: Any, listed: list[Any]) -> ConfigResult:
        entries = self._entries(listed)
        header: dict[str, str | None] = {"package": None}
        config = DictConfig(values)
        return ConfigResult(BUILT_IN, str(CONF), config, header, entries, is_schema_source=True)

    def _preset(self, group: str, asked: str) -> ConfigResult:
        """Load a preset. Without it, Optuna minimises any score and joblib uses only one GPU."""
        name = asked.removeprefix("plugin_")
        preset = OmegaConf.load(CONF / group / f"{name}.yaml")
        if name == asked:
            return self._made(preset, [f"plugin_{name}", "_self_"])
        plugin: Any = super().load_config(f"hydra/{group}/{PRESETS[group][name]}")
        if plugin is None:
            raise DependencyError(
                f"{group}={name} needs cochsep's {name} extra. Install it with pip."
            )
        for key in OmegaConf.missing_keys(preset):  # Merging would keep the plugin's value.
            plugin.config[key] = "???"
        return cast(ConfigResult, plugin)

    def _build_on_verb(self, path: str, found: ConfigResult) -> None:
        """Base a file on the verb's config, and read ``recipe: paper`` as ``recipe=paper``."""
        config, kept, chosen = found.config, [], {}
        if not isinstance(config, DictConfig):
            raise ConfigError(f"{path}: holds a list. A config holds keys, as in seed: 1.")
        targets = {name: name for name in self.groups} | {one: f"hydra/{one}" for one in PRESETS}
        for entry in found.defaults_list or []:
            if isinstance(entry, GroupDefault) and str(entry.group).lstrip("/") in targets:
                chosen[targets[str(entry.group).lstrip("/")]] = entry.value
            elif getattr(entry, "path", "").lstrip("/") not in (self.verb, "keys", "command"):
                kept.append(entry)
        for name, value in list(config.items_ex(resolve=False)):
            if name in targets and isinstance(value, str):
                chosen[targets[str(name)]] = value
                del config[name]
        first: list[Any] = ["/verb"] if path == self.primary else []
        last: list[Any] = [] if any(entry.is_self() for entry in kept) else ["_self_"]
        if first and not any("experiment" in getattr(entry, "group", "") for entry in kept):
            last.append({"/experiment": None})
        last += [{f"override /{group}": name} for group, name in chosen.items()]
        entries = [*self._entries(first), *kept, *self._entries(last)]
        found.defaults_list = sorted(entries, key=lambda entry: entry.is_override())
        if "/" in path:
            found.header["package"] = "_global_"


def is_experiment(path: str, found: ConfigResult) -> bool:
    """Say whether a config is one of those that set a job's keys from outside any group."""
    group = path.rpartition("/")[0]
    if path in ("keys", "command", "verb") or group.partition("/")[0] in ("hydra", "recipe"):
        return False
    is_global = found.provider != BUILT_IN and found.header["package"] == "_global_"
    return is_global or path.startswith("experiment/") or not group
