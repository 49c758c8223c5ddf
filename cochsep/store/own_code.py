"""Import the user's own feature, metric, network, loss or optimizer, and notice when it changes."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cochsep.errors import ConfigError
from cochsep.settings import TaskSettings
from cochsep.settings.own_code import OWN_GROUPS, TARGET, Options, require_trust
from cochsep.store.digests import code_digest, digest


class OwnCode:
    """The function or class that a group of keys names. Importing it runs the user's module.

    Attributes:
        name: The dotted name that was given.
        label: The group's key and its target, with which messages start.
        target: The function or class.
        arguments: The group's other keys.
    """

    def __init__(self, key: str, options: Options) -> None:
        self.name = str(options.get(TARGET, ""))
        self.label = f"{key} ({self.name})"
        self.arguments = {name: value for name, value in options.items() if name != TARGET}
        try:
            self.target: Any = resolve_name(self.name)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(
                f"{self.label}: cannot be imported ({error}). Install it, or put its folder on "
                "PYTHONPATH."
            ) from error

    def call(self, *inputs: Any, **offered: Any) -> Any:
        """Call the target with ``inputs``, its arguments, and any of ``offered`` that it takes."""
        named = self._signature(self.target).parameters
        arguments = {name: one for name, one in offered.items() if name in named} | self.arguments
        self._check(self.target, *inputs, **arguments)
        return self.target(*inputs, **arguments)

    def as_function(self, inputs: int, **offered: Any) -> Callable[..., Any]:
        """Give a callable that takes ``inputs`` values: an instance, or a bound function."""
        if inspect.isclass(self.target):
            function: Callable[..., Any] = self.call(**offered)
            self._check(getattr(function, "forward", function), *[None] * inputs)
            return function
        self._check(self.target, *[None] * inputs, **self.arguments)
        return partial(self.target, **self.arguments)

    def digest(self) -> str:
        """Hash its source, and any file that an argument names, such as one of weights."""
        code, files = code_digest(self.target, self.name), []
        for value in self.arguments.values():
            with suppress(OSError, ValueError):  # Text that is no path.
                files += [Path(value)] if isinstance(value, str) and Path(value).is_file() else []
        return digest(code, files) if files else code

    def _signature(self, function: Any) -> inspect.Signature:
        if not callable(function):
            raise ConfigError(f"{self.label}: cannot be called. Name a function or a class.")
        with suppress(ValueError):
            return inspect.signature(function)
        return inspect.signature(lambda *inputs, **arguments: None)  # Compiled code declares none.

    def _check(self, function: Any, /, *inputs: Any, **arguments: Any) -> None:
        try:
            self._signature(function).bind(*inputs, **arguments)
        except TypeError as error:
            raise ConfigError(f"{self.label}: cannot be called like this ({error}).") from error


def _groups(settings: TaskSettings, *names: str) -> list[Options]:
    """Give the groups of keys with these names, and those of features, that name any code."""
    features = getattr(getattr(settings, "features", None), "custom", {}).values()
    return list(filter(None, [*features, *(getattr(settings, name, None) for name in names)]))


def _imported(groups: Iterable[Options]) -> Iterator[OwnCode]:
    for options in groups:
        with suppress(ConfigError):  # Building it says what is wrong.
            yield OwnCode("", options)


def custom_code(settings: TaskSettings, *, training: bool = False) -> list[str]:
    """Hash the user's code in a model, so that editing it counts as changing the model.

    The loss and the optimizer are imported and hashed only for ``training``. Otherwise the settings
    are a stored model's, so ``COCHSEP_TRUST`` must allow its code.
    """
    groups = _groups(settings, *(OWN_GROUPS if training else ["custom"]))
    if not training:
        require_trust(groups)
    return sorted(code.digest() for code in _imported(groups))


def source_digests(settings: TaskSettings) -> dict[str, str]:
    """Hash the source of each ``_target_`` of a training, so that a report can show an edit."""
    codes = _imported(_groups(settings, *OWN_GROUPS))
    return {code.name: code_digest(code.target, code.name)[:16] for code in codes}
