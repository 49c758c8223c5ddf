"""What a key means to a run, beyond its value: its role, and which verbs take it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import Field, field, fields
from typing import Any, Literal

Role = Literal["setting", "data", "system", "circumstance"]
"""``data`` names recordings or labels, and ``system`` the model or estimates that are scored: both
count by their content. A ``circumstance`` says where or how a job runs, and not what it computes.
"""


def key(
    default: Any = None,
    role: Role = "setting",
    *,
    verbs: Iterable[str] = (),
    factory: Callable[[], Any] | None = None,
) -> Any:
    """Declare a dataclass's field. With ``verbs``, only those take it."""
    metadata = {"role": role, "verbs": tuple(verbs)}
    if factory is None:
        return field(default=default, metadata=metadata)
    return field(default_factory=factory, metadata=metadata)


def no_effect(cause: str, *names: str, when: bool = True) -> dict[str, str]:
    """Make entries of a schema's ``unused``: the keys that the command refuses to change, and why.

    A name stands for all the keys below it. ``cause`` names the key that decides.
    """
    return dict.fromkeys(names if when else (), f"has no effect {cause}")


BY_RECIPE = {"method": "is the recipe's own. Choose another recipe"}


def keys_of(schema: Any, verb: str) -> Iterator[Field[Any]]:
    """List the fields of a dataclass, or of an instance, that a verb takes."""
    return (one for one in fields(schema) if verb in (one.metadata.get("verbs") or (verb,)))


def role_of(one: Field[Any]) -> Role:
    """Give a field's role. One that was not declared with ``key`` is a setting."""
    role: Role = one.metadata.get("role", "setting")
    return role


def is_path(one: Field[Any]) -> bool:
    """Say whether a field's value names files."""
    return role_of(one) == "data" or "Path" in str(one.type)
