"""The verbs, and the dataclasses whose fields make up the keys of each."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import Field, asdict
from functools import cache
from typing import Any, NamedTuple

from omegaconf import OmegaConf

from cochsep.errors import ConfigError
from cochsep.settings import verbs
from cochsep.settings.checks import parse
from cochsep.settings.keys import is_path, keys_of, role_of
from cochsep.study.settings import StudyData, StudySettings
from cochsep.sweeps.names import differences
from cochsep.tasks import DEFAULT_TASK, TASKS, Task


class Verb(NamedTuple):
    """A verb. ``cli/<verb>.py`` has a ``run`` that takes an instance of each schema."""

    summary: str
    schemas: Callable[[Task], list[type]]


VERBS = {
    "demo": Verb(
        "separate a bundled mixture of two synthetic voices, and score it",
        lambda task: [verbs.DemoKeys],
    ),
    "separate": Verb(
        "separate a file, a folder tree or a list of paths", lambda task: [verbs.SeparateKeys]
    ),
    "features": Verb(
        "write cochleagrams, pitch, GFCCs and other features of the same inputs",
        lambda task: [verbs.FeaturesKeys],
    ),
    "mix": Verb(
        "write seeded mixtures with their sources", lambda task: [verbs.MixKeys, task.settings.Data]
    ),
    "train": Verb(
        "train a model", lambda task: [verbs.TrainKeys, task.settings.Data, task.settings.Settings]
    ),
    "evaluate": Verb(
        "score a model, or another system's estimates",
        lambda task: [verbs.EvaluateKeys, task.settings.Data],
    ),
    "study": Verb(
        "run the 2012 paper's whole study: its figure and tables, beside its numbers",
        lambda task: [verbs.TrainKeys, StudyData, StudySettings],
    ),
    "report": Verb(
        "rank the jobs of a sweep: a table, report.csv and a plot", lambda task: [verbs.ReportKeys]
    ),
    "cache": Verb(
        "show or clear the cache of mixtures, pitch and features", lambda task: [verbs.CacheKeys]
    ),
}


def _owners(verb: str, task: str) -> dict[str, type]:
    """Give each key to the first schema that has it."""
    owners: dict[str, type] = {}
    for schema in VERBS[verb].schemas(Task(task)):
        for one in keys_of(schema, verb):
            owners.setdefault(one.name, schema)
    return owners


@cache
def defaults(verb: str, task: str) -> dict[str, Any]:
    """Give a verb's keys as plain values, since Hydra cannot override frozen dataclasses."""
    owners = _owners(verb, task)
    nodes: dict[type, Any] = {
        schema: OmegaConf.to_container(OmegaConf.structured(schema))
        for schema in set(owners.values())
    }
    values = {name: nodes[schema][name] for name, schema in owners.items()}
    if values.get("task", task) not in (task, "???"):
        raise ConfigError(f"task={task} has no verb {verb}.")
    values |= {"task": task} if "task" in values else {}
    plain: dict[str, Any] = json.loads(json.dumps(values, default=str))
    return plain


def literal(value: Any) -> Any:
    """Escape resolved values, so that OmegaConf takes no ``${`` in them for an interpolation."""
    if isinstance(value, Mapping):
        return {name: literal(one) for name, one in value.items()}
    if isinstance(value, list):
        return [literal(one) for one in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def parse_keys(verb: str, values: Mapping[str, Any]) -> list[Any]:
    """Check a job's keys, and give an instance of each of the verb's schemas."""
    task, values = values.get("task", DEFAULT_TASK), literal(values)
    owners = _owners(verb, task)
    for name in values.keys() - owners.keys():
        raise ConfigError(f"{name} is not a setting.")
    return [
        parse(schema, {name: value for name, value in values.items() if owners[name] is schema})
        for schema in VERBS[verb].schemas(Task(task))
    ]


def checked_values(verb: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Give a job's keys as the verb will use them, and as its ``run.json`` stores them."""
    parts = parse_keys(verb, values)
    if verb == "train":
        parts[2] = parts[1].for_training(parts[2])
    checked: dict[str, Any] = {}
    for part in reversed(parts):
        plain = asdict(part)
        checked |= {one.name: plain[one.name] for one in keys_of(part, verb)}
    return dict(json.loads(json.dumps(checked, default=str)))


def refuse_unused(job: Sequence[Any], values: Mapping[str, Any], recipe: Mapping[str, Any]) -> None:
    """Refuse a key that was changed, though a schema's ``unused`` says that it has no effect."""
    for part in job:
        for prefix, reason in getattr(part, "unused", {}).items():
            for name in differences(values, recipe):
                if f"{name}.".startswith(f"{prefix}."):
                    raise ConfigError(f"{name} has no effect {reason}.")


def _every_key() -> Iterator[Field[Any]]:
    for name, verb in VERBS.items():
        for schema in {schema for task in TASKS for schema in verb.schemas(Task(task))}:
            yield from keys_of(schema, name)


PATH_KEYS = frozenset(one.name for one in _every_key() if is_path(one))
CIRCUMSTANCES = frozenset(one.name for one in _every_key() if role_of(one) == "circumstance")
"""The keys that say where and how a job runs, and not what it computes."""
