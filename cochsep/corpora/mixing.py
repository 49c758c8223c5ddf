"""Seeded two-talker mixtures, planned first and made when they are needed."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from itertools import cycle, islice
from random import Random
from typing import Any, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor

from cochsep.corpora.augmentation import change_speed, colour, mild_noise, narrow_band
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Clip, Corpus, file_of, utterance_name
from cochsep.corpora.leakage.audio_fingerprints import NOISE_EVERY_S, audio_fingerprints
from cochsep.corpora.leakage.speakers import note_corpus
from cochsep.corpora.pairs import Match, Pair, match_utterances, pair_up
from cochsep.errors import AudioError
from cochsep.settings import MixingSettings
from cochsep.store.digests import digest

_log = logging.getLogger(__name__)
_PEAK = 0.9


class Mixture(NamedTuple):
    """A mixture ``(samples,)`` and its sources ``(2, samples)``, at 16 kHz."""

    waveform: Tensor
    sources: Tensor

    @property
    def snr_db(self) -> float:
        """The first source's power against the second's, to a tenth of a dB and never -0."""
        first, second = (float(source.var()) + 1e-30 for source in self.sources)
        return round(10 * math.log10(first / second), 1) + 0.0


class Source(NamedTuple):
    """A recording that goes into a mixture, as it is before mixing."""

    sound: Clip | Tensor
    name: str
    speaker: str = ""
    """Empty for a noise, and where the names hide it."""
    is_noise: bool = False
    premixed: bool = False
    """Whether the speaker was read out of a mixture's name, which may be misread."""

    @classmethod
    def of(cls, clip: Clip, speaker: str = "", **kind: bool) -> "Source":
        """Name a recording by its file."""
        return cls(clip, str(file_of(clip)), speaker, **kind)

    @property
    def stem(self) -> str:
        """The name without its folders and suffix."""
        return self.name if isinstance(self.sound, Tensor) else utterance_name(self.sound)

    def read(self) -> Tensor:
        """Give the sound at 16 kHz."""
        return self.sound if isinstance(self.sound, Tensor) else read_clip(self.sound)


class MixturePlan(Protocol):
    """A mixture that has not been read yet."""

    @property
    def id(self) -> str:
        """A name that is unique in its set and safe as a file name."""

    @property
    def speakers(self) -> tuple[str, ...]:
        """Its two talkers, or nothing if they are not known."""

    @property
    def sources(self) -> tuple[Source, ...]:
        """What it is made from."""

    def load(self) -> Mixture:
        """Read or make the audio."""


def mix(first: Tensor, second: Tensor, snr_db: float = 0.0) -> Mixture:
    """Cut or loop ``second`` to the length of ``first``, and add it ``snr_db`` below.

    Offsets do not count as energy. If a peak would pass 0.9, everything is scaled down together.
    """
    second = second.repeat(-(-len(first) // len(second)))[: len(first)]
    levels = torch.stack([first, second]).std(1, correction=0)
    if not (levels > 0).all():
        raise AudioError("a source is silent, so no SNR can be set")
    sources = torch.stack([first, second * (levels[0] / levels[1] * 10 ** (-snr_db / 20))])
    peak = sources.sum(0).abs().max().maximum(sources.abs().max())
    sources = sources * (_PEAK / peak).clamp_max(1)
    return Mixture(sources.sum(0), sources)


def _harder_mix(first: Tensor, second: Tensor, snr_db: float, rng: Random) -> Mixture:
    voices = [colour(change_speed(voice, rng), rng, 3.5) for voice in (first, second)]
    mixture = mix(voices[0], voices[1], snr_db + rng.gauss(0, 4.0))
    if rng.random() < 0.25:
        mixture = mixture._replace(waveform=mixture.waveform + mild_noise(mixture.waveform, rng))
    return Mixture(*map(narrow_band, mixture)) if rng.random() < 0.2 else mixture


@dataclass(frozen=True)
class Pairing:
    """Two utterances to be mixed; with ``augmentation_seed``, after random changes."""

    id: str
    speakers: tuple[str, str]
    paths: tuple[Clip, Clip]
    snr_db: float
    augmentation_seed: int | None = None

    @property
    def sources(self) -> tuple[Source, ...]:
        """The two utterances."""
        return tuple(map(Source.of, self.paths, self.speakers))

    def load(self) -> Mixture:
        """Read both files and mix them."""
        first, second = map(read_clip, self.paths)
        # The second is cut to the first's length, which a change of speed may shorten.
        reach = len(first) if self.augmentation_seed is None else len(first) * 2 // 3
        if (lead := int((second != second[0]).byte().argmax())) >= reach:
            second = second[lead:]
        try:
            if self.augmentation_seed is None:
                return mix(first, second, self.snr_db)
            return _harder_mix(first, second, self.snr_db, Random(self.augmentation_seed))
        except AudioError as error:
            raise AudioError(
                f"{self.paths[0]} with {self.paths[1]}: {error}. Remove it."
            ) from error


def utterance_label(speaker: str, path: Clip) -> str:
    """Write ``speaker-utterance`` without the underscore that separates the two talkers."""
    name = re.sub(r"[\W_]+", "-", utterance_name(path))
    return f"{speaker}-{name.removeprefix(f'{speaker}-')}"


def plan_mixtures(corpus: Corpus, settings: MixingSettings, seed: int | str) -> list[Pairing]:
    """Pair utterances of different speakers. A larger count extends a smaller one's list.

    Speakers take turns as the first talker, and go through their utterances before repeating one.
    With ``settings.pairs``, each speaker has one partner.
    """
    rng = Random(f"mixing/{seed}")
    order = rng.sample(sorted(corpus), len(corpus))
    if settings.pairs is not None:
        return plan_pairs(corpus, pair_up(order, settings.pairs), settings, seed)
    return _plan(_any_partners(corpus, order, rng), settings, rng)


def plan_pairs(
    corpus: Corpus, pairs: Sequence[Pair], settings: MixingSettings, seed: int | str
) -> list[Pairing]:
    """Mix within fixed pairs. No mixture is repeated, so there may be fewer than were asked for."""
    plans = _plan(match_utterances(corpus, pairs, seed), settings, Random(f"changes/{seed}"))
    if len(plans) < settings.count:
        _log.warning(
            "%d pairs of speakers make only %d different mixtures, not %d.",
            *(len(pairs), len(plans), settings.count),
        )
    return plans


def _any_partners(corpus: Corpus, order: Sequence[str], rng: Random) -> Iterator[Match]:
    unused: dict[str, list[Clip]] = {speaker: [] for speaker in order}

    def draw(speaker: str) -> Clip:
        if not unused[speaker]:
            unused[speaker] = rng.sample(corpus[speaker], len(corpus[speaker]))
        return unused[speaker].pop()

    for index in cycle(range(len(order))):
        partner = order[(index + rng.randrange(1, len(order))) % len(order)]
        yield (order[index], partner), (draw(order[index]), draw(partner))


def _plan(matches: Iterator[Match], settings: MixingSettings, rng: Random) -> list[Pairing]:
    plans, seen = [], Counter[str]()
    for speakers, paths in islice(matches, settings.count):
        name = "_".join(map(utterance_label, speakers, paths))
        seen[name] += 1
        name += f"_{seen[name]}" if seen[name] > 1 else ""
        chance, augmentation_seed = rng.random(), rng.getrandbits(63)
        harder = augmentation_seed if chance < settings.augment else None
        plans.append(Pairing(name, speakers, paths, settings.snr_db, harder))
    return plans


def plan_digest(plan: MixturePlan) -> str:
    """Digest what a mixture is made from: its files' bytes and its settings, but not its names."""
    if is_dataclass(plan):
        recipe = [getattr(plan, f.name) for f in fields(plan) if f.name not in ("id", "speakers")]
        with suppress(TypeError, OSError):  # Loading says what is wrong with a file.
            return digest(type(plan).__name__, recipe)
    return digest(plan.load())


def fingerprint_of(plans: Sequence[MixturePlan]) -> str:
    """Name a set of mixtures by their content, wherever its files are kept."""
    return digest([plan_digest(plan) for plan in plans])[:16]


def speakers_of(plans: Sequence[MixturePlan]) -> list[str]:
    """List everyone known to talk in these mixtures."""
    return sorted({speaker for plan in plans for speaker in plan.speakers})


def sources_of(plans: Sequence[MixturePlan]) -> list[Source]:
    """List what these mixtures are made from, each once."""
    return list(dict.fromkeys(source for plan in plans for source in plan.sources))


@runtime_checkable
class _Stored(Protocol):
    def added_noise(self) -> Tensor | None: ...


def added_noises(plans: Sequence[MixturePlan]) -> Iterator[tuple[str, Tensor]]:
    """Give the id and the noise of each stored mixture that has one, as WHAM!'s do."""
    for plan in plans:
        if isinstance(plan, _Stored) and (noise := plan.added_noise()) is not None:
            yield plan.id, noise


def count_mixtures(plans: Sequence[MixturePlan]) -> dict[str, Any]:
    """Record how many mixtures there are, who talks in them, and their content's fingerprint."""
    return {
        "mixtures": len(plans),
        "speakers": speakers_of(plans),
        "fingerprint": fingerprint_of(plans),
    }


def describe_sources(sources: Sequence[Source]) -> dict[str, Any]:
    """Record the speech among these, so that a test on it or on its speakers can be noticed."""
    speech, corpora = [source for source in sources if not source.is_noise], dict[str, str]()
    for source in speech:
        note_corpus(corpora, source.speaker, source.stem)
    return {"corpora": corpora, "marks": audio_fingerprints(source.read() for source in speech)}


def describe_mixtures(plans: Sequence[MixturePlan]) -> dict[str, Any]:
    """Give a card's entry for a stage that heard these mixtures."""
    noises = audio_fingerprints((noise for _, noise in added_noises(plans)), NOISE_EVERY_S)
    entry = count_mixtures(plans) | describe_sources(sources_of(plans))
    return entry | ({"noise_marks": noises} if noises else {})
