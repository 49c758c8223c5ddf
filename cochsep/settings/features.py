"""Which features of a unit the SVMs see."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cochsep.settings.checks import require, require_choice


class FeatureKind(NamedTuple):
    """A built-in feature of a unit."""

    target: str
    """A function or class that is called as a user's own feature is; see ``uses_network``."""
    label: str
    """Its name in the study's tables."""
    uses_pitch: bool = False
    """If false, one result serves every pitch source."""
    uses_network: bool = False
    """If true, it is called with the network's output instead."""
    version: int = 1
    """Raise it when the values change, since stored weights depend on them."""


FEATURES = {
    "pitch": FeatureKind("cochsep.features.built_in.pitch", "6F", uses_pitch=True),
    "gfcc": FeatureKind("cochsep.features.built_in.Gfcc", "GFCC_D"),
    "spectral_gfcc": FeatureKind("cochsep.features.built_in.QuickGfcc", "SGFCC_D"),
    "ams": FeatureKind("cochsep.features.built_in.ams", "AMS_DD"),
    "learned": FeatureKind("cochsep.features.learned.learned_features", "", uses_network=True),
}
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
