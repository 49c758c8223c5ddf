"""Record a model's training data, and find what a test shares with it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from torch import Tensor

from cochsep.corpora.leakage.audio_fingerprints import (
    NOISE_EVERY_S,
    SPEECH_EVERY_S,
    AudioFingerprints,
    audio_fingerprints,
    could_lack_fingerprints,
)
from cochsep.corpora.leakage.speakers import KINDS, OTHER, Learned, Stage, note_corpus, stages_of
from cochsep.corpora.mixing import MixturePlan, Source, added_noises, sources_of
from cochsep.corpora.noises import fingerprint
from cochsep.errors import CorpusError, ModelError
from cochsep.runtime.progress import progress

_log = logging.getLogger(__name__)


def describe_noises(noises: Mapping[str, Tensor]) -> dict[str, Any]:
    """Record the noises of a stage, for its entry in a card."""
    names = {name: fingerprint(noise) for name, noise in noises.items()}
    return {"noises": names, "noise_marks": audio_fingerprints(noises.values(), NOISE_EVERY_S)}


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if listed[3:] else "")


class HeardSounds:
    """The recordings and noises that some stages of a model were trained on.

    Attributes:
        knows_speech: Whether every stage has fingerprints of its speech. Early models have none.
        knows_noise: The same for noises.
        heard_noise: Whether any stage had noises.
    """

    def __init__(self, data: Mapping[str, Stage | None]) -> None:
        """``data`` is the entry of that name in a model's card, or a part of it."""
        stages = list(stages_of(data))
        self.knows_speech = all("marks" in stage for stage in stages)
        self.knows_noise = all("noise_marks" in stage for stage in stages if stage.get("noises"))
        self.heard_noise = any(stage.get("noises") or stage.get("noise_marks") for stage in stages)
        noises = (stage.get("noises") for stage in stages)
        self._whole = {key for one in noises if isinstance(one, dict) for key in one.values()}
        try:
            self._fingerprints = AudioFingerprints(
                s.get(key, "") for s in stages for key in ("marks", "noise_marks")
            )
        except (ValueError, TypeError) as error:
            raise ModelError(
                "The audio fingerprints in model.json are damaged. Copy it again."
            ) from error

    def __contains__(self, waveform: Tensor) -> bool:
        return waveform in self._fingerprints or fingerprint(waveform) in self._whole


@dataclass
class Overlap:
    """What a test shares with a model's training, and what could not be checked."""

    found: dict[str, set[str]] = field(default_factory=lambda: {kind: set() for kind in KINDS})
    unchecked: dict[str, str] = field(default_factory=dict)
    """The reason, for each of ``KINDS`` that could not be fully checked."""

    def record(self) -> dict[str, Any]:
        """List what was heard. An empty list is given only where all could be checked."""
        lists = {
            f"{kind}_heard_in_training": sorted(names) or (None if kind in self.unchecked else [])
            for kind, names in self.found.items()
        }
        return lists | {"unchecked": self.unchecked}

    def report(self, *, allowed: bool) -> None:
        """Refuse a test that shares data, or only warn if ``allowed``. Warn of unchecked data."""
        parts = [f"{kind} ({_some(names)})" for kind, names in self.found.items() if names]
        shared = f"Training and test share {' and '.join(parts)}"
        if parts and not allowed:
            raise CorpusError(f"{shared}. Test on others or, if it is meant, add allow_heard=true.")
        if parts:
            _log.warning("%s: this is no test.", shared)
        for reason in dict.fromkeys(self.unchecked.values()):
            _log.warning("Not all could be checked against the training: %s", reason)


def find_overlap(data: Mapping[str, Stage | None], plans: Sequence[MixturePlan]) -> Overlap:
    """Compare test mixtures with a card's ``data``: sounds by content, and speakers by name too."""
    overlap, memory, sources = Overlap(), HeardSounds(data), sources_of(plans)
    added = added_noises(plans if memory.heard_noise else ())
    inside = (Source(noise, f"the noise in {name}", is_noise=True) for name, noise in added)
    kinds, short = set[str](), set[str]()
    for source in chain(progress(sources, "Comparing with the training"), inside):
        kinds.add(kind := "noises" if source.is_noise else "recordings")
        if (waveform := source.read()) in memory:
            overlap.found[kind].add(source.name)
            overlap.found["speakers"].update(filter(None, [source.speaker]))
        elif could_lack_fingerprints(
            waveform, NOISE_EVERY_S if source.is_noise else SPEECH_EVERY_S
        ):
            short.add(kind)
    _compare_names(Learned(data), [one for one in sources if not one.is_noise], overlap)
    # If a speaker is known to be new, even a short recording of theirs cannot be in the training.
    doubted = {"recordings": "speakers" in overlap.unchecked, "noises": memory.heard_noise}
    for kind in sorted(kind for kind in short if doubted[kind]):
        overlap.unchecked[kind] = "some sounds are too short to be known as parts of longer ones."
    early = "the model does not record its sounds, so copies under other names would be missed."
    if not memory.knows_speech:
        overlap.unchecked = {"speakers": early, "recordings": early} | overlap.unchecked
    if not memory.knows_noise and "noises" in kinds:
        overlap.unchecked["noises"] = early
    return overlap


def development_heard(
    data: Mapping[str, Stage | None], plans: Sequence[MixturePlan]
) -> list[str] | None:
    """List the development speakers whom another stage trained on, or None if that is unknown."""
    earlier = {name: stage for name, stage in data.items() if name != "development"}
    overlap = find_overlap(earlier, plans)
    if copies := overlap.found["recordings"]:
        _log.warning("Development recordings were also learned from (%s).", _some(copies))
    heard: list[str] | None = overlap.record()["speakers_heard_in_training"]
    return heard


def _compare_names(learned: Learned, speech: Sequence[Source], overlap: Overlap) -> None:
    corpora: dict[str, str] = {}
    for source in (one for one in speech if one.speaker):
        note_corpus(corpora, source.speaker, source.stem)
    verdicts = {name: learned.compare(name, corpus) for name, corpus in corpora.items()}
    overlap.found["speakers"].update(name for name in verdicts if verdicts[name] == "same")

    def is_comparable(source: Source) -> bool:
        """Say whether a different name shows that this is a different speaker.

        It does if both sides use public corpora's names, or if both use the user's own.
        """
        if corpora.get(source.speaker, OTHER) != OTHER:
            return learned.has_public_names
        return not (learned.has_public_names or source.premixed)

    rest = [source for source in speech if source.speaker not in overlap.found["speakers"]]
    if namesakes := {one.speaker for one in rest if verdicts.get(one.speaker) == "perhaps"}:
        overlap.unchecked["speakers"] = (
            f"{_some(namesakes)} may be its speakers of that name, though the files' names differ."
        )
    elif not all(map(is_comparable, rest)):
        overlap.unchecked["speakers"] = (
            "these names do not tell whether the speakers were in it, with other recordings."
        )
