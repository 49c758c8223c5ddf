"""Speech to draw from at random, which is read from disk as it is needed."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

from torch import Tensor

from cochsep.auditory.frames import FRAME_SAMPLES, HOP_SAMPLES, SAMPLE_RATE
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Clip, Corpus, file_of, speaker_key
from cochsep.formats.tables import column_key, split_rows
from cochsep.formats.text import read_lines

_QUIET_FLOOR = 10 ** (-25 / 10)
_TRIES = 3


def _named_corpora(table: Path) -> dict[str, str]:
    """Read each speaker's corpus, from a table that has both columns."""
    rows = split_rows(read_lines(table), lambda cell: column_key(cell) == "corpus")
    for place, header in enumerate(rows):
        keys = [column_key(cell) for cell in header.cells]
        if {"speaker", "corpus"} <= set(keys):
            name, corpus = keys.index("speaker"), keys.index("corpus")
            return {speaker_key(row.cell(name)): row.cell(corpus) for row in rows[place + 1 :]}
    return {}


def corpora_of(speech: Corpus, roots: Sequence[Path]) -> list[list[str]]:
    """Group speakers by their root, and by the column ``corpus`` of a ``speakers.tsv`` in it."""
    tables = {root: root / "speakers.tsv" for root in roots}
    named = {root: _named_corpora(path) if path.is_file() else {} for root, path in tables.items()}
    groups: dict[tuple[Path, str], list[str]] = {}
    for speaker, clips in speech.items():
        root = next((root for root in roots if file_of(clips[0]).is_relative_to(root)), Path())
        groups.setdefault((root, named.get(root, {}).get(speaker, "")), []).append(speaker)
    return list(groups.values())


class SpeechPool:
    """Recordings by speaker and corpus. What is drawn does not depend on what is in memory."""

    def __init__(self, speech: Corpus, corpora: Sequence[Sequence[str]], minutes: int) -> None:
        """Hold no more than ``minutes`` of decoded speech, at 2 MB a minute."""
        self.speech, self.corpora = speech, corpora
        self._held: dict[Clip, tuple[Tensor, bool]] = {}
        self._room_samples = minutes * 60 * SAMPLE_RATE

    def speakers(self, count: int, rng: Random) -> list[str]:
        """Draw different speakers of one corpus, so that the channel does not tell them apart.

        A corpus counts by the square root of its speakers, so that a large one does not drown
        the others. If none has enough speakers, all count as one.
        """
        corpora = [corpus for corpus in self.corpora if len(corpus) >= count] or [list(self.speech)]
        (corpus,) = rng.choices(corpora, [len(corpus) ** 0.5 for corpus in corpora])
        return rng.sample(corpus, count)

    def recording(self, speaker: str, rng: Random) -> tuple[Clip, Tensor]:
        """Draw a recording at RMS 1 and half precision, preferring one whose pauses are quiet."""
        for clip in rng.choices(self.speech[speaker], k=_TRIES):
            waveform, quiet = self._held.get(clip) or self._read(clip)
            if quiet:
                break
        return clip, waveform

    def bystander(self, rng: Random) -> Tensor:
        """Draw a voice for babble: any speaker's first recording, so that few need be decoded."""
        clip = self.speech[self.speakers(1, rng)[0]][0]
        return (self._held.get(clip) or self._read(clip))[0]

    def _read(self, clip: Clip) -> tuple[Tensor, bool]:
        waveform = read_clip(clip)
        # Premixed sets pad a source with zeros. Those at the start keep its labels' times.
        waveform = waveform[: len(waveform) - int((waveform != 0).flip(0).byte().argmax())]
        waveform = (waveform - waveform.mean()) / waveform.std(correction=0).clamp_min(1e-12)
        powers = waveform.unfold(0, min(FRAME_SAMPLES, len(waveform)), HOP_SAMPLES).square().mean(1)
        entry = waveform.half(), bool(powers.quantile(0.05) < _QUIET_FLOOR)
        if len(waveform) <= self._room_samples:
            self._room_samples -= len(waveform)
            self._held[clip] = entry
        return entry
