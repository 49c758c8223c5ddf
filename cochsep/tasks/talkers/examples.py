"""Fresh two-talker mixtures for the grouping network's training."""

from collections.abc import Mapping, Sequence
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.augmentation import change_speed, colour, mild_noise, narrow_band
from cochsep.corpora.mixing import Mixture
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import CorpusError

_SAMPLES = 4 * SAMPLE_RATE
_FADE_SAMPLES = 800


class Conversations:
    """Four-second mixtures of changed voices: mostly at once, sometimes in turn or alone."""

    def __init__(
        self, speech: Mapping[str, Sequence[Tensor]], surroundings: Surroundings | None = None
    ) -> None:
        self._surroundings = surroundings or Surroundings()
        joined = (torch.cat([_trimmed(one) for one in many]) for many in speech.values())
        self._speech = [voice for voice in joined if len(voice)]
        if len(self._speech) < 2:
            raise CorpusError("Training needs two speakers whose recordings are not silent.")

    def draw(self, size: int, rng: Random) -> Mixture:
        """Give mixtures ``(size, samples)`` and their sources ``(size, 2, samples)``."""
        mixtures = [self._mixture(rng) for _ in range(size)]
        return Mixture(*(torch.stack(parts) for parts in zip(*mixtures, strict=True)))

    def _mixture(self, rng: Random) -> Mixture:
        sources = torch.stack([_voice(speech, rng) for speech in rng.sample(self._speech, 2)])
        kind = rng.random()
        sources[1] *= 0.0 if kind < 0.11 else 10 ** (rng.gauss(0, 3.0) / 20)
        if kind > 0.8:
            change, overlap = rng.uniform(0.25, 0.75) * _SAMPLES, rng.uniform(-0.02, 0.2) * _SAMPLES
            since = torch.arange(_SAMPLES) - change
            sources *= ((torch.stack([-since, since]) + overlap) / _FADE_SAMPLES).clamp(0, 1)
        mixture = self._surroundings.vary(Mixture(sources.sum(0), sources), rng)
        if rng.random() < 0.12:
            mixture = mixture._replace(
                waveform=mixture.waveform + mild_noise(mixture.sources[0], rng)
            )
        return Mixture(*map(narrow_band, mixture)) if rng.random() < 0.12 else mixture


def _trimmed(utterance: Tensor) -> Tensor:
    """Drop the zeros with which premixed sets pad a source."""
    sounding = utterance != 0
    return utterance[sounding.cummax(0).values & sounding.flip(0).cummax(0).values.flip(0)]


def _voice(speech: Tensor, rng: Random) -> Tensor:
    # Enough for the highest speed, looped if the speaker has less.
    index = rng.randrange(len(speech)) + torch.arange(_SAMPLES * 6 // 5)
    varied = colour(change_speed(speech[index % len(speech)], rng)[:_SAMPLES], rng, 2.0)
    scaled: Tensor = (
        F.normalize(varied - varied.mean(), dim=0) * rng.choice((-1, 1)) * _SAMPLES**0.5
    )
    return scaled
