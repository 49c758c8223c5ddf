"""Speech with or without phone labels, and its mixtures with noise."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple, Protocol

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.clips import decode_clip, read_clip
from cochsep.corpora.corpus import (
    Clip,
    Corpus,
    Piece,
    file_of,
    read_corpus,
    speaker_key,
    utterance_name,
)
from cochsep.corpora.mixing import Mixture, MixturePlan, Source, mix, utterance_label
from cochsep.corpora.noises import excerpt, synthetic_noises
from cochsep.corpora.premixed import Premixed, read_premixed, whole_mixtures
from cochsep.corpora.rooms import in_room
from cochsep.errors import AudioError, CorpusError
from cochsep.formats.labels import LABEL_SUFFIXES, STOPS, Phone, read_labels, stops_of
from cochsep.runtime.progress import progress
from cochsep.settings import NoisyMixingSettings

_log = logging.getLogger(__name__)


class Utterance(NamedTuple):
    """A recording, and its label file if it has one. ``tier`` names a TextGrid's tier of phones."""

    speaker: str
    audio: Clip
    labels: Path | None = None
    tier: str | None = None

    def read(self) -> tuple[Tensor, list[Phone]]:
        """Give the waveform at 16 kHz, and its phones."""
        waveform, rate = decode_clip(self.audio)
        return resample(waveform, rate, SAMPLE_RATE), self.phones(rate, len(waveform) / rate)

    def phones(self, sample_rate: int, duration_s: float) -> list[Phone]:
        """Read the labels of audio of this rate and length. A piece's times start at 0."""
        if self.labels is None:
            return []
        piece = self.audio if isinstance(self.audio, Piece) else None
        whole_s = piece.whole_s if piece else duration_s
        phones = read_labels(self.labels, sample_rate, whole_s, self.tier)
        if piece is None:
            return phones
        return [
            Phone(max(0.0, start_s - piece.start_s), min(end_s, piece.end_s) - piece.start_s, name)
            for start_s, end_s, name in phones
            # A stop belongs only to the piece in which it starts.
            if start_s < piece.end_s and (start_s if name in STOPS else end_s) >= piece.start_s
        ]


def utterances_of(corpus: Corpus) -> list[Utterance]:
    """List a corpus's recordings, without labels."""
    return [Utterance(speaker, clip) for speaker, clips in corpus.items() for clip in clips]


class NoisyPlan(MixturePlan, Protocol):
    """A mixture whose first source is labelled speech, and whose second is noise."""

    @property
    def utterance(self) -> Utterance:
        """The first source, before its level was set."""


class _LabelFinder:
    """Find a recording's label file in any letter case, listing each folder once."""

    def __init__(self) -> None:
        self._listing: Callable[[Path], dict[str, Path]] = cache(
            lambda folder: {path.name.lower(): path for path in folder.glob("*")}
        )

    def __call__(self, audio: Path, folder: Path) -> Path:
        names = (utterance_name(audio).lower() + suffix for suffix in LABEL_SUFFIXES)
        for name in names:
            if name in self._listing(folder):
                return self._listing(folder)[name]
        raise CorpusError(
            f"{audio}: has no .phn or .TextGrid file in {folder}. If the labels are in a tree of "
            "their own, give it as labels=."
        )


def _labelled(
    recordings: Iterable[tuple[str, Path, Path]], corpus_check: CorpusCheck, tier: str | None
) -> dict[Path, Utterance]:
    """Keep the recordings that are audible and labelled.

    ``recordings`` gives each one's speaker, audio file and folder of labels.
    """
    listed, find, utterances = list(recordings), _LabelFinder(), {}
    surveys = corpus_check.audible(path for _, path, _ in listed)
    for speaker, path, folder in (one for one in listed if one[1] in surveys):
        try:
            utterance = Utterance(speaker, path, find(path, folder), tier)
            utterance.phones(surveys[path].sample_rate, surveys[path].duration_s)
        except (CorpusError, OSError) as error:
            corpus_check.leave_out(path, error)
        else:
            utterances[path] = utterance
    corpus_check.settle(utterances, "labelled recordings")
    return utterances


def label_corpus(
    corpus: Corpus,
    roots: Sequence[Path],
    labels: Path | None,
    corpus_check: CorpusCheck,
    tier: str | None = None,
) -> list[Utterance]:
    """List recordings with their labels, found beside them or in the same place in ``labels``."""

    def folder(path: Path) -> Path:
        root = next(root for root in roots if path.is_relative_to(root))
        return path.parent if labels is None else labels / path.parent.relative_to(root)

    files = ((speaker, file_of(clip)) for speaker in corpus for clip in corpus[speaker])
    return list(
        _labelled(((s, path, folder(path)) for s, path in files), corpus_check, tier).values()
    )


def read_labelled_corpus(
    roots: Sequence[Path],
    labels: Path | None = None,
    level: int | None = None,
    corpus_check: CorpusCheck | None = None,
    tier: str | None = None,
) -> list[Utterance]:
    """Read a corpus's tree, and give what ``label_corpus`` gives."""
    return label_corpus(
        read_corpus(roots, level, least=1), roots, labels, corpus_check or CorpusCheck(), tier
    )


def cut_utterances(utterances: Iterable[Utterance], corpus_check: CorpusCheck) -> list[Utterance]:
    """Replace each long utterance by its pieces."""
    return [
        one._replace(audio=clip)
        for one in utterances
        for clip in corpus_check.speakers({one.speaker: [one.audio]}, cut=True, least=1)[
            one.speaker
        ]
    ]


def phones_of(utterance: Utterance, corpus_check: CorpusCheck | None) -> list[Phone]:
    """Read an utterance's labels. Audio that has been checked is not decoded again."""
    path = file_of(utterance.audio)
    if survey := corpus_check and corpus_check.readable([path]).get(path):
        return utterance.phones(survey.sample_rate, survey.duration_s)
    return utterance.read()[1]


def read_stops(
    utterances: Iterable[Utterance], corpus_check: CorpusCheck | None = None
) -> dict[Utterance, list[Phone]]:
    """Give each utterance's stops, and refuse labels in which there are none at all."""
    listed = progress(dict.fromkeys(utterances), "Checking labels")
    phones = {one: phones_of(one, corpus_check) for one in listed}
    names = {phone.name for labels in phones.values() for phone in labels}
    if names.isdisjoint(STOPS):
        raise CorpusError(
            f"No label file, {next(iter(phones)).labels} among them, has a p, t, k, b, d or g."
        )
    if names.isdisjoint(f"{stop}cl" for stop in STOPS):
        _log.warning("No closure (pcl, tcl, ...) is labelled. Each stop must start at its release.")
    return {one: stops_of(labels) for one, labels in phones.items()}


@dataclass(frozen=True)
class NoisyPairing:
    """An utterance, and the noise to add to it."""

    id: str
    utterance: Utterance
    noise: Tensor = field(repr=False, compare=False)
    snr_db: float
    excerpt_seed: int
    noise_name: str = "noise"
    room: Tensor | None = field(default=None, repr=False, compare=False)

    @property
    def speakers(self) -> tuple[str, ...]:
        """The one talker."""
        return (self.utterance.speaker,)

    @property
    def sources(self) -> tuple[Source, ...]:
        """The utterance, and the whole noise."""
        speech = Source.of(self.utterance.audio, self.utterance.speaker)
        return speech, Source(self.noise, self.noise_name, is_noise=True)

    def load(self) -> Mixture:
        """Read the speech and mix it."""
        speech = read_clip(self.utterance.audio)
        try:
            noise = excerpt(self.noise, len(speech), Random(self.excerpt_seed))
            mixture = mix(speech, noise, self.snr_db)
        except AudioError as error:
            raise AudioError(f"{self.utterance.audio}: {error}. Remove it.") from error
        return mixture if self.room is None else in_room(mixture, [self.room] * 2)


def plan_noisy(
    utterances: Sequence[Utterance],
    noises: Mapping[str, Tensor],
    settings: NoisyMixingSettings,
    seed: int,
    rooms: Sequence[Tensor] = (),
) -> list[NoisyPairing]:
    """Give each shuffled utterance the next noise, and repeat that pair at every SNR.

    With ``rooms``, each pair is played in one of them, and the speech keeps its echoes.
    """
    noises = {**noises, **(synthetic_noises(seed) if settings.synthetic_noise else {})}
    if not noises:
        raise CorpusError("There is no noise to add. Give noise=, or mixing.synthetic_noise=true.")
    rng = Random(f"noisy/{seed}")
    order, names = rng.sample(utterances, len(utterances)), list(noises)
    plans = []
    for index in range(settings.count or len(order)):
        lap, place = divmod(index, len(order))
        # On each further pass, every utterance gets the next noise.
        utterance, name = order[place], names[(place + lap) % len(names)]
        noise_label = re.sub(r"[\W_]+", "-", str(Path(name).with_suffix("")))
        stem = f"{utterance_label(utterance.speaker, utterance.audio)}_{noise_label}_{index}"
        excerpt_seed = rng.getrandbits(63)
        room = Random(excerpt_seed + 1).choice(rooms) if rooms else None
        plans += [
            NoisyPairing(
                f"{stem}_{snr_db:g}dB", utterance, noises[name], snr_db, excerpt_seed, name, room
            )
            for snr_db in settings.snr_db
        ]
    return plans


@dataclass(frozen=True)
class NoisyPremixed(Premixed):
    """A stored mixture whose first source has labels beside it."""

    utterance: Utterance

    @property
    def sources(self) -> tuple[Source, ...]:
        """The talker's file, and the noise's."""
        speech = Source.of(self.paths[1], self.utterance.speaker, premixed=True)
        return speech, Source.of(self.paths[2], is_noise=True)


def read_noisy_premixed(
    folder: Path, corpus_check: CorpusCheck, tier: str | None = None
) -> list[NoisyPremixed]:
    """List a set with labelled speech in ``s1``, and noise in ``s2`` or ``noise``."""
    plans = whole_mixtures(read_premixed(folder, talkers=[1, 2]), corpus_check)
    speech = [file_of(plan.paths[1]) for plan in plans]
    speakers = [
        plan.speakers[0] if plan.speakers else speaker_key(re.split("[-_]", path.stem)[0])
        for plan, path in zip(plans, speech, strict=True)
    ]
    folders = (path.parent for path in speech)
    found = _labelled(zip(speakers, speech, folders, strict=True), corpus_check, tier)
    return [
        NoisyPremixed(plan.id, (found[path].speaker,), plan.paths, found[path])
        for plan, path in zip(plans, speech, strict=True)
        if path in found
    ]
