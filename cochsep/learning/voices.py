"""Variants of training speech, each prepared once with its cochleagram and its Praat pitch."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.augmentation import change_speed, colour, narrow_band
from cochsep.pitch.praat import reference_pitch
from cochsep.progress import progress

CROP_HOPS = 200
_NARROW_SHARE = 0.14


class Excerpt(NamedTuple):
    """Speech with the labels that are slow to compute. Batches add leading axes."""

    waveform: Tensor
    energy: Tensor
    pitch_hz: Tensor

    def crop(self, rng: Random) -> "Excerpt":
        """Take two seconds at random, in either polarity."""
        first = rng.randint(0, len(self.waveform) // HOP_SAMPLES - CROP_HOPS)
        frames = slice(first, first + CROP_HOPS + 1)
        waveform = self.waveform[first * HOP_SAMPLES : (first + CROP_HOPS) * HOP_SAMPLES]
        return Excerpt(
            waveform * rng.choice((-1, 1)), self.energy[:, frames], self.pitch_hz[frames]
        )

    def to(self, device: torch.device) -> "Excerpt":
        """Move every part."""
        return Excerpt(*(part.to(device) for part in self))


class Voice(NamedTuple):
    """One variant of a speaker's utterance."""

    speaker: str
    narrow: bool
    speech: Excerpt


def _prepare(waveform: Tensor, bank: GammatoneBank) -> Excerpt:
    waveform = waveform / waveform.square().mean().sqrt().clamp_min(1e-12)
    waveform = F.pad(waveform, (0, max(0, CROP_HOPS * HOP_SAMPLES - len(waveform))))
    energy = bank.cochleagram(waveform.to(bank.taps.device)).cpu()
    return Excerpt(waveform, energy, reference_pitch(waveform))


def prepare_voices(
    speech: Mapping[str, Sequence[Tensor]], bank: GammatoneBank, variants: int, seed: int
) -> list[Voice]:
    """Vary each speaker's 16 kHz utterances, at RMS 1. The first variant is the unchanged one."""
    rng, voices = Random(seed), []
    utterances = [(speaker, one) for speaker in speech for one in speech[speaker]]
    for speaker, original in progress(utterances, "Preparing voices"):
        voices.append(Voice(speaker, False, _prepare(original, bank)))
        for _ in range(variants - 1):
            varied = colour(change_speed(original, rng), rng, 3.5)
            narrow = rng.random() < _NARROW_SHARE
            prepared = _prepare(narrow_band(varied) if narrow else varied, bank)
            voices.append(Voice(speaker, narrow, prepared))
    return voices


def cumulative_lengths(voices: Sequence[Voice]) -> list[int]:
    """Give the weights with which every second of speech is drawn equally often."""
    return torch.tensor([len(voice.speech.waveform) for voice in voices]).cumsum(0).tolist()
