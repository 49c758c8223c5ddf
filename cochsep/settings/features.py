"""Which features of a unit the SVMs see."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cochsep.settings.checks import require, require_choice
from cochsep.settings.own_code import require_target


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
EXTRACTED = {
    "cochleagram": FeatureKind("cochsep.features.built_in.cochleagram", ""),
    "gf": FeatureKind("cochsep.features.built_in.GfFeature", ""),
    "frame_gfcc": FeatureKind("cochsep.features.built_in.FrameGfccFeature", ""),
    "correlogram": FeatureKind("cochsep.features.built_in.correlogram", ""),
} | {name: kind for name, kind in FEATURES.items() if not kind.uses_network}
"""What ``cochsep features`` offers. Frames are each result's third axis, and may be its last."""
DEFAULT_EXTRACTED = ("cochleagram", "pitch", "gfcc")


def extracted_names(asked: object) -> list[str]:
    """Check one name of ``EXTRACTED`` or a list of them, and put them in that table's order."""
    listed = asked if isinstance(asked, list | tuple | set) else [asked]
    names = [str(name).lower() for name in listed]
    require(bool(names), "features", "[]", "at least one feature")
    for name in names:
        require_choice("features", name, EXTRACTED)
    return [name for name in EXTRACTED if name in names]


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
            require_target(f"features.custom.{name}", options)
