"""Fresh mixtures for the network's training, drawn from a pool of prepared voices."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.data.augmentation import change_speed, colour, mild_noise, narrow_band
from cochsep.pitch.praat import reference_pitch
from cochsep.progress import progress

_CROP_HOPS = 200
_NARROW_SHARE = 0.14


class Excerpt(NamedTuple):
    """Speech with the labels that are slow to compute. Batches add leading axes."""

    waveform: Tensor
    energy: Tensor
    pitch_hz: Tensor


class _Voice(NamedTuple):
    speaker: str
    narrow: bool
    speech: Excerpt


def _prepare(waveform: Tensor, bank: GammatoneBank) -> Excerpt:
    waveform = waveform / waveform.square().mean().sqrt().clamp_min(1e-12)
    waveform = F.pad(waveform, (0, max(0, _CROP_HOPS * HOP_SAMPLES - len(waveform))))
    energy = bank.cochleagram(waveform.to(bank.taps.device)).cpu()
    return Excerpt(waveform, energy, reference_pitch(waveform))


class VoicePool:
    """Several variants of each utterance, each with its own cochleagram and Praat pitch."""

    def __init__(
        self, speech: Mapping[str, Sequence[Tensor]], bank: GammatoneBank, variants: int, seed: int
    ) -> None:
        """Prepare each speaker's 16 kHz utterances. The first variant is the unchanged one."""
        rng = Random(seed)
        self._voices: list[_Voice] = []
        utterances = [(speaker, one) for speaker, many in speech.items() for one in many]
        for speaker, original in progress(utterances, "Preparing voices"):
            self._voices.append(_Voice(speaker, False, _prepare(original, bank)))
            for _ in range(variants - 1):
                varied = colour(change_speed(original, rng), rng, 3.5)
                narrow = rng.random() < _NARROW_SHARE
                varied = narrow_band(varied) if narrow else varied
                self._voices.append(_Voice(speaker, narrow, _prepare(varied, bank)))
        lengths = torch.tensor([len(voice.speech.waveform) for voice in self._voices])
        self._cumulative_lengths = lengths.cumsum(0).tolist()

    def draw(self, size: int, rng: Random) -> Excerpt:
        """Mix a batch of two-second excerpts.

        Returns:
            Mixtures ``(size, samples)``, with their sources' cochleagrams
            ``(size, 2, channels, frames)`` and pitch ``(size, 2, frames)``.
        """
        return _stack([self._mixture(rng) for _ in range(size)])

    def _mixture(self, rng: Random) -> Excerpt:
        first, *others = rng.choices(self._voices, cum_weights=self._cumulative_lengths, k=40)
        # Talkers in one recording nearly always share its bandwidth.
        second = min(others, key=lambda v: (v.speaker == first.speaker, v.narrow != first.narrow))
        pair = _stack([_crop(first.speech, rng), _crop(second.speech, rng)])
        alone = rng.random() < 0.03
        gains = torch.tensor([1.0, 0.0 if alone else 10 ** (rng.gauss(0, 4.0) / 20)])
        # A smooth equaliser that both talkers share leaves the ideal mask as it is.
        mixture = colour(gains @ pair.waveform, rng, 2.0)
        if rng.random() < 0.2:
            noise = mild_noise(mixture, rng)
            mixture = mixture + (narrow_band(noise) if first.narrow else noise)
        energy = pair.energy * gains[:, None, None].square()
        return Excerpt(mixture, energy, pair.pitch_hz * (gains[:, None] > 0))


def _crop(speech: Excerpt, rng: Random) -> Excerpt:
    first = rng.randint(0, len(speech.waveform) // HOP_SAMPLES - _CROP_HOPS)
    frames = slice(first, first + _CROP_HOPS + 1)
    waveform = speech.waveform[first * HOP_SAMPLES : (first + _CROP_HOPS) * HOP_SAMPLES]
    return Excerpt(
        waveform * rng.choice((-1, 1)), speech.energy[:, frames], speech.pitch_hz[frames]
    )


def _stack(excerpts: Sequence[Excerpt]) -> Excerpt:
    return Excerpt(*(torch.stack(parts) for parts in zip(*excerpts, strict=True)))
