"""Phone-labelled speech, and its mixtures with noise."""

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
from cochsep.corpora.corpus import read_corpus, utterance_name
from cochsep.corpora.mixing import Mixture, MixturePlan, mix, utterance_label
from cochsep.corpora.noises import excerpt, synthetic_noises
from cochsep.corpora.premixed import Premixed, read_premixed
from cochsep.errors import AudioError, CorpusError
from cochsep.formats.audio import read_audio
from cochsep.formats.labels import LABEL_SUFFIXES, STOPS, Phone, read_labels, stops_of
from cochsep.progress import progress
from cochsep.settings import NoisyMixingSettings

_log = logging.getLogger(__name__)


class Utterance(NamedTuple):
    """A recording and its label file."""

    speaker: str
    audio: Path
    labels: Path

    def read(self) -> tuple[Tensor, list[Phone]]:
        """Give the waveform at 16 kHz, and its phones."""
        waveform, rate = read_audio(self.audio)
        phones = read_labels(self.labels, rate, len(waveform) / rate)
        return resample(waveform, rate, SAMPLE_RATE), phones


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


def read_labelled_corpus(
    roots: Sequence[Path], labels: Path | None = None, level: int | None = None
) -> list[Utterance]:
    """List recordings with their labels, found beside them or in the same place in ``labels``."""
    find, utterances = _LabelFinder(), []
    for speaker, paths in read_corpus(roots, level, least=1).items():
        for path in paths:
            root = next(root for root in roots if path.is_relative_to(root))
            folder = path.parent if labels is None else labels / path.parent.relative_to(root)
            utterances.append(Utterance(speaker, path, find(path, folder)))
    return utterances


def read_stops(utterances: Iterable[Utterance]) -> dict[Utterance, list[Phone]]:
    """Read every label file at once, so that a corrupt one stops a long run before it starts."""
    phones = {one: one.read()[1] for one in progress(dict.fromkeys(utterances), "Checking labels")}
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

    @property
    def speakers(self) -> tuple[str, ...]:
        """The one talker."""
        return (self.utterance.speaker,)

    def load(self) -> Mixture:
        """Read the speech and mix it."""
        speech, _ = self.utterance.read()
        try:
            return mix(
                speech, excerpt(self.noise, len(speech), Random(self.excerpt_seed)), self.snr_db
            )
        except AudioError as error:
            raise AudioError(f"{self.utterance.audio}: {error}. Remove it.") from error


def plan_noisy(
    utterances: Sequence[Utterance],
    noises: Mapping[str, Tensor],
    settings: NoisyMixingSettings,
    seed: int,
) -> list[NoisyPairing]:
    """Deal the noises to the shuffled utterances in turn, and repeat each pair at every SNR."""
    noises = {**noises, **(synthetic_noises(seed) if settings.synthetic_noise else {})}
    if not noises:
        raise CorpusError("There is no noise to add. Give noise=, or mixing.synthetic_noise=true.")
    rng = Random(f"noisy/{seed}")
    order, names = rng.sample(utterances, len(utterances)), list(noises)
    plans = []
    for index in range(settings.count or len(order)):
        lap, place = divmod(index, len(order))
        # Each lap moves every utterance on to the next noise.
        utterance, name = order[place], names[(place + lap) % len(names)]
        noise_label = re.sub(r"[\W_]+", "-", str(Path(name).with_suffix("")))
        stem = f"{utterance_label(utterance.speaker, utterance.audio)}_{noise_label}_{index}"
        excerpt_seed = rng.getrandbits(63)
        plans += [
            NoisyPairing(f"{stem}_{snr_db:g}dB", utterance, noises[name], snr_db, excerpt_seed)
            for snr_db in settings.snr_db
        ]
    return plans


@dataclass(frozen=True)
class NoisyPremixed(Premixed):
    """A stored mixture whose first source has labels beside it."""

    utterance: Utterance


def read_noisy_premixed(folder: Path) -> list[NoisyPremixed]:
    """List a LibriMix-style folder with labelled speech in ``s1`` and noise in ``s2``."""
    find, plans = _LabelFinder(), []
    for plan in read_premixed(folder):
        speech, speaker = plan.paths[1], plan.paths[1].name.partition("-")[0]
        utterance = Utterance(speaker, speech, find(speech, speech.parent))
        plans.append(NoisyPremixed(plan.id, (speaker,), plan.paths, utterance))
    return plans
