"""The stretch and the channel that each row of a table stands for."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from cochsep.auditory.resampling import HIGHEST_RATE
from cochsep.errors import AudioError
from cochsep.formats.decoding import AudioFile
from cochsep.formats.tables import Row, column_key
from cochsep.inputs.headings import Heading, read_heading, words_of
from cochsep.inputs.lists import Entry, ListFile, Segment

_SECONDS_IN = {"s": 1.0, "ms": 0.001, "min": 60.0}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)")
_EMPTY = ("", "nan", "na", "n/a", "null", "none")
_SPAN = re.compile(r"[\[(]?([\d.:]+)(?: ?[-\N{EN DASH},;] ?| | to )([\d.:]+)[\])]?")
_SPEECHBRAINS_OPTIONS = re.compile(r"\bstart:\d")  # Its first tables had a column wav_opts.
_CHANNEL = re.compile(r"(?:ch|channel|\[)?[ _]?(\d{1,3})(?:\.0|\])?")
_SIDES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_FEWEST_SAMPLES_A_SECOND = 2000  # A ratio above this is samples a second, and not milliseconds.
_ROWS_CHECKED = 20
_SAME_LENGTH_S = 0.1  # Lossy codecs pad a clip by less.


class ListTable(NamedTuple):
    """Rows below the header ``names``."""

    source: ListFile
    names: list[str]
    rows: Sequence[Row]
    paths: int
    """The column of the recordings to separate."""
    other_paths: list[int]

    def cells(self, heading: Heading) -> list[str]:
        """Give a column's cells. All ways to write a missing value become empty."""
        cells = (row.cell(heading.column) for row in self.rows)
        return ["" if cell.lower() in _EMPTY else cell for cell in cells]


class UnclearError(Exception):
    """A table's times or channels are ambiguous. The message says how to make them clear."""


class _Header(NamedTuple):
    sample_rate: int
    channels: int
    duration_s: float | None


def _read_header(path: Path) -> _Header | str:
    """Give a file's header, or why it cannot be read."""
    try:
        with AudioFile(path, 0) as file:
            return _Header(file.sample_rate, file.channels, file.duration_s)
    except AudioError as error:
        return str(error)


def _number(text: str) -> float | None:
    """Read ``1.5``, ``1,5`` or ``0:00:01.5``."""
    if not (found := _TIME.fullmatch(text)):
        return None
    hours, minutes, rest = found.groups("0")
    return 3600 * float(hours) + 60 * float(minutes) + float(rest.replace(",", "."))


def _channel_number(text: str) -> int | None:
    return int(found[1]) if (found := _CHANNEL.fullmatch(text)) else None


def _shows_seconds(cells: Sequence[str]) -> bool:
    """Say whether times must be seconds, since they have fractions or colons.

    Samples and frames are whole numbers. Fractional milliseconds would be misread, but would then
    end far past the file, which is an error.
    """
    return any(":" in cell or (_number(cell) or 0) % 1 for cell in cells)


class Parts:
    """Reads a table's times and channels. It opens audio files only to resolve an ambiguity."""

    def __init__(self, table: ListTable) -> None:
        self._table, self._header = table, cache(_read_header)
        self._is_nemos = {"audiofilepath", "offset"} <= set(map(column_key, table.names))
        name = Row(0, table.names).cell
        own = words_of(name(table.paths))
        others = {word for column in table.other_paths for word in words_of(name(column))}
        headings = (read_heading(column, one, own) for column, one in enumerate(table.names))
        self._headings = [
            one
            for one in headings
            if one and one.column != table.paths and one.subject.isdisjoint(others)
        ]

    def _named(self, *columns: Heading | int) -> str:
        places = [one if isinstance(one, int) else one.column for one in columns]
        names = " and ".join(Row(0, self._table.names).cell(i) or str(i) for i in places)
        return f"column{'s' * (len(columns) > 1)} {names}"

    def _numeric(self, role: str) -> list[Heading]:
        return [
            one
            for one in self._headings
            if one.role == role and any(re.match(r"[-+.,]?\d", c) for c in self._table.cells(one))
        ]

    def _time_columns(self) -> tuple[Heading, Heading | None] | None:
        """Find the start, and the end or the duration that goes with it."""
        starts, ends, offsets, durations = (
            [one for one in self._numeric(role) if not one.subject]
            for role in ("start", "end", "offset", "duration")
        )
        if self._is_nemos:
            starts, ends = [], []
        starts, ends = (starts, ends or offsets) if starts else (offsets, ends)
        if not starts:
            return None
        if starts[1:] or ends[1:]:
            raise UnclearError(
                f"its {self._named(*starts, *ends)} all mark stretches. Keep one pair"
            )
        return starts[0], next(iter(ends or durations), None)

    def _sampled(self, column: int) -> list[str]:
        return [row.cell(column) for row in self._table.rows[:_ROWS_CHECKED]]

    def _lie_in_files(
        self, entries: Sequence[Entry], firsts: Sequence[str], seconds: Sequence[str], is_end: bool
    ) -> bool:
        """Say whether two columns of seconds mark a part of each row's file."""
        spans = [(_number(a), _number(b)) for a, b in zip(firsts, seconds, strict=True)]
        if not (is_end or any((start_s or 0) > 2 * _SAME_LENGTH_S for start_s, _ in spans)):
            return False  # Then the duration may be the whole file's.
        for (start_s, last_s), entry in zip(spans, entries, strict=False):
            if (
                start_s is None
                or last_s is None
                or not 0 <= start_s < last_s + start_s * (not is_end)
            ):
                return False
            end_s, header = last_s if is_end else start_s + last_s, self._header(entry.path)
            if not isinstance(header, str) and end_s >= (header.duration_s or 0) + _SAME_LENGTH_S:
                return False
        return True

    def _unnamed_stretches(self, entries: Sequence[Entry]) -> Iterator[tuple[int, ...]]:
        """Find the columns whose values look like stretches, whatever their headings."""
        cells, columns = self._sampled, range(len(self._table.rows[0].cells))
        known = {one.column for one in self._headings if one.role in ("duration", "channel")}
        units = {one.column: one.unit for one in self._headings if one.role == "time"}
        for first, second in filter(known.isdisjoint, pairwise(columns)):
            if _shows_seconds([*cells(first), *cells(second)]):
                if self._lie_in_files(entries, cells(first), cells(second), is_end=True):
                    yield first, second
            elif units.get(first, "") == units.get(second):  # As in in_ms and out_ms.
                pairs = zip(map(_number, cells(first)), map(_number, cells(second)), strict=True)
                if all(a is not None and b is not None and a < b for a, b in pairs):
                    yield first, second
        for column in sorted({*columns} - known - {self._table.paths}):
            for duration in (one.column for one in self._numeric("duration") if not one.subject):
                is_time = column in units or any("." in c or ":" in c for c in cells(column))
                if is_time and self._lie_in_files(entries, cells(column), cells(duration), False):
                    yield column, duration
            spans = [_SPAN.fullmatch(cell) for cell in cells(column)]
            if all(spans) and any("." in cell for cell in cells(column)):
                starts, ends = zip(*(one.groups() for one in spans if one), strict=True)
                if self._lie_in_files(entries, starts, ends, is_end=True):
                    yield (column,)
            elif any(map(_SPEECHBRAINS_OPTIONS.search, cells(column))):
                yield (column,)

    def _refuse_unknown_times(self, entries: Sequence[Entry]) -> None:
        """Refuse columns that may mark stretches, by their headings or else by their values."""
        # Beside other recordings, a heading such as noise_start is about those.
        named = [one for one in self._numeric("start") if not self._table.other_paths]
        named += [one for one in self._numeric("end") if not one.subject]
        unnamed = self._unnamed_stretches(entries)
        if columns := [one.column for one in named[:1]] or list(next(unnamed, ())):
            raise UnclearError(
                f"its {self._named(*columns)} may mark a stretch of each file. If so, name the "
                "stretch's columns start_s and end_s"
            )

    def _refuse_unknown_end(self, start: Heading) -> None:
        """Refuse a start without an end, if a later column of numbers might be the end."""
        channels = {one.column for one in self._headings if one.role == "channel"}
        for column in range(start.column + 1, len(self._table.names)):
            if column not in channels and all((_number(c) or 0) > 0 for c in self._sampled(column)):
                raise UnclearError(
                    f"its {self._named(column)} may say where each stretch ends. Name it end_s or "
                    "duration_s if so, or else remove it"
                )

    def _units(self, start: Heading, last: Heading | None) -> tuple[str, str]:
        """Give the unit of the start, and that of the end or the duration."""
        columns = [start, last] if last else [start]
        cells = [self._table.cells(one) for one in columns]
        commas = [cell for column in cells for cell in column if "," in cell]
        if commas and all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", cell) for cell in commas):
            raise UnclearError(f"its time {commas[0]} may hold a decimal comma or not. Use points")
        units = [one.unit for one in columns]
        if self._is_nemos:
            units = [unit or "s" for unit in units]
        elif last and last.role != "duration":
            shared = start.unit or last.unit or self._shown_unit(cells[0], cells[1])
            units = [unit or shared for unit in units]
        elif last and _shows_seconds(cells[0]):
            units = [units[0] or "s", units[1] or ("s" if units[0] in (None, "s") else None)]
        elif last and (start.unit == "s" or _shows_seconds(cells[1])):
            # Whole starts beside seconds may be samples, unless they are 0 or written as 2.0.
            is_plain = all("." in cell or not _number(cell) for cell in cells[0])
            units = [units[0] or ("s" if is_plain else None), units[1] or "s"]
        if None in units or "frames" in units:
            raise UnclearError(
                f"its {self._named(*columns)} could be in seconds or samples. Put the unit into "
                "each name, as in start_s, start_ms or start_samples"
            )
        return str(units[0]), str(units[-1])

    def _shown_unit(self, starts: Sequence[str], ends: Sequence[str]) -> str | None:
        """Tell a unit from the values. SpeechBrain's samples stand beside a duration in seconds."""
        if _shows_seconds([*starts, *ends]):
            return "s"
        for heading in [one for one in self._numeric("duration") if one.unit in (None, "s")][:1]:
            rows = zip(starts, ends, self._table.cells(heading), strict=True)
            values = (map(_number, row) for row in rows)
            rates = [(end - (start or 0)) / s for start, end, s in values if end and s]
            if rates and _FEWEST_SAMPLES_A_SECOND < median(rates) <= HIGHEST_RATE:
                return "samples"
        return None

    def _stretch(
        self, row: Row, entry: Entry, texts: Sequence[str], units: Sequence[str], is_end: bool
    ) -> Entry:
        source, line, width = self._table.source, row.line, len(self._table.names)
        # Extra cells are harmless if the last column is text that holds the separator. If it holds
        # a number, the cells have shifted.
        if any(row.cells[width:]) and _number(row.cells[width - 1]) is not None:
            cause = "has more cells than the header. Quote any cell that holds the separator"
            return source.refuse(line, entry.key, cause)
        if entry.problem or not texts[0]:
            is_lost = is_end and texts[1] and not entry.problem
            return source.refuse(line, entry.key, "has an end and no start") if is_lost else entry
        times_s: list[float] = []
        for text, unit in zip(texts, units, strict=True):
            if not text or (times_s and _number(text) == -1):  # Kaldi's mark for a file's end.
                break
            if (value := _number(text)) is None:
                return source.refuse(line, entry.key, "has a time that is no number")
            if unit != "samples":
                times_s.append(value * (1 if ":" in text else _SECONDS_IN[unit]))
            elif not re.fullmatch(r"\d+([.,]0)?", text):
                return source.refuse(line, entry.key, "has a sample that is no whole number")
            elif isinstance(header := self._header(entry.path), str):
                return entry._replace(problem=header)
            else:
                times_s.append(value / header.sample_rate)
        end_s = (times_s[1] if is_end else sum(times_s)) if times_s[1:] else None
        return source.cut(line, entry, Segment(times_s[0], end_s))

    def _are_cut_already(self, entries: Sequence[Entry]) -> bool:
        """Say whether the files were cut already, so that the times refer to their originals."""
        if len({entry.path for entry in entries}) < len(entries):
            return False
        late = ((e.path, e.segment) for e in entries if e.segment and e.segment.start_s)
        fits = [
            end_s - start_s - _SAME_LENGTH_S
            < header.duration_s
            < end_s - start_s + min(start_s / 2, _SAME_LENGTH_S)
            for path, (start_s, end_s, _) in islice(late, _ROWS_CHECKED)
            if end_s and not isinstance(header := self._header(path), str) and header.duration_s
        ]
        return 2 * sum(fits) > len(fits)

    def with_times(self, entries: list[Entry]) -> list[Entry]:
        """Narrow each row's entry to its stretch."""
        if not (columns := self._time_columns()):
            self._refuse_unknown_times(entries)
            return entries
        (start, last), table = columns, self._table
        starts, lasts = table.cells(start), table.cells(last) if last else [""] * len(entries)
        is_end = bool(last and last.role != "duration")
        if not (last or self._is_nemos or any(_number(cell) != 0 for cell in starts if cell)):
            return entries
        if not (last or self._is_nemos):
            self._refuse_unknown_end(start)
        units = self._units(start, last)
        cut = [
            self._stretch(row, entry, texts, units, is_end)
            for row, entry, *texts in zip(table.rows, entries, starts, lasts, strict=True)
        ]
        if self._are_cut_already(cut):
            table.source.pass_over(f"the {self._named(start)} (each file is its stretch already)")
            return entries
        return cut

    def _named_channels(self, heading: Heading, entries: Sequence[Entry]) -> list[tuple[str, int]]:
        """Give the cells of the rows whose files have several channels, with the files' counts."""
        return [
            (cell.lower(), header.channels)
            for cell, entry in zip(self._table.cells(heading), entries, strict=False)
            if cell and not isinstance(header := self._header(entry.path), str)
            if header.channels > 1
        ]

    def _refuse_unknown_channels(self, entries: Sequence[Entry]) -> None:
        """Refuse a column such as ``speaker_channel`` or ``mic``, if its values fit the files."""
        for heading in (one for one in self._headings if one.role == "channel"):
            named = self._named_channels(heading, entries[:_ROWS_CHECKED])
            found = [(_SIDES.get(cell, _channel_number(cell)), count) for cell, count in named]
            fit = all(number is not None and number <= count for number, count in found)
            # It is not merely the number of channels.
            if fit and any(number != count for number, count in found):
                raise UnclearError(
                    f"its {self._named(heading)} may name a channel of each file. If so, call it "
                    "channel"
                )

    def _channel_numbers(self, heading: Heading, entries: Sequence[Entry]) -> list[int | None]:
        """Give each row's channel, counted from 0, or None where it names none."""
        named = self._named_channels(heading, entries)
        if others := [c for c, _ in named if c not in _SIDES and _channel_number(c) is None]:
            if len(others) < len(named):
                raise UnclearError(
                    f"its {self._named(heading)} has {others[0]!r} among the channels. Write a "
                    "number there, or nothing for all channels"
                )
            self._table.source.pass_over(f"the {self._named(heading)} (it names no channel)")
        cells = [cell.lower() for cell in self._table.cells(heading)]
        numbers = list(map(_channel_number, cells))
        counted = [(number, count) for cell, count in named if (number := _channel_number(cell))]
        first = 0
        if counted and 0 not in numbers:
            # Numbers count from 1 only if some, but not all, equal their file's number of channels.
            # If all do, the column may be that number.
            if len({number == channels for number, channels in counted}) < 2:
                raise UnclearError(
                    f"its {self._named(heading)} could count from 0 or from 1. Write A and B, or "
                    "remove it and give channel="
                )
            first = 1
        return [
            _SIDES.get(cell) if number is None else number - first
            for cell, number in zip(cells, numbers, strict=True)
        ]

    def with_channels(self, entries: list[Entry]) -> list[Entry]:
        """Narrow each row's entry to its channel. A mono file is that channel already."""
        headings = [one for one in self._headings if one.role == "channel" and not one.subject]
        if not headings:
            self._refuse_unknown_channels(entries)
            return entries
        narrowed = []
        for entry, channel in zip(
            entries, self._channel_numbers(headings[0], entries), strict=True
        ):
            header = None if entry.problem or channel is None else self._header(entry.path)
            if header and (isinstance(header, str) or header.channels > 1):
                segment = entry.segment or Segment(0.0, None)
                entry = entry._replace(segment=segment._replace(channel=channel))
            narrowed.append(entry)
        return narrowed
