"""The recordings that scenes are made of, and a card's record of them."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Clip, Corpus
from cochsep.corpora.heard import describe_noises
from cochsep.corpora.intake import LONGEST_S
from cochsep.corpora.marks import mark
from cochsep.learning.scenes import Scenes
from cochsep.learning.speech_pool import SpeechPool, corpora_of
from cochsep.progress import progress
from cochsep.settings.refiner import SceneSettings


class Material(NamedTuple):
    """Speech that lies on disk under ``roots``, and noises and rooms by name."""

    roots: Sequence[Path]
    speech: Corpus
    noises: Mapping[str, Tensor]
    rooms: Mapping[str, Tensor]

    def split(
        self, speakers: Collection[str], noises: Collection[str]
    ) -> tuple["Material", "Material"]:
        """Give the part to learn from, and the part with these speakers and noises."""
        kept, held = (
            self._replace(
                speech={k: v for k, v in self.speech.items() if (k in speakers) == out},
                noises={k: v for k, v in self.noises.items() if (k in noises) == out},
            )
            for out in (False, True)
        )
        return kept, held

    def only(self, clips: Container[Clip]) -> "Material":
        """Leave out all other speech."""
        speech = {name: [c for c in many if c in clips] for name, many in self.speech.items()}
        return self._replace(speech={name: many for name, many in speech.items() if many})

    def scenes(self, settings: SceneSettings, minutes: int, talkers: int = 1) -> Scenes:
        """Give a supply that holds at most ``minutes`` of speech in memory."""
        pool = SpeechPool(self.speech, corpora_of(self.speech, self.roots), minutes)
        return Scenes(pool, [*self.noises.values()], [*self.rooms.values()], settings, talkers)

    def describe(self) -> dict[str, Any]:
        """Give a stage's entry in a card. The speech is plentiful, so a recording gets one mark."""
        clips, lengths = [clip for many in self.speech.values() for clip in many], []

        def recordings() -> Iterator[Tensor]:
            for waveform in map(read_clip, progress(clips, "Recording what was heard")):
                lengths.append(len(waveform))
                yield waveform

        return {
            "speakers": sorted(self.speech),
            "marks": mark(recordings(), every_s=LONGEST_S),
            "minutes": round(sum(lengths) / SAMPLE_RATE / 60, 1),
            **describe_noises(self.noises),
            "rooms": sorted(self.rooms),
        }
