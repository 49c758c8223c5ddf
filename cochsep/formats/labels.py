"""Phone labels: TIMIT's ``.phn`` files and Praat's TextGrids."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cochsep.errors import CorpusError
from cochsep.formats.text import read_lines
from cochsep.store.atomic import replacing

STOPS = ("p", "t", "k", "b", "d", "g")
LABEL_SUFFIXES = (".phn", ".textgrid")

_TIER_NAME = re.compile(r"(.*[\W_])?(phones?|phonemes?|phn|mau)", re.IGNORECASE)
# Praat reads a TextGrid as a stream of strings and numbers, and skips the rest.
_TOKEN = re.compile(r'"((?:[^"]|"")*)"|\[\d*\]|!.*|(?<==)\s*([^\s"]+)|(?<!\S)([-+.\d]\S*)')


class Phone(NamedTuple):
    """A labelled stretch. Stops are named ``p t k b d g``, whatever the alphabet."""

    start_s: float
    end_s: float
    name: str


def stops_of(phones: Sequence[Phone]) -> list[Phone]:
    """Keep the ``p t k b d g`` segments, in order of time."""
    return sorted(phone for phone in phones if phone.name in STOPS)


def read_labels(path: Path, sample_rate: int, duration_s: float) -> list[Phone]:
    """Read the labels of a recording of this rate and duration. ``.phn`` times are its samples."""
    lines = read_lines(path)  # Praat saves UTF-16 whenever a label is not ASCII.
    is_phn = path.suffix.lower() == ".phn"
    numbered = list(_phn(path, lines, sample_rate) if is_phn else _textgrid(path, "\n".join(lines)))
    if not numbered:
        raise CorpusError(f"{path}: holds no labels.")
    previous_end_s = 0.0
    for line, phone in numbered:
        if not previous_end_s - 0.001 <= phone.start_s <= phone.end_s:
            raise CorpusError(
                f"{path}, line {line}: starts after its own end, or before the last one's."
            )
        if phone.end_s > duration_s + 0.1:
            raise CorpusError(
                f"{path}, line {line}: ends at {phone.end_s:.2f} s, but the recording lasts "
                f"{duration_s:.2f} s. Are the labels for another recording, or another rate?"
            )
        previous_end_s = phone.end_s
    if is_phn and previous_end_s < 0.9 * duration_s - 0.1:
        raise CorpusError(
            f"{path}: ends at {previous_end_s:.2f} s of {duration_s:.2f}. Its times must be "
            f"samples at the recording's own rate, {sample_rate} Hz; if so, label the silence too."
        )
    names = [_plain(phone.name) for _, phone in numbered]
    # Beside lower-case stops, capitals are other sounds, as SAMPA's T and D are.
    cased = not set(names).isdisjoint(STOPS)
    names = [name if cased and name.lower() in STOPS else name.lower() for name in names]
    return [phone._replace(name=name) for (_, phone), name in zip(numbered, names, strict=True)]


def _plain(name: str) -> str:
    """Drop the marks that IPA and X-SAMPA add to a stop. An unreleased one becomes a closure."""
    bare = "".join(c for c in name.strip() if unicodedata.category(c) not in ("Lm", "Mn"))
    bare = re.sub(r"_[^_]+$", "", bare).replace("\N{LATIN SMALL LETTER SCRIPT G}", "g")
    if bare.lower() not in STOPS:
        return name.strip()
    return f"{bare}cl" if "\N{COMBINING LEFT ANGLE ABOVE}" in name or "_}" in name else bare


def _phn(path: Path, lines: list[str], sample_rate: int) -> Iterator[tuple[int, Phone]]:
    started = False
    for number, line in enumerate(lines, 1):
        fields = [field.strip('"') for field in re.findall(r"[^\s,;]+", line)]
        # A title or a header above the labels does not begin the way that a time does.
        timed = any(
            re.match(r"[-+.]?\d", field) for field in fields[: 2 if len(fields) == 3 else 1]
        )
        if not fields or not (started or timed):
            continue
        if len(fields) != 3 or not (fields[0].isdecimal() and fields[1].isdecimal()):
            raise CorpusError(
                f"{path}, line {number}: should be 'start end phone', in whole samples, "
                f"not {line.strip()[:60]!r}."
            )
        started = True
        yield number, Phone(int(fields[0]) / sample_rate, int(fields[1]) / sample_rate, fields[2])


class _Tokens:
    """The strings and numbers of a TextGrid, in its long or its short form."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text, self._position, self.line = path, text, 0, 1
        self._matches = (match for match in _TOKEN.finditer(text) if match.lastindex)

    def refuse(self, expected: str) -> CorpusError:
        return CorpusError(f"{self._path}, line {self.line}: {expected} should come here.")

    def _next(self, expected: str) -> re.Match[str]:
        match = next(self._matches, None)
        position = len(self._text) if match is None else match.start(match.lastindex or 0)
        self.line += self._text.count("\n", self._position, position)
        self._position = position
        if match is None:
            raise self.refuse(f"the file ends, but {expected}")
        return match

    def string(self) -> str:
        value = self._next("a quoted text")[1]
        if value is None or ("\n" in value and "=" in value):  # A lost quote swallows lines.
            raise self.refuse("a quoted text")
        return value

    def number(self) -> float:
        match = self._next("a number")
        try:
            value = float(match[2] or match[3] or "")
        except ValueError as error:
            raise self.refuse("a number") from error
        if not math.isfinite(value):
            raise self.refuse("a number")
        return value

    def finish(self) -> None:
        if (extra := next(self._matches, None)) is not None:
            self.line += self._text.count("\n", self._position, extra.end())
            raise self.refuse("going by the sizes given above, the end of the file")


def _textgrid(path: Path, text: str) -> list[tuple[int, Phone]]:
    tokens = _Tokens(path, text)
    if not tokens.string().startswith("ooTextFile") or tokens.string() != "TextGrid":
        raise tokens.refuse("the header of a TextGrid saved as text")
    tiers: list[tuple[str, list[tuple[int, Phone]]]] = []
    for _ in range(int([tokens.number() for _ in range(3)][-1])):
        intervals, name = tokens.string() == "IntervalTier", tokens.string()
        entries = []
        for _ in range(int([tokens.number() for _ in range(3)][-1])):
            start_s, line = tokens.number(), tokens.line
            entries.append(
                (line, Phone(start_s, tokens.number() if intervals else start_s, tokens.string()))
            )
        tiers += [(name, entries)] * intervals
    tokens.finish()
    named = [tier for tier in tiers if _TIER_NAME.fullmatch(tier[0].strip())]
    named = named or [tier for tier in tiers if not re.search("word|ort", tier[0], re.IGNORECASE)]
    if len(named) != 1:
        raise CorpusError(f"{path}: needs exactly one interval tier named 'phones'.")
    return named[0][1]


def write_phn(path: Path, phones: Sequence[Phone], sample_rate: int) -> None:
    """Write labels in TIMIT's format."""
    names = (re.sub(r"[\s,;]+", "-", phone.name) or "sil" for phone in phones)
    times = ([round(time_s * sample_rate) for time_s in phone[:2]] for phone in phones)
    with replacing(path) as partial:
        partial.write_text(
            "".join(f"{a} {b} {n}\n" for (a, b), n in zip(times, names, strict=True)), "utf-8"
        )
