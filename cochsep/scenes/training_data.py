"""The speech, noises and rooms that scenes are made of, and their record in a model's card."""

from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.check import LONGEST_S, CorpusCheck
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Clip, Corpus
from cochsep.corpora.leakage.audio_fingerprints import audio_fingerprints
from cochsep.corpora.leakage.overlap import describe_noises
from cochsep.corpora.noises import fingerprint, read_noises
from cochsep.corpora.partition import shuffled
from cochsep.corpora.rooms import read_rooms
from cochsep.corpora.sources import training_corpus
from cochsep.runtime.progress import progress
from cochsep.scenes.generator import SCENE_SAMPLES, Scenes
from cochsep.scenes.speech_pool import SpeechPool, corpora_of, in_turn
from cochsep.settings.data import Data, folders_of
from cochsep.settings.refiner import SceneSettings

# Of the speakers and noises that the keys more_* add, one in this many is held out.
_SPEAKERS_PER_HELD = 8
_NOISES_PER_HELD = 16
_HELD_MINUTES = 30  # As much speech as the development batches need.


def _further(trees: Any, read: Callable[[Path], Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Read the trees that a key ``more_*`` lists, under names that keep them apart."""
    return {
        f"more{number or ''}/{name}": sound
        for number, tree in enumerate(folders_of(trees))
        for name, sound in read(tree).items()
    }


class TrainingData(NamedTuple):
    """Speech that lies on disk under ``roots``, and noises and rooms by name."""

    roots: Sequence[Path]
    speech: Corpus
    noises: Mapping[str, Tensor]
    rooms: Mapping[str, Tensor]

    def divide(
        self,
        speakers: Collection[str],
        noises: Collection[str],
        data: Data,
        corpus_check: CorpusCheck,
    ) -> "Split":
        """Add the data of the keys ``more_*``, and split the whole into training and development.

        Development gets ``speakers`` and ``noises``, and a few of the added ones.
        """
        roots, speech = folders_of(data.more_speech), dict(self.speech)
        if roots:
            more = training_corpus(replace(data, corpus=roots), least=1)
            for speaker, clips in corpus_check.speakers(more, cut=True, least=1).items():
                speech[speaker] = list(dict.fromkeys([*speech.get(speaker, []), *clips]))
        new = shuffled(speech.keys() - self.speech.keys(), 0, "network")
        speakers = {*speakers, *new[: len(new) // _SPEAKERS_PER_HELD]}
        further = _further(data.more_noise, lambda tree: read_noises(tree, corpus_check, cut=True))
        # A copy of a held-out noise must not get into training.
        known = set(map(fingerprint, self.noises.values()))
        further = {name: one for name, one in further.items() if fingerprint(one) not in known}
        noises = {*noises, *list(further)[_NOISES_PER_HELD - 1 :: _NOISES_PER_HELD]}
        rooms = _further(data.more_rooms, lambda tree: read_rooms(tree, corpus_check))
        kept, held = (
            TrainingData(
                [*self.roots, *roots],
                {k: speech[k] for k in sorted(speech) if (k in speakers) == out},
                {k: v for k, v in {**self.noises, **further}.items() if (k in noises) == out},
                {**self.rooms, **rooms},
            )
            for out in (False, True)
        )
        return Split(kept, held)

    def only(self, clips: Container[Clip]) -> "TrainingData":
        """Leave out all other speech."""
        speech = {name: [c for c in many if c in clips] for name, many in self.speech.items()}
        return self._replace(speech={name: many for name, many in speech.items() if many})

    def at_most(self, count: int) -> "TrainingData":
        """Keep up to ``count`` recordings, taking from the speakers in turn."""
        return self.only(set(in_turn(self.speech)[:count]))

    def scenes(
        self,
        settings: SceneSettings,
        minutes: int,
        talkers: int = 1,
        samples: int = SCENE_SAMPLES,
        *,
        pitched: bool = False,
    ) -> Scenes:
        """Give scenes that cache up to ``minutes`` of speech, with its pitch if ``pitched``."""
        corpora = corpora_of(self.speech, self.roots)
        pool = SpeechPool(self.speech, corpora, minutes, pitched=pitched)
        noises, rooms = [*self.noises.values()], [*self.rooms.values()]
        return Scenes(pool, noises, rooms, settings, talkers, samples)

    def describe(self) -> dict[str, Any]:
        """Describe this data for a model's card, with one audio fingerprint for each recording."""
        clips, lengths = [clip for many in self.speech.values() for clip in many], []

        def recordings() -> Iterator[Tensor]:
            for waveform in map(read_clip, progress(clips, "Fingerprinting the training data")):
                lengths.append(len(waveform))
                yield waveform

        return {
            "speakers": sorted(self.speech),
            "marks": audio_fingerprints(recordings(), every_s=LONGEST_S),
            "minutes": round(sum(lengths) / SAMPLE_RATE / 60, 1),
            **describe_noises(self.noises),
            "rooms": sorted(self.rooms),
        }


class Split(NamedTuple):
    """The training data (``kept``), and the development data (``held``)."""

    kept: TrainingData
    held: TrainingData

    def scenes(
        self,
        settings: SceneSettings,
        minutes: int,
        talkers: int = 1,
        samples: int = SCENE_SAMPLES,
        *,
        pitched: bool = False,
    ) -> tuple[Scenes, Scenes]:
        """Give the training scenes, and the development scenes."""
        return (
            self.kept.scenes(settings, minutes, talkers, samples, pitched=pitched),
            self.held.scenes(settings, _HELD_MINUTES, talkers, samples, pitched=pitched),
        )
