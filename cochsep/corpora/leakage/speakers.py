"""Tell from names whether a test speaker was in training, or only has the same name."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from cochsep.corpora.corpus import TIMIT_SPEAKER, person

OTHER = "other"
"""The corpus of a speaker whose names fit no known one."""

KINDS = ("speakers", "recordings", "noises")
"""What a test can share with a training."""

Stage = Mapping[str, Any]
"""An entry of a card's ``data``: what one stage of training heard."""

Likeness = Literal["same", "perhaps", "different"]


def corpus_of(speaker: str, recording: str) -> str:
    """Recognise a public corpus by the form of a speaker's name and a recording's."""
    name, text = re.escape(speaker), re.sub(r"[\W_]+", "-", recording.lower())
    forms = {
        "timit": TIMIT_SPEAKER.fullmatch(speaker),
        "vctk": re.fullmatch(r"p\d{3}", person(speaker)),
        "librispeech": speaker.isdecimal() and re.search(rf"\b{name}-\d+-\d{{4}}\b", text),
        "wsj0": len(speaker) == 3 and re.search(rf"\b{name}[a-z]\d\w{{3}}\b", text),
    }
    return next((corpus for corpus, fits in forms.items() if fits), OTHER)


def note_corpus(corpora: dict[str, str], speaker: str, recording: str) -> None:
    """Note a speaker's corpus. One recording with a recognisable name is enough."""
    if corpora.get(speaker, OTHER) == OTHER:
        corpora[speaker] = corpus_of(speaker, recording)


def stages_of(data: Mapping[str, Stage | None]) -> Iterator[Stage]:
    """List the stages in a card's ``data``, with those of any model that it was built on."""
    for stage in filter(None, data.values()):
        yield from stages_of(stage["data"]) if "data" in stage else [stage]


def heard_counts(summary: Mapping[str, Any]) -> dict[str, int]:
    """Count what a summary lists as heard in training, for the kinds of which it lists any."""
    lists = {kind: summary.get(f"{kind}_heard_in_training") for kind in KINDS}
    return {kind: len(names) for kind, names in lists.items() if names}


class Learned:
    """The speakers of some stages of training."""

    def __init__(self, data: Mapping[str, Stage | None]) -> None:
        """``data`` is the entry of that name in a model's card, or a part of it."""
        self._corpora: dict[str, set[str]] = {}
        for stage in stages_of(data):
            names = stage["speakers"]
            # Early cards name no corpus. Numbers not all of three digits are not WSJ0's.
            numbered = all(map(str.isdecimal, names)) and any(len(name) != 3 for name in names)
            for name in names:
                corpus = stage.get("corpora", {}).get(name, "not wsj0" if numbered else "any")
                self._corpora.setdefault(person(name), set()).add(corpus)

    @property
    def has_public_names(self) -> bool:
        """Whether any of them go by the names of a known corpus."""
        return any(corpora - {OTHER} for corpora in self._corpora.values())

    def compare(self, speaker: str, corpus: str | None) -> Likeness:
        """Say whether a speaker is one of them by name. An unrecorded ``corpus`` is None."""
        own = self._corpora.get(person(speaker), set())
        own = own - {"not wsj0"} if corpus == "wsj0" else own
        if own and (corpus is None or own & {corpus, "any", "not wsj0"}):
            return "same"
        return "perhaps" if own and OTHER in {corpus, *own} else "different"

    def among(self, corpora: Mapping[str, str | None]) -> list[str]:
        """List the speakers in ``corpora`` who are, or may be, among the training speakers."""
        return [name for name in corpora if self.compare(name, corpora[name]) != "different"]
