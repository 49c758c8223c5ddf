"""Speech to draw from at random, which is read from disk as it is needed."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random

from torch import Tensor

from cochsep.auditory.frames import FRAME_SAMPLES, HOP_SAMPLES, SAMPLE_RATE
from cochsep.corpora.corpus import speaker_key
from cochsep.formats.audio import read_speech
from cochsep.formats.text import read_lines

_QUIET_FLOOR = 10 ** (-25 / 10)
_TRIES = 3


def corpora_of(speech: Mapping[str, Sequence[Path]], roots: Sequence[Path]) -> list[list[str]]:
    """Group speakers by their root, and by the column ``corpus`` of a ``speakers.tsv`` in it."""
    named: dict[tuple[Path, str], str] = {}
    for root in roots:
        if (table := root / "speakers.tsv").is_file():
            for row in csv.DictReader(read_lines(table), delimiter="\t"):
                named[root, speaker_key(row.get("speaker") or "")] = row.get("corpus") or ""
    groups: dict[tuple[Path, str], list[str]] = {}
    for speaker, paths in speech.items():
        root = next(root for root in roots if paths[0].is_relative_to(root))
        groups.setdefault((root, named.get((root, speaker), "")), []).append(speaker)
    return list(groups.values())


class SpeechPool:
    """Recordings by speaker and corpus. What is drawn does not depend on what is in memory."""

    def __init__(
        self, speech: Mapping[str, Sequence[Path]], corpora: Sequence[Sequence[str]], minutes: int
    ) -> None:
        """Hold no more than ``minutes`` of decoded speech, at 2 MB a minute."""
        self.speech, self.corpora = speech, corpora
        self._held: dict[Path, tuple[Tensor, bool]] = {}
        self._room_samples = minutes * 60 * SAMPLE_RATE

    def speakers(self, count: int, rng: Random) -> list[str]:
        """Draw different speakers of one corpus, so that the channel does not tell them apart.

        A corpus counts by the square root of its speakers, so that a large one does not drown
        the others. If none has enough speakers, all count as one.
        """
        corpora = [corpus for corpus in self.corpora if len(corpus) >= count] or [list(self.speech)]
        (corpus,) = rng.choices(corpora, [len(corpus) ** 0.5 for corpus in corpora])
        return rng.sample(corpus, count)

    def recording(self, speaker: str, rng: Random) -> tuple[Path, Tensor]:
        """Draw a recording at RMS 1 and half precision, preferring one whose pauses are quiet."""
        for path in rng.choices(self.speech[speaker], k=_TRIES):
            waveform, quiet = self._held.get(path) or self._read(path)
            if quiet:
                break
        return path, waveform

    def _read(self, path: Path) -> tuple[Tensor, bool]:
        waveform = read_speech(path)
        waveform = (waveform - waveform.mean()) / waveform.std(correction=0).clamp_min(1e-12)
        powers = waveform.unfold(0, min(FRAME_SAMPLES, len(waveform)), HOP_SAMPLES).square().mean(1)
        entry = waveform.half(), bool(powers.quantile(0.05) < _QUIET_FLOOR)
        if len(waveform) <= self._room_samples:
            self._room_samples -= len(waveform)
            self._held[path] = entry
        return entry
