"""What can be written for a recording, and where it goes in the output folder."""

from collections.abc import Collection
from dataclasses import dataclass

from cochsep.formats.audio import FORMATS
from cochsep.outputs.kinds import OUTPUTS, audio_output, pitch_output
from cochsep.outputs.result import Output
from cochsep.settings.checks import require, require_choice

LAYOUTS = ("folders", "librimix")


@dataclass(frozen=True)
class Layout:
    """The files of a model with these ``sources``, of which the last is ``rest``.

    ``optional`` names the sources that only some results have, such as ``talker3``. They are saved
    whenever the last source before ``rest`` is.
    """

    sources: tuple[str, ...]
    layout: str = "folders"
    format: str = "wav32"
    optional: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_choice("layout", self.layout, LAYOUTS)
        require_choice("format", self.format, FORMATS)

    @property
    def all_sources(self) -> tuple[str, ...]:
        """Every source that a result may have, in order."""
        return (*self.sources[:-1], *self.optional, *self.sources[-1:])

    def items(self, save: Collection[str]) -> list[str]:
        """Check ``save=``, and spell out ``audio`` as the sources that every result has."""
        require(bool(save), "save", "[]", "at least one thing")
        offered = ["audio", *self.all_sources, *OUTPUTS]
        if self.sources:  # Features come from a verb of their own.
            offered.remove("features")
        for item in save:
            require_choice("save", item.lower(), offered)
        asked = {item.lower() for item in save}
        asked |= set(self.sources) if "audio" in asked else set()
        asked |= {"analysis"} if "decisions" in asked else set()
        asked |= {self.sources[-2]} if asked.intersection(self.optional) else set()
        return [item for item in (*self.all_sources, *OUTPUTS) if item in asked]

    def items_of(self, items: Collection[str], sources: Collection[str]) -> list[str]:
        """Give the ``items`` for one result, with the optional sources that it has."""
        saved = set(items).difference(self.optional)
        if self.optional and self.sources[-2] in saved:
            saved |= set(sources).intersection(self.optional)
        return [item for item in (*self.all_sources, *OUTPUTS) if item in saved]

    def outputs(self, items: Collection[str], pitch_rows: int = 2) -> list[Output]:
        """Give each item's ``Output``."""
        suffix, rows = (
            FORMATS[self.format].suffix,
            OUTPUTS | {"pitchtier": pitch_output(pitch_rows)},
        )
        return [rows.get(item) or audio_output(item, suffix) for item in items]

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
        return f"{self.folder_of(kind)}/{name}.{suffix}"

    def folder_of(self, kind: str) -> str:
        """Name a source's lists and its folder. LibriMix's format calls ``talker1`` ``s1``."""
        number = kind.removeprefix("talker")
        return f"s{number}" if self.layout == "librimix" and number.isdecimal() else kind
