"""What a key means to a run, beyond its value: its role, and when it is not used.

Each dataclass of keys has a property ``unused``, which lists the keys that its job would ignore.
Build it by joining the results of the functions below with ``|``. It may name any key of the job,
and a group's name stands for all its keys. The command refuses these keys, so that none is silently
ignored.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import MISSING, Field, field, fields
from functools import cache
from typing import Any, Literal

Role = Literal["setting", "data", "system", "circumstance"]
"""``data`` names recordings or labels, and ``system`` names the model or estimates to score.

Both are compared by content, and not by path. A ``circumstance``, such as ``device``, says where or
how a job runs, and not what it computes.
"""

VERB_NAMES = (
    "demo",
    "separate",
    "features",
    "mix",
    "train",
    "evaluate",
    "study",
    "report",
    "cache",
)
_NO_SETTING, _RETIRED = "is not a setting", "is no longer a setting"


def key(
    default: Any = None, role: Role = "setting", *, factory: Callable[[], Any] | None = None
) -> Any:
    """Declare a dataclass's field with a role."""
    metadata = {"role": role}
    if factory is None:
        return field(default=default, metadata=metadata)
    return field(default_factory=factory, metadata=metadata)


def no_effect(cause: str, *names: str, when: bool = True) -> dict[str, str]:
    """Declare keys that this job's other settings leave unused. ``cause`` ends the message.

    A sweep accepts such a key if another of its jobs uses it.
    """
    return dict.fromkeys(names if when else (), f"has no effect {cause}")


def not_for(verbs: Collection[str], *names: str) -> dict[str, str]:
    """Declare keys that these verbs never use, and so neither list nor accept."""
    return {f"{verb} {name}": _NO_SETTING for verb in verbs for name in names}


def only_for(verbs: Collection[str], *names: str) -> dict[str, str]:
    """Declare keys that no other verbs list or accept."""
    return not_for([verb for verb in VERB_NAMES if verb not in verbs], *names)


def retired(*names: str) -> dict[str, str]:
    """Declare fields that nothing reads. They stay because they are part of stored models' ids."""
    return dict.fromkeys(not_for(VERB_NAMES, *names), _RETIRED)


BY_RECIPE = {"method": "is the recipe's own. Choose another recipe"}


def default_of(one: Field[Any]) -> Any:
    """Give a field's default, whether it is a value or a factory's."""
    return one.default if one.default_factory is MISSING else one.default_factory()


@cache
def _declared(schema: Any) -> dict[str, str]:
    """Read ``unused`` with every key at its default, skipping the checks for required keys."""
    blank = object.__new__(schema)
    vars(blank).update({one.name: default_of(one) for one in fields(schema)})
    return dict(getattr(blank, "unused", {}))


def not_taken(schema: Any, verb: str) -> dict[str, bool]:
    """Give the fields that a verb does not accept as keys, and whether each is retired."""
    return {
        entry.removeprefix(f"{verb} "): reason == _RETIRED
        for entry, reason in _declared(schema).items()
        if entry.startswith(f"{verb} ")
    }


def keys_of(schema: Any, verb: str) -> Iterator[Field[Any]]:
    """List the fields of a dataclass that a verb takes."""
    return (one for one in fields(schema) if one.name not in not_taken(schema, verb))


def role_of(one: Field[Any]) -> Role:
    """Give a field's role. One that was not declared with ``key`` is a setting."""
    role: Role = one.metadata.get("role", "setting")
    return role


def is_path(one: Field[Any]) -> bool:
    """Say whether a field's value names files."""
    return role_of(one) == "data" or "Path" in str(one.type)
