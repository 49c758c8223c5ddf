"""Fresh mixtures for the fitted pitch tracker, drawn from a pool of varied utterances."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.augmentation import change_speed, colour, mild_noise, narrow_band
from cochsep.corpora.mixing import Mixture
from cochsep.corpora.surroundings import Surroundings
from cochsep.pitch.praat import reference_pitch
from cochsep.runtime.nested import stacked
from cochsep.runtime.progress import progress
from cochsep.scenes.excerpt import CROP_HOPS, Excerpt

_NARROW_SHARE = 0.14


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


class VoicePool:
    """Variants of each speaker's 16 kHz utterances, mixed anew for every batch."""

    def __init__(
        self,
        speech: Mapping[str, Sequence[Tensor]],
        bank: GammatoneBank,
        variants: int,
        seed: int,
        surroundings: Surroundings | None = None,
    ) -> None:
        # Examples are drawn on the CPU, wherever the network is.
        self._surroundings, self._bank = surroundings, deepcopy(bank).cpu()
        self._voices = prepare_voices(speech, bank, variants, seed)
        self._cumulative_lengths = cumulative_lengths(self._voices)

    def draw(self, size: int, rng: Random) -> Excerpt:
        """Mix a batch of two-second excerpts.

        Returns:
            Mixtures ``(size, samples)``, with their sources' cochleagrams
            ``(size, 2, channels, frames)`` and pitch ``(size, 2, frames)``.
        """
        return stacked([self._mixture(rng) for _ in range(size)])

    def _mixture(self, rng: Random) -> Excerpt:
        first, *others = rng.choices(self._voices, cum_weights=self._cumulative_lengths, k=40)
        # Talkers in one recording nearly always share its bandwidth.
        second = min(others, key=lambda v: (v.speaker == first.speaker, v.narrow != first.narrow))
        pair = stacked([voice.speech.crop(rng) for voice in (first, second)])
        alone = rng.random() < 0.03
        gains = torch.tensor([1.0, 0.0 if alone else 10 ** (rng.gauss(0, 4.0) / 20)])
        mixture, energy = gains @ pair.waveform, pair.energy * gains[:, None, None].square()
        if self._surroundings:
            dry = Mixture(mixture, gains[:, None] * pair.waveform)
            mixture, sources = self._surroundings.vary(dry, rng)
            energy = self._bank.cochleagram(sources)
        # A smooth equaliser that both talkers share leaves the ideal mask as it is.
        mixture = colour(mixture, rng, 2.0)
        if rng.random() < 0.2:
            noise = mild_noise(mixture, rng)
            mixture = mixture + (narrow_band(noise) if first.narrow else noise)
        return Excerpt(mixture, energy, pair.pitch_hz * (gains[:, None] > 0))
