"""Phone labels: TIMIT's ``.phn`` files and Praat's TextGrids."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import NamedTuple

from cochsep.errors import CorpusError
from cochsep.formats.alphabets import STOPS, first_word, is_spoken, phone_names
from cochsep.formats.text import read_lines
from cochsep.formats.textgrid import LabelledInterval, Tier, read_tiers
from cochsep.store.atomic import replacing

__all__ = ["LABEL_SUFFIXES", "STOPS", "Phone", "read_labels", "stops_of", "write_phn"]

LABEL_SUFFIXES = (".phn", ".textgrid")

# WebMAUS's ORT-MAU and KAN-MAU hold words.
_PHONES = r"(.*[\W_])?(phones?|phonemes?|phn|(?<!\w-)mau)"
_PHONE_TIER = re.compile(rf"{_PHONES}(@.*)?", re.IGNORECASE)
_LIKE_PHONE_TIER = re.compile(rf"{_PHONES}([\W_\d].*)?", re.IGNORECASE)
_WORD_TIER = re.compile("word|ort", re.IGNORECASE)
# The usual phone lasts 80 ms, and the usual word 250 ms. A stop is a sign of phones in itself.
_LONGEST_USUAL_S = {"with stops": 0.4, "without": 0.2}


class Phone(NamedTuple):
    """A labelled stretch. Stops are named ``p t k b d g``, whatever the alphabet."""

    start_s: float
    end_s: float
    name: str


def stops_of(phones: Sequence[Phone]) -> list[Phone]:
    """Keep the ``p t k b d g`` segments, in order of time."""
    return sorted(phone for phone in phones if phone.name in STOPS)


def read_labels(
    path: Path, sample_rate: int, duration_s: float, tier: str | None = None
) -> list[Phone]:
    """Read the labels of a recording of this rate and duration. ``.phn`` times are its samples.

    ``tier`` names a TextGrid's tier of phones. Where each speaker has one, they are joined.
    """
    is_phn = path.suffix.lower() == ".phn"
    tiers = [] if is_phn else _chosen(path, read_tiers(path), tier)
    rows = [one.intervals for one in tiers] or [list(_phn(path, sample_rate))]
    if not any(one.text.strip() for row in rows for one in row):
        raise CorpusError(f"{path}: holds no labels.")
    for row in rows:
        _check_times(path, row, duration_s)
    if is_phn and (end_s := rows[0][-1].end_s) < 0.9 * duration_s - 0.1:
        raise CorpusError(
            f"{path}: ends at {end_s:.2f} s of {duration_s:.2f}. Its times must be "
            f"samples at the recording's own rate, {sample_rate} Hz; if so, label the silence too."
        )
    intervals = [one for row in rows for one in row]
    names = phone_names([one.text for one in intervals])
    phones = [Phone(i.start_s, i.end_s, name) for i, name in zip(intervals, names, strict=True)]
    is_guess = tier is None and not all(map(_is_like_phones, tiers))
    if word := first_word(names) or (is_guess and _too_slow(phones)):
        raise CorpusError(
            f"{path}: holds words or sentences, such as {word[:40]!r}, and not phones. Run a "
            f"forced aligner on it{'' if is_phn else ', or name its tier of phones with tier='}."
        )
    return phones if len(rows) == 1 else _joined(phones)


def _too_slow(phones: Sequence[Phone]) -> str | None:
    """Give an example if the labels are short like phones, but last as long as words or turns."""
    spoken = [phone for phone in phones if is_spoken(phone.name)]
    longest_s = _LONGEST_USUAL_S["with stops" if stops_of(spoken) else "without"]
    is_slow = spoken and median(one.end_s - one.start_s for one in spoken) > longest_s
    return spoken[0].name if is_slow else None


def _check_times(path: Path, intervals: Sequence[LabelledInterval], duration_s: float) -> None:
    previous_end_s = 0.0
    for place, start_s, end_s, _ in intervals:
        if not previous_end_s - 0.001 <= start_s <= end_s:
            raise CorpusError(
                f"{path}, {place}: starts after its own end, or before the last one's."
            )
        if end_s > duration_s + 0.1:
            raise CorpusError(
                f"{path}, {place}: ends at {end_s:.2f} s, but the recording lasts "
                f"{duration_s:.2f} s. Are the labels for another recording, or another rate?"
            )
        previous_end_s = end_s


def _speaker_and_kind(tier: Tier) -> tuple[str, str]:
    """Split a name as aligners write it, ``Anna - phones``, or as ELAN does, ``phones@Anna``."""
    name = tier.name.strip().casefold()
    speaker, dash, kind = name.rpartition(" - ")
    if not dash:
        kind, _, speaker = name.partition("@")
    return speaker, kind


def _is_like_phones(tier: Tier) -> bool:
    return bool(_LIKE_PHONE_TIER.fullmatch(tier.name.strip()))


def _take_turns(tiers: Sequence[Tier]) -> bool:
    """Say whether tiers such as ``phones_A`` and ``phones_B`` are speakers, and not versions.

    Speakers mostly take turns, while two versions of one labelling cover the same time.
    """
    rows = [[one for one in tier.intervals if is_spoken(one.text.strip())] for tier in tiers]
    shared_s, reached_s = 0.0, 0.0
    for start_s, end_s in sorted((one.start_s, one.end_s) for row in rows for one in row):
        shared_s += max(0.0, min(reached_s, end_s) - start_s)
        reached_s = max(reached_s, end_s)
    return 2 * shared_s < min(sum(one.end_s - one.start_s for one in row) for row in rows)


def _chosen(path: Path, tiers: list[Tier], name: str | None) -> list[Tier]:
    """Give the one tier of phones, or that of each speaker."""
    if name is None:
        alike = list(filter(_is_like_phones, tiers))
        if len(alike) > 1 and _take_turns(alike):
            return alike
        found = [tier for tier in tiers if _PHONE_TIER.fullmatch(tier.name.strip())]
        found = found or [tier for tier in tiers if not _WORD_TIER.search(tier.name)]
    else:
        wanted = name.strip().casefold()
        found = [tier for tier in tiers if tier.name.strip().casefold() == wanted]
        found = found or [tier for tier in tiers if _speaker_and_kind(tier)[1] == wanted]
    speakers = {speaker for speaker, _ in map(_speaker_and_kind, found) if speaker}
    kinds = {kind for _, kind in map(_speaker_and_kind, found)}
    if len(found) == 1 or (len(speakers) == len(found) and len(kinds) == 1):
        return found
    raise CorpusError(
        f"{path}: needs exactly one interval tier named {name or 'phones'!r}, or one for each "
        f"speaker. It has {', '.join(repr(tier.name) for tier in tiers[:20]) or 'none'}. "
        "Choose with tier=."
    )


def _joined(phones: Sequence[Phone]) -> list[Phone]:
    """Merge several speakers' phones into one tier. In an overlap, each stop keeps its start."""
    edges_s = sorted({time_s for phone in phones for time_s in phone[:2]})
    owners = [Phone(0, 0, "")] * (len(edges_s) - 1)  # Of the stretch from each edge to the next.
    for phone in sorted(phones, key=lambda one: (one.name in STOPS, bool(one.name), one)):
        first, last = (bisect_left(edges_s, time_s) for time_s in phone[:2])
        owners[first:last] = [phone] * (last - first)
    row, first = [], 0
    for owner, run in groupby(owners):
        last = first + len(list(run))
        is_rest = owner.name in STOPS and edges_s[first] > owner.start_s  # After a shorter stop.
        row.append(Phone(edges_s[first], edges_s[last], "" if is_rest else owner.name))
        first = last
    return row


def _phn(path: Path, sample_rate: int) -> Iterator[LabelledInterval]:
    started = False
    for number, line in enumerate(read_lines(path), 1):
        fields = [field.strip('"') for field in re.findall(r"[^\s,;]+", line)]
        # A title or a header above the labels does not begin the way that a time does.
        timed = any(
            re.match(r"[-+.]?\d", field) for field in fields[: 2 if len(fields) == 3 else 1]
        )
        if not fields or not (started or timed):
            continue
        if len(fields) != 3 or not all(re.fullmatch(r"\d{1,20}", time) for time in fields[:2]):
            raise CorpusError(
                f"{path}, line {number}: should be 'start end phone', in whole samples, "
                f"not {line.strip()[:60]!r}."
            )
        started = True
        start_s, end_s = (int(time) / sample_rate for time in fields[:2])
        yield LabelledInterval(f"line {number}", start_s, end_s, fields[2])


def write_phn(path: Path, phones: Sequence[Phone], sample_rate: int) -> None:
    """Write labels in TIMIT's format."""
    names = (re.sub(r"[\s,;]+", "-", phone.name) or "sil" for phone in phones)
    times = ([round(time_s * sample_rate) for time_s in phone[:2]] for phone in phones)
    with replacing(path) as partial:
        partial.write_text(
            "".join(f"{a} {b} {n}\n" for (a, b), n in zip(times, names, strict=True)), "utf-8"
        )
