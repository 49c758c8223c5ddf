"""Keys that name the user's own code: a ``_target_``, beside the arguments to call it with."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from cochsep.errors import ModelError
from cochsep.settings.checks import require

TARGET = "_target_"
OWN_GROUPS = ("custom", "loss", "optimizer")
TRUST_VARIABLE = "COCHSEP_TRUST"
_DOTTED_NAME = re.compile(r"\w+(\.\w+)+")

Options = Mapping[str, Any]
"""A ``_target_`` and its arguments."""


def require_target(key: str, options: object) -> None:
    """Refuse a group of keys that names no function or class."""
    target = options.get(TARGET) if isinstance(options, Mapping) else None
    named = isinstance(target, str) and bool(_DOTTED_NAME.fullmatch(target))
    require(named, f"{key}.{TARGET}", ascii(target), "a dotted name such as my_module.MyClass")


def require_trust(groups: Iterable[Options]) -> None:
    """Refuse a stored model that names code which the user has not allowed by name."""
    trusted = {name.strip() for name in os.environ.get(TRUST_VARIABLE, "").split(",")}
    targets = sorted({str(options[TARGET]) for options in groups if options})
    if not trusted.issuperset(targets):
        raise ModelError(
            "This model runs code that is not part of cochsep. If you trust it, set the "
            f"environment variable {TRUST_VARIABLE}={','.join(targets)}"
        )
