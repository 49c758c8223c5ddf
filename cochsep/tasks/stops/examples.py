"""Fresh mixtures of labelled speech and noise, for the network's training."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, frame_times_s
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.augmentation import narrow_band
from cochsep.corpora.corpus import Clip
from cochsep.corpora.noises import random_noise
from cochsep.corpora.noisy import Utterance
from cochsep.formats.labels import STOPS, Phone, stops_of
from cochsep.learning.scenes import Scenes
from cochsep.learning.voices import (
    CROP_HOPS,
    Excerpt,
    cumulative_lengths,
    prepare_voices,
    stack_excerpts,
)
from cochsep.pitch.praat import reference_pitch
from cochsep.progress import progress
from cochsep.settings import ModelSettings
from cochsep.tasks.stops.target import MANNERS

_SILENCE = len(MANNERS) - 2
_NOISES_PER_STEP = 0.5
_LABELS_HELD = 20_000


class NoisyBatch(NamedTuple):
    """Mixtures with the cochleagrams of speech and noise, and two labels ``(batch, frames)``."""

    audio: Excerpt
    manner: Tensor
    onset: Tensor
    """Near 1 at the start of a stop."""


def _frame_labels(times_s: Tensor, phones: Sequence[Phone]) -> tuple[Tensor, Tensor]:
    """Give the manner and the onset at these times of a recording."""
    manner, onset = torch.full(times_s.shape, _SILENCE), torch.zeros_like(times_s)
    # Releases come last and reach half a frame further, so that the shortest still has a frame.
    for phone in sorted(phones, key=lambda phone: phone.name in STOPS):
        reach_s = 0.5 / FRAME_RATE * (phone.name in STOPS)
        kind = next((i for i, names in enumerate(MANNERS) if phone.name in names), len(MANNERS) - 1)
        manner[(times_s >= phone.start_s - reach_s) & (times_s < phone.end_s)] = kind
    for stop in stops_of(phones):
        onset = onset.maximum(torch.exp(-0.5 * ((times_s - stop.start_s) * FRAME_RATE).square()))
    return manner, onset.float()


class NoisyPool:
    """Prepared voices and noises, mixed anew for every batch."""

    def __init__(
        self,
        speech: Mapping[str, Sequence[Tensor]],
        phones: Mapping[str, Sequence[Sequence[Phone]]],
        recordings: Sequence[Tensor],
        bank: GammatoneBank,
        settings: ModelSettings,
    ) -> None:
        """Prepare each speaker's 16 kHz utterances with their phones, and noise recordings."""
        self._voices = prepare_voices(speech, bank, settings.network.variants, settings.seed)
        self._weights = cumulative_lengths(self._voices)
        self._labels = [
            _frame_labels(
                frame_times_s(len(v.speech.pitch_hz)) / v.stretch, phones[v.speaker][v.utterance]
            )
            for v in self._voices
        ]
        rng, utterances = (
            Random(f"noises/{settings.seed}"),
            [u for many in speech.values() for u in many],
        )
        self._noises: dict[bool, list[Excerpt]] = {False: [], True: []}
        count = min(4000, round(_NOISES_PER_STEP * settings.network.steps)) + 2
        for index in progress(range(count), "Preparing noises"):
            narrow = index % 8 == 1
            noise = random_noise(recordings, utterances, (CROP_HOPS + 50) * HOP_SAMPLES, rng)
            noise = narrow_band(noise) if narrow else noise
            energy = bank.cochleagram(noise.to(bank.taps.device)).cpu()
            self._noises[narrow].append(Excerpt(noise, energy, torch.zeros(energy.shape[1])))

    def draw(self, size: int, rng: Random) -> NoisyBatch:
        """Mix a batch of two-second excerpts: mostly at -6 to 36 dB, a few of noise alone."""
        audio, manner, onset = zip(*(self._mixture(rng) for _ in range(size)), strict=True)
        return NoisyBatch(stack_excerpts(audio), torch.stack(manner), torch.stack(onset))

    def _mixture(self, rng: Random) -> NoisyBatch:
        (index,) = rng.choices(range(len(self._voices)), cum_weights=self._weights)
        voice, (manner, onset) = self._voices[index], self._labels[index]
        speech, frames = voice.speech.crop(rng)
        noises = [rng.choice(self._noises[voice.narrow]).crop(rng)[0] for _ in range(2)]
        parts = stack_excerpts([speech, *noises])
        heard = rng.random() > 0.04
        snr_db = rng.uniform(-6, 36) if rng.random() < 0.7 else rng.uniform(-5, 15)
        snr_db = 100.0 if heard and rng.random() < 0.04 else snr_db
        second = 10 ** -rng.uniform(0, 1.2) * (rng.random() < 0.3)
        gains = torch.tensor([heard, 10 ** (-snr_db / 20), second * 10 ** (-snr_db / 20)])
        energy = parts.energy * gains[:, None, None].square()
        pair = torch.stack([energy[0], energy[1:].sum(0)])
        audio = Excerpt(gains @ parts.waveform, pair, speech.pitch_hz[None] * heard)
        manner = manner[frames] if heard else torch.full_like(manner[frames], _SILENCE)
        return NoisyBatch(audio, manner, onset[frames] * heard)


class LabelledScene(NamedTuple):
    """Speech and noise ``(2, samples)``, the dry speech's pitch, and ``NoisyBatch``'s labels."""

    sources: Tensor
    pitch_hz: Tensor
    manner: Tensor
    onset: Tensor


class LabelledScenes:
    """Scenes of one talker, with the phones of the recordings that they were cut from."""

    def __init__(self, scenes: Scenes, utterances: Mapping[Clip, Utterance]) -> None:
        self._scenes = scenes
        self._phones = lru_cache(_LABELS_HELD)(lambda clip: utterances[clip].read()[1])

    def draw(self, size: int, rng: Random) -> LabelledScene:
        """Make a batch."""
        scenes = [self._scene(rng) for _ in range(size)]
        return LabelledScene(*(torch.stack(parts) for parts in zip(*scenes, strict=True)))

    def _scene(self, rng: Random) -> LabelledScene:
        scene, (origin,) = self._scenes.scene(rng)
        pitch_hz = reference_pitch(scene.dry[0])
        times_s = origin.start_s + origin.speed * frame_times_s(len(pitch_hz))
        phones = self._phones(origin.recording) if scene.dry.any() else []
        sources = torch.stack([scene.talkers[0], scene.noise])
        return LabelledScene(sources, pitch_hz[None], *_frame_labels(times_s, phones))
