"""What can be written for a recording, and where it goes in the output folder."""

from collections.abc import Collection
from dataclasses import dataclass

from cochsep.formats.audio import FORMATS
from cochsep.outputs.kinds import OUTPUTS, audio_output
from cochsep.outputs.result import Output
from cochsep.settings.checks import require, require_choice

LAYOUTS = ("folders", "librimix")
_LIBRIMIX_FOLDERS = {"talker1": "s1", "talker2": "s2"}


@dataclass(frozen=True)
class Layout:
    """The files of a model with these ``sources``, of which the last is ``rest``."""

    sources: tuple[str, ...]
    layout: str = "folders"
    format: str = "wav32"

    def __post_init__(self) -> None:
        require_choice("layout", self.layout, LAYOUTS)
        require_choice("format", self.format, FORMATS)

    def items(self, save: Collection[str]) -> list[str]:
        """Check ``save=``, and spell out ``audio`` as the sources."""
        require(bool(save), "save", "[]", "at least one thing")
        offered = ["audio", *self.sources, *OUTPUTS]
        if self.sources:  # Features come from a verb of their own.
            offered.remove("features")
        for item in save:
            require_choice("save", item.lower(), offered)
        asked = {item.lower() for item in save}
        asked |= set(self.sources) if "audio" in asked else set()
        asked |= {"analysis"} if "decisions" in asked else set()
        return [item for item in (*self.sources, *OUTPUTS) if item in asked]

    def outputs(self, items: Collection[str]) -> list[Output]:
        """Give the row of each item."""
        suffix = FORMATS[self.format].suffix
        return [OUTPUTS.get(item) or audio_output(item, suffix) for item in items]

    def files(self, items: Collection[str]) -> list[str]:
        """Name the files that hold these items, as they are called in a recording's own folder."""
        return list(dict.fromkeys(file for output in self.outputs(items) for file in output.files))

    def paths(self, name: str, items: Collection[str]) -> list[str]:
        """Give the ``path`` of each file that holds these items of the recording ``name``."""
        return [self.path(name, file) for file in self.files(items)]

    def path(self, name: str, file: str) -> str:
        """Place one of the ``files`` of the recording ``name``, relative to the output folder."""
        if self.layout == "folders":
            return f"{name}/{file}"
        kind, suffix = file.split(".")
        return f"{_LIBRIMIX_FOLDERS.get(kind, kind)}/{name}.{suffix}"
