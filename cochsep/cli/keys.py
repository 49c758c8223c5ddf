"""The verbs, and the dataclasses whose fields make up the keys of each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, fields
from functools import cache
from typing import Any, NamedTuple

from omegaconf import OmegaConf

from cochsep.errors import ConfigError
from cochsep.settings import verbs
from cochsep.settings.checks import literal, parse
from cochsep.settings.keys import is_path, keys_of, not_taken, role_of
from cochsep.store.requests import Keys, plain
from cochsep.study.settings import StudyData, StudySettings
from cochsep.sweeps.names import below, flatten, replaced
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
        "rank the jobs of a sweep, or make a page that plays separated files",
        lambda task: [verbs.ReportKeys],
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
def _left_out(verb: str, task: str) -> dict[str, bool]:
    """Give the schemas' fields that the verb does not accept, and whether each is retired."""
    schemas, found = VERBS[verb].schemas(Task(task)), dict[str, bool]()
    for schema in [*schemas, Task(task).settings.Settings]:
        # If a schema excludes one of its own fields, the next schema may still take that name.
        own = {one.name for one in fields(schema)} if schema in schemas else set()
        found |= {name: gone for name, gone in not_taken(schema, verb).items() if name not in own}
    return found


@cache
def _fields(verb: str, task: str) -> dict[str, Any]:
    """Give the defaults as plain values, since Hydra cannot override frozen dataclasses."""
    owners = _owners(verb, task)
    nodes: dict[type, Any] = {
        schema: OmegaConf.to_container(OmegaConf.structured(schema))
        for schema in set(owners.values())
    }
    values = {name: nodes[schema][name] for name, schema in owners.items()}
    if values.get("task", task) not in (task, "???"):
        raise ConfigError(f"task={task} has no verb {verb}.")
    return dict(plain(values | ({"task": task} if "task" in values else {})))


def keys_only(verb: str, task: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Remove from a config the fields that the verb does not accept as keys."""
    return replaced(values, _left_out(verb, task), {})


@cache
def defaults(verb: str, task: str) -> dict[str, Any]:
    """Give a verb's keys, with their defaults."""
    return keys_only(verb, task, _fields(verb, task))


def parse_keys(verb: str, values: Mapping[str, Any]) -> list[Any]:
    """Check a job's keys, and give an instance of each of the verb's schemas."""
    task, values = values.get("task", DEFAULT_TASK), literal(values)
    owners, usual = _owners(verb, task), flatten(_fields(verb, task))
    # The config that an earlier release stored may list fields that are no longer keys.
    changed = [name for name, value in flatten(values).items() if value != usual.get(name)]
    left_out = [name for name, is_retired in _left_out(verb, task).items() if not is_retired]
    for name in [*values.keys() - owners.keys(), *below(changed, left_out).values()]:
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
    return dict(plain(Keys(verb, parts).values))


def _every_key() -> Iterator[Field[Any]]:
    for name, verb in VERBS.items():
        for schema in {schema for task in TASKS for schema in verb.schemas(Task(task))}:
            yield from keys_of(schema, name)


PATH_KEYS = frozenset(one.name for one in _every_key() if is_path(one))
MODEL_KEYS = ("model", "start", "unvoiced")
"""The keys that name a model's folder."""
LIST_KEYS = frozenset(one.name for one in _every_key() if is_path(one) and one.type is Any)
CIRCUMSTANCES = frozenset(one.name for one in _every_key() if role_of(one) == "circumstance")
"""The keys that say where and how a job runs, and not what it computes."""
