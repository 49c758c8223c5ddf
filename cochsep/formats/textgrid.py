"""Read the interval tiers of a TextGrid, in each form that Praat saves.

The text forms are read here because praatio, the usual library, knows nothing of the chronological
one, and takes a file that was cut short for a whole one. The binary form is left to Praat itself.
"""

import math
import re
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from cochsep.errors import CorpusError
from cochsep.formats.text import read_lines

_BINARY = b"ooBinaryFile\x08TextGrid"
_CONVERT = "import sys, parselmouth; parselmouth.read(sys.argv[1]).save(sys.argv[1], 'SHORT_TEXT')"
_PRAAT_TIMEOUT_S = 60
_CHRONOLOGICAL = "Praat chronological TextGrid text file"
# Praat reads a TextGrid as a stream of strings and numbers, and skips the rest.
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|\[\d*\]|!.*|(?<==)\s*([^\s"]+)|(?<!\S)([-+.\d]\S*)')


class LabelledInterval(NamedTuple):
    """A label as it is written. ``place`` says where, for messages."""

    place: str
    start_s: float
    end_s: float
    text: str


class Tier(NamedTuple):
    """A named row of labels. Those of a point tier end where they start."""

    name: str
    has_intervals: bool
    intervals: list[LabelledInterval]


class _Tokens:
    """The strings and numbers of a TextGrid's text."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text, self._position, self._line = path, text, 0, 1
        self._matches = (match for match in _TOKEN.finditer(text) if match.lastindex)
        self.coming = next(self._matches, None)

    def refuse(self, expected: str) -> CorpusError:
        return CorpusError(f"{self._path}, line {self._line}: {expected} should come here.")

    def _next(self, expected: str) -> re.Match[str]:
        match, self.coming = self.coming, next(self._matches, None)
        position = len(self._text) if match is None else match.start(match.lastindex or 0)
        self._line += self._text.count("\n", self._position, position)
        self._position = position
        if match is None:
            raise self.refuse(f"the file ends, but {expected}")
        return match

    def string(self) -> str:
        value = self._next("a quoted text")[1]
        if value is None or ("\n" in value and "=" in value):  # A lost quote swallows lines.
            raise self.refuse("a quoted text")
        return value.replace('""', '"')

    def number(self) -> float:
        match = self._next("a number")
        try:
            value = float(match[2] or match[3] or "")
        except ValueError as error:
            raise self.refuse("a number") from error
        if not math.isfinite(value):
            raise self.refuse("a number")
        return value

    def tier(self) -> tuple[Tier, float]:
        """Read a tier's heading, and give the time at which it ends."""
        has_intervals, name = self.string() == "IntervalTier", self.string()
        _, end_s = self.number(), self.number()
        return Tier(name, has_intervals, []), end_s

    def add_to(self, tier: Tier) -> None:
        start_s, place = self.number(), f"line {self._line}"
        end_s = self.number() if tier.has_intervals else start_s
        tier.intervals.append(LabelledInterval(place, start_s, end_s, self.string()))

    def finish(self) -> None:
        if self.coming is not None:
            self._next("")
            raise self.refuse("going by the sizes given above, the end of the file")


def _tier_by_tier(tokens: _Tokens, count: int) -> list[Tier]:
    tiers = []
    for _ in range(count):
        tiers.append(tokens.tier()[0])
        for _ in range(int(tokens.number())):
            tokens.add_to(tiers[-1])
    tokens.finish()
    return tiers


def _in_order_of_time(tokens: _Tokens, count: int) -> list[Tier]:
    headings = [tokens.tier() for _ in range(count)]
    while tokens.coming is not None:
        if (number := tokens.number()) not in range(1, count + 1):
            raise tokens.refuse("the number of a tier")
        tokens.add_to(headings[int(number) - 1][0])
    for tier, end_s in headings:  # This form states no sizes, but intervals fill their tier.
        if tier.has_intervals and not any(one.end_s > end_s - 0.001 for one in tier.intervals):
            raise tokens.refuse(f"the file ends, but the rest of the tier {tier.name!r}")
    return [tier for tier, _ in headings]


def _from_text(path: Path, lines: list[str]) -> list[Tier]:
    tokens = _Tokens(path, "\n".join(lines))
    form = tokens.string()
    if form != _CHRONOLOGICAL and not (
        form.startswith("ooTextFile") and tokens.string() == "TextGrid"
    ):
        raise tokens.refuse("the header of a TextGrid")
    _, _, count = tokens.number(), tokens.number(), int(tokens.number())
    return (_in_order_of_time if form == _CHRONOLOGICAL else _tier_by_tier)(tokens, count)


@lru_cache(2**14)  # A job reads each file several times.
def _as_text(content: bytes) -> str | None:
    """Have Praat convert its binary form, in a process of its own: a damaged file can crash it."""
    with TemporaryDirectory(prefix="cochsep-") as folder, suppress(subprocess.SubprocessError):
        (path := Path(folder, "grid")).write_bytes(content)
        command = [sys.executable, "-P", "-c", _CONVERT, str(path)]
        subprocess.run(command, capture_output=True, check=True, timeout=_PRAAT_TIMEOUT_S)
        return "\n".join(read_lines(path))
    return None


def _from_binary(path: Path) -> list[Tier]:
    if find_spec("parselmouth") is None:
        raise CorpusError(
            f"{path}: is in Praat's binary form. In Praat, choose Save > Save as text file; or "
            "run `pip install praat-parselmouth`, which reads it."
        )
    if (text := _as_text(path.read_bytes())) is None:
        raise CorpusError(f"{path}: Praat cannot read it, so it is cut short or damaged.")
    tiers = _from_text(path, [text])
    for tier in tiers:
        numbered = enumerate(tier.intervals, 1)
        tier.intervals[:] = [one._replace(place=f"interval {n}") for n, one in numbered]
    return tiers


def read_tiers(path: Path) -> list[Tier]:
    """Read the long, short, chronological or binary form, and leave out the point tiers."""
    with path.open("rb") as file:
        is_binary = file.read(len(_BINARY)) == _BINARY
    tiers = _from_binary(path) if is_binary else _from_text(path, read_lines(path))
    return [tier for tier in tiers if tier.has_intervals]
