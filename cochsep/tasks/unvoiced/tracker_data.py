"""Fresh mixtures for the fitted pitch tracker, drawn from a pool of varied utterances."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.corpora.augmentation import change_speed, colour, mild_noise, narrow_band
from cochsep.corpora.mixing import Mixture
from cochsep.corpora.surroundings import Surroundings
from cochsep.pitch.boersma import boersma_pitch
from cochsep.runtime.nested import stacked
from cochsep.runtime.progress import progress

_EXAMPLE_HOPS = 200
_NARROW_SHARE = 0.14
_SOLO_SHARE = 0.03
_NOISY_SHARE = 0.2


class Pitched(NamedTuple):
    """Speech, and the pitch of each of its talkers in each frame."""

    waveform: Tensor
    pitch_hz: Tensor


class _Voice(NamedTuple):
    """One variant of a speaker's utterance."""

    speaker: str
    narrow: bool
    speech: Pitched


def _tracked(waveform: Tensor) -> Pitched:
    waveform = waveform / waveform.square().mean().sqrt().clamp_min(1e-12)
    waveform = F.pad(waveform, (0, max(0, _EXAMPLE_HOPS * HOP_SAMPLES - len(waveform))))
    return Pitched(waveform, boersma_pitch(waveform[None])[0])


def _crop(speech: Pitched, rng: Random) -> Pitched:
    """Take two seconds at random, in either polarity."""
    first = rng.randint(0, len(speech.waveform) // HOP_SAMPLES - _EXAMPLE_HOPS)
    last = first + _EXAMPLE_HOPS
    waveform = speech.waveform[first * HOP_SAMPLES : last * HOP_SAMPLES]
    return Pitched(waveform * rng.choice((-1, 1)), speech.pitch_hz[first : last + 1])


class VoicePool:
    """Each speaker's 16 kHz utterances and a varied copy of each, mixed anew for every batch."""

    def __init__(
        self,
        speech: Mapping[str, Sequence[Tensor]],
        seed: int,
        surroundings: Surroundings | None = None,
    ) -> None:
        self._surroundings, self._voices, rng = surroundings, list[_Voice](), Random(seed)
        utterances = [(speaker, one) for speaker in speech for one in speech[speaker]]
        for speaker, original in progress(utterances, "Preparing voices"):
            varied = colour(change_speed(original, rng), rng, 3.5)
            narrow = rng.random() < _NARROW_SHARE
            self._voices += [
                _Voice(speaker, False, _tracked(original)),
                _Voice(speaker, narrow, _tracked(narrow_band(varied) if narrow else varied)),
            ]
        # With these weights, every second of speech is drawn equally often.
        self._ends = list(accumulate(len(voice.speech.waveform) for voice in self._voices))

    def draw(self, size: int, rng: Random) -> Pitched:
        """Give two-second mixtures ``(size, samples)``, with pitches ``(size, 2, frames)``."""
        return stacked([self._mixture(rng) for _ in range(size)])

    def _mixture(self, rng: Random) -> Pitched:
        first, *others = rng.choices(self._voices, cum_weights=self._ends, k=40)
        # Talkers in one recording nearly always share its bandwidth.
        second = min(others, key=lambda v: (v.speaker == first.speaker, v.narrow != first.narrow))
        pair = stacked([_crop(voice.speech, rng) for voice in (first, second)])
        alone = rng.random() < _SOLO_SHARE
        gains = torch.tensor([1.0, 0.0 if alone else 10 ** (rng.gauss(0, 4.0) / 20)])
        mixture = gains @ pair.waveform
        if self._surroundings:
            dry = Mixture(mixture, gains[:, None] * pair.waveform)
            mixture = self._surroundings.vary(dry, rng).waveform
        mixture = colour(mixture, rng, 2.0)
        if rng.random() < _NOISY_SHARE:
            noise = mild_noise(mixture, rng)
            mixture = mixture + (narrow_band(noise) if first.narrow else noise)
        return Pitched(mixture, pair.pitch_hz * (gains[:, None] > 0))
