"""Which features of a unit the SVMs see."""

import re
from dataclasses import dataclass, field
from typing import Any

from cochsep.settings.checks import require, require_choice

FEATURES = ("pitch", "gfcc", "ams", "learned")
_DOTTED_NAME = re.compile(r"\w+(\.\w+)+")


@dataclass(frozen=True)
class FeatureSettings:
    """The features that each unit's SVM sees: ``names`` in order, then ``custom`` by name.

    Each entry of ``custom`` holds a ``_target_`` and that function's or class's arguments.
    """

    names: list[str] = field(default_factory=lambda: ["pitch", "gfcc"])
    custom: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        some = bool(self.names or self.custom)
        require(some, "features.names", self.names, "a list of one or more features")
        for name in self.names:
            require_choice("features.names", name, FEATURES)
        for name, options in self.custom.items():
            target = options.get("_target_") if isinstance(options, dict) else None
            named = isinstance(target, str) and bool(_DOTTED_NAME.fullmatch(target))
            key = f"features.custom.{name}._target_"
            require(named, key, ascii(target), "a dotted name such as my_module.MyFeature")
