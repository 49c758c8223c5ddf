"""Read what a column's heading says: ``segStartTime (ms)`` is a start, in milliseconds."""

import re
from collections.abc import Collection
from typing import NamedTuple

from cochsep.formats.tables import column_key

_ROLES = {
    "start": "start starts begin beginning beg onset tmin xmin stime t0 from",
    "end": "end ends stop finish tmax xmax etime to until",
    # An offset is a start, unless the table also has an onset. Then it is an end.
    "offset": "offset",
    "duration": "duration dur length len",
    "channel": "channel chan chnl ch side",
}
_UNITS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "min": "min mins minute minutes",
    "samples": "sample samples samp",
    "frames": "frame frames",  # Of audio, of video or of features.
}
_FILLERS = (
    "t time timestamp ts at in pos position seg segment utt utterance clip chunk cut audio wav "
    "id idx index no nr number name selector"
)
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_KNOWN = {*_ROLE_OF, *_UNIT_OF, *_FILLERS.split()}
_JOINED = "|".join(sorted(_KNOWN - {"s", "to", "no", "at"}, key=len, reverse=True))
_MAYBE_CHANNELS = {"channels", "mic", "microphone", "track"}
_COUNTS = {"n", "num", "total", "count"}
_EVERYDAY = {"from", "offset"}  # Among other words, as in dc_offset, these are not about time.


class Heading(NamedTuple):
    """A column that may say which part of a file a row stands for."""

    column: int
    role: str
    """``start``, ``end``, ``offset``, ``duration``, ``channel``, or ``time`` for a unit alone."""
    unit: str | None
    subject: frozenset[str]
    """The further words, as in ``noise_start``. With any, it may be about something else."""


def words_of(name: str) -> list[str]:
    """Split a heading at blanks, signs and capitals, and between known words."""
    words = []
    for word in re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()):
        is_joined = re.fullmatch(f"(?:{_JOINED})++", word)
        words += re.findall(_JOINED, word) if is_joined else [word]
    return words


def read_heading(column: int, name: str, own: Collection[str]) -> Heading | None:
    """Read a heading, if it has a role. ``own`` are the words in that of the recordings' column."""
    words = words_of(name)
    if words[-1:] != ["s"] and (key := column_key(name)) in _ROLE_OF:
        words = [key]  # t_min is not in minutes, but start_s is in seconds.
    subject = frozenset(words).difference(_KNOWN, own)
    roles = [_ROLE_OF[w] for w in words if w in _ROLE_OF and not (subject and w in _EVERYDAY)]
    unit = next((_UNIT_OF[word] for word in words if word in _UNIT_OF), None)
    if roles:
        return Heading(column, roles[0], unit, subject)
    if unit and subject and subject <= _COUNTS:  # As in num_samples.
        return Heading(column, "duration", unit, frozenset())
    if unit:
        return Heading(column, "time", unit, subject)
    return Heading(column, "channel", None, subject) if subject & _MAYBE_CHANNELS else None
