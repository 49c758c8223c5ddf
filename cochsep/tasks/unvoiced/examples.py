"""Fresh mixtures for the network's training, drawn from a pool of prepared voices."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from random import Random

import torch
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.augmentation import colour, mild_noise, narrow_band
from cochsep.corpora.mixing import Mixture
from cochsep.corpora.surroundings import Surroundings
from cochsep.learning.batches import stacked
from cochsep.learning.voices import Excerpt, cumulative_lengths, prepare_voices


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
