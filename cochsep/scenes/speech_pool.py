"""Speech to draw from at random, which is read from disk as it is needed."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from cochsep.auditory.frames import FRAME_SAMPLES, HOP_SAMPLES, SAMPLE_RATE
from cochsep.corpora.check import LONGEST_S
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Clip, Corpus, file_of, speaker_key
from cochsep.formats.tables import column_key, split_rows
from cochsep.formats.text import read_lines
from cochsep.inference.chunks import in_groups
from cochsep.pitch.boersma import boersma_pitch
from cochsep.runtime.prefetch import in_workers, worker_count
from cochsep.runtime.progress import progress

_QUIET_FLOOR = 10 ** (-25 / 10)
_TRIES = 3
_ALL = slice(None)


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


def in_turn(speech: Corpus) -> list[Clip]:
    """List each speaker's first recording, then each one's second, and so on."""
    return [clip for clips in zip_longest(*speech.values()) for clip in clips if clip]


class DecodedSpeech(NamedTuple):
    """Speech of a whole number of hops."""

    waveform: Tensor
    """At RMS 1 and half precision."""
    pitch_hz: Tensor
    """At the start of each hop."""
    quiet: bool
    """Whether its pauses are quiet: at least 25 dB below its mean power."""


def prepare_recording(clip: Clip, pitched: bool) -> DecodedSpeech:
    """Decode a clip. Its pitch is tracked if ``pitched``, and otherwise 0 throughout."""
    waveform = read_clip(clip)
    # Premixed sets pad a source with zeros. Leading zeros stay, so that its labels stay aligned.
    waveform = waveform[: len(waveform) - int((waveform != 0).flip(0).byte().argmax())]
    waveform = (waveform - waveform.mean()) / waveform.std(correction=0).clamp_min(1e-12)
    powers = waveform.unfold(0, min(FRAME_SAMPLES, len(waveform)), HOP_SAMPLES).square().mean(1)
    waveform = F.pad(waveform, (0, -len(waveform) % HOP_SAMPLES))
    pitch_hz = torch.zeros(len(waveform) // HOP_SAMPLES)
    if pitched:  # With whole hops, the tracker centres its frames on ours.
        pitch_hz = boersma_pitch(waveform[None])[0, : len(pitch_hz)]
    return DecodedSpeech(waveform.half(), pitch_hz, bool(powers.quantile(0.05) < _QUIET_FLOOR))


class SpeechPool:
    """Recordings by speaker and corpus. What is drawn does not depend on what is in memory."""

    def __init__(
        self,
        speech: Corpus,
        corpora: Sequence[Sequence[str]],
        minutes: int,
        *,
        pitched: bool = False,
    ) -> None:
        """Hold no more than ``minutes`` of decoded speech, at 2 MB a minute."""
        self.speech, self.corpora, self.pitched = speech, corpora, pitched
        self._held: dict[Clip, DecodedSpeech] = {}
        self._room_samples = minutes * 60 * SAMPLE_RATE

    @property
    def _has_room(self) -> bool:
        return self._room_samples >= LONGEST_S * SAMPLE_RATE

    def load(self, device: torch.device) -> None:
        """Decode the speech now if workers will be forked, so that they all share one copy."""
        if not worker_count(device):
            return
        groups = in_groups([clip for clip in in_turn(self.speech) if clip not in self._held])
        made = progress(in_workers(self._arrays, groups, device), "Reading speech", len(groups))
        for clips, group in zip(groups, made, strict=True):
            for clip, (waveform, pitch_hz, quiet) in zip(clips, group, strict=True):
                if not self._has_room:
                    return
                self._hold(
                    clip, DecodedSpeech(torch.tensor(waveform), torch.tensor(pitch_hz), quiet)
                )

    def _arrays(self, clips: Sequence[Clip]) -> list[tuple[NDArray[Any], NDArray[Any], bool]]:
        """Decode to NumPy. Tensors would arrive pinned, and later workers could not read them."""
        recordings = (prepare_recording(clip, self.pitched) for clip in clips)
        return [(one.waveform.numpy(), one.pitch_hz.numpy(), one.quiet) for one in recordings]

    def speakers(self, count: int, rng: Random) -> list[str]:
        """Draw different speakers of one corpus, so that the channel does not tell them apart.

        A corpus's weight is the square root of its number of speakers, so that a large one does not
        dominate. If no corpus has enough speakers, they are all pooled.
        """
        corpora = [corpus for corpus in self.corpora if len(corpus) >= count] or [list(self.speech)]
        (corpus,) = rng.choices(corpora, [len(corpus) ** 0.5 for corpus in corpora])
        return rng.sample(corpus, count)

    def recording(
        self, speaker: str, rng: Random, among: slice = _ALL
    ) -> tuple[Clip, DecodedSpeech]:
        """Draw one of a speaker's recordings, preferring one whose pauses are quiet."""
        for clip in rng.choices(self.speech[speaker][among], k=_TRIES):
            if (recording := self._read(clip)).quiet:
                break
        if self.pitched and clip not in self._held:
            recording = prepare_recording(clip, True)
        return clip, recording

    def bystander(self, rng: Random) -> Tensor:
        """Draw a voice for babble: any speaker's first recording, so that few need be decoded."""
        return self._read(self.speech[self.speakers(1, rng)[0]][0]).waveform

    def _read(self, clip: Clip) -> DecodedSpeech:
        """Give a decoded clip. If it cannot be cached, the slow pitch tracking is skipped."""
        if clip in self._held:
            return self._held[clip]
        if not self._has_room:
            return prepare_recording(clip, False)
        return self._hold(clip, prepare_recording(clip, self.pitched))

    def _hold(self, clip: Clip, recording: DecodedSpeech) -> DecodedSpeech:
        self._room_samples -= len(recording.waveform)
        self._held[clip] = recording
        return recording
