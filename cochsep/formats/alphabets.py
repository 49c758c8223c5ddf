"""What a label means, in TIMIT's alphabet, ARPAbet, IPA, X-SAMPA or Praat's backslash codes."""

import re
import unicodedata
from collections.abc import Sequence

STOPS = ("p", "t", "k", "b", "d", "g")

# The Montreal Forced Aligner writes k and g as palatals before front vowels, as in "keep", and t
# and d as retroflexes in Indian English.
_VARIANTS = {
    "c": "k",
    "\N{LATIN SMALL LETTER DOTLESS J WITH STROKE}": "g",
    "\N{LATIN SMALL LETTER SCRIPT G}": "g",
    "\N{LATIN SMALL LETTER T WITH RETROFLEX HOOK}": "t",
    "\N{LATIN SMALL LETTER D WITH TAIL}": "d",
    "J\\": "g",
    "\\j-": "g",
    "\\gs": "g",
}
_UNRELEASED = re.compile(r"\N{COMBINING LEFT ANGLE ABOVE}|_\}|\\cn")
_MARK_KINDS = ("Lm", "Mn")  # Unicode's raised letters and accents.
_MARKS = re.compile(r"(_[^_]+)+$|\\\^.|\\cn")
_NO_SPEECH = re.compile(
    r"|sil(ence|ent|[be]|[\d_]\w*)?|spn?|pau|epi|[ptkbdg]cl|<[^>]*>|\{[^}]*\}|\[[^]]*\]",
    re.IGNORECASE,
)
_LEAST_SHARE_OF_STOPS = 0.05


def _bare(label: str) -> str:
    composed = unicodedata.normalize("NFC", label.strip())  # Or a cedilla would pass for a mark.
    return _MARKS.sub(
        "", "".join(c for c in composed if unicodedata.category(c) not in _MARK_KINDS)
    )


def _plain(label: str) -> str:
    """Remove a stop's diacritics. An unreleased stop becomes a closure."""
    stop = _VARIANTS.get(bare := _bare(label), bare)
    if stop.lower() not in STOPS:
        return label.strip()
    return f"{stop}cl" if _UNRELEASED.search(label) else stop


def phone_names(labels: Sequence[str]) -> list[str]:
    """Spell one file's labels in lower case, with the stops as ``p t k b d g``."""
    names = [_plain(label) for label in labels]
    # Beside lower-case stops, capitals are other sounds, as SAMPA's T and D are. C always is.
    others = {"C"} | (set() if set(names).isdisjoint(STOPS) else set(map(str.upper, STOPS)))
    return [name if name in others or _bare(name) == "C" else name.lower() for name in names]


def is_spoken(name: str) -> bool:
    """Say whether a label is more than a pause, a closure or a mark such as ``[noise]``."""
    return not _NO_SPEECH.fullmatch(name)


def _is_short(name: str) -> bool:
    letters = [c for c in _bare(name) if c.isalpha()]
    # One character of Chinese or Korean is a whole syllable.
    return len(letters) <= 2 and all(unicodedata.east_asian_width(c) != "W" for c in letters)


def first_word(names: Sequence[str]) -> str | None:
    """If ``phone_names`` seem to be words or sentences, give one as an example; otherwise None.

    Every alphabet spells most phones with a letter or two, and most words have more. Class labels
    such as ``vowel`` are accepted if there are stops between them.
    """
    spoken = list(filter(is_spoken, names))
    long = [name for name in spoken if not _is_short(name)]
    stops = sum(name in STOPS for name in spoken)
    if 2 * len(long) <= len(spoken) or stops >= _LEAST_SHARE_OF_STOPS * len(spoken):
        return None
    return long[0]
