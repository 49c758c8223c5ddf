"""Training scenes for any task: talkers in a room, with noise, heard through a channel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.corpora.augmentation import colour, limit_band
from cochsep.corpora.corpus import Clip
from cochsep.corpora.noises import random_noise
from cochsep.corpora.rooms import another_place, at_power_of, reverberate
from cochsep.learning.speech_pool import SpeechPool
from cochsep.settings.refiner import SceneSettings

SCENE_SAMPLES = 199 * HOP_SAMPLES
"""Two seconds, less a hop: 200 frames."""

_RUN_UP_SAMPLES = SAMPLE_RATE // 2  # Speech before the scene, whose echoes reach into it.
_PAUSE_SAMPLES = SAMPLE_RATE // 4  # How far a scene may reach past a recording's ends.
_TURN_FADE_SAMPLES = 800
_BABBLE_SHARE = 0.2
_MICROPHONE_DB = 5.0
_VOICE_DB = 2.0  # Much more colour of their own would tell talkers apart too easily.


class Origin(NamedTuple):
    """Where a talker's speech came from: time ``t`` of the scene is ``start_s + speed * t``."""

    recording: Clip
    start_s: float
    speed: float


class Scene(NamedTuple):
    """Signals ``(..., samples)`` at 16 kHz. A batch adds a leading axis."""

    talkers: Tensor
    """Each as the microphone hears it, echoes included: ``(talkers, samples)``."""
    noise: Tensor
    dry: Tensor
    """The talkers before the room and the channel, for their pitch."""

    @property
    def mixture(self) -> Tensor:
        """All that the microphone hears."""
        return self.talkers.sum(-2) + self.noise


def stack_scenes(scenes: Sequence[Scene]) -> Scene:
    """Add a leading axis."""
    return Scene(*(torch.stack(parts) for parts in zip(*scenes, strict=True)))


def _unit(waveform: Tensor) -> Tensor:
    return F.normalize(waveform, dim=-1) * math.sqrt(waveform.shape[-1])


@dataclass(frozen=True)
class Scenes:
    """An endless supply. Each scene depends on the generator that it is drawn with, and no more."""

    speech: SpeechPool
    noises: Sequence[Tensor]
    rooms: Sequence[Tensor]
    settings: SceneSettings
    talkers: int = 1
    samples: int = SCENE_SAMPLES

    @property
    def material(self) -> object:
        """All that the scenes depend on, in a form that has a ``digest``."""
        speech = self.speech.speech, self.speech.corpora
        return speech, self.noises, self.rooms, self.settings, self.talkers, self.samples

    def draw(self, size: int, rng: Random) -> Scene:
        """Make a batch."""
        return stack_scenes([self.scene(rng)[0] for _ in range(size)])

    def scene(self, rng: Random) -> tuple[Scene, list[Origin]]:
        """Make one scene, and say where each talker's speech came from."""
        settings, room = self.settings, self.room(rng)
        voices, origins = zip(
            *(self._voice(name, rng) for name in self.speech.speakers(self.talkers, rng)),
            strict=True,
        )
        dry = torch.stack(voices) * self._presence(rng)
        talkers = torch.stack([_place(voice, room, rng) for voice in dry])
        if self.talkers > 1:  # One microphone colours them all.
            talkers = colour(talkers, rng, rng.uniform(0, _MICROPHONE_DB))
        dry, kind = dry[:, _RUN_UP_SAMPLES:], rng.random()
        noise = torch.zeros(self.samples)
        if kind >= settings.clean_share:
            noise = 10 ** (-self.snr_db(rng) / 20) * self.noise(room, rng)
        if kind > 1 - settings.silent_share:
            talkers, dry = 0 * talkers, 0 * dry
        heard = torch.cat([talkers, noise[None]])
        heard = limit_band(heard, rng) if rng.random() < settings.narrow_share else heard
        return Scene(heard[:-1], heard[-1], dry), list(origins)

    def _voice(self, speaker: str, rng: Random) -> tuple[Tensor, Origin]:
        """Cut a run-up and a scene from a recording, up to 15 % faster or slower."""
        clip, recording = self.speech.recording(speaker, rng)
        speed = rng.randint(17, 23) if rng.random() < 0.6 else 20
        run_up, scene = (size * speed // 20 for size in (_RUN_UP_SAMPLES, self.samples))
        while self.talkers > 1 and len(recording) < scene:  # Or they would seldom overlap.
            recording = torch.cat([recording, self.speech.recording(speaker, rng)[1]])
        start = rng.randint(*sorted((-_PAUSE_SAMPLES, len(recording) - scene + _PAUSE_SAMPLES)))
        part = recording[max(0, start - run_up) : start + scene].float()
        part = F.pad(part, (max(0, run_up - start), 0))
        part = resample(F.pad(part, (0, run_up + scene - len(part))), speed, 20)
        spread_db = rng.uniform(0, _MICROPHONE_DB if self.talkers == 1 else _VOICE_DB)
        voice = at_power_of(colour(part, rng, spread_db), part) * rng.choice((-1, 1))
        return voice, Origin(clip, start / SAMPLE_RATE, speed / 20)

    def _presence(self, rng: Random) -> Tensor:
        """Give each talker's gain over time: unequal, and in some scenes alone or in turns."""
        if self.talkers == 1:
            return torch.ones(1, 1)
        settings, order, kind = self.settings, torch.arange(self.talkers)[:, None], rng.random()
        gains = torch.tensor([[10 ** (rng.gauss(0, settings.level_spread_db) / 20)] for _ in order])
        if kind < settings.solo_share:
            return gains * (order == 0)
        if kind < settings.solo_share + settings.turns_share:
            middle = rng.uniform(0.3, 0.7)
            change = torch.tensor([[rng.gauss(middle, 0.05) * self.samples] for _ in order])
            since = torch.arange(-_RUN_UP_SAMPLES, self.samples) - change
            return gains * (since.where(order > 0, -since) / _TURN_FADE_SAMPLES).clamp(0, 1)
        return gains

    def room(self, rng: Random) -> Tensor | None:
        """Choose a scene's room, or none."""
        reverberant = self.rooms and rng.random() < self.settings.reverberant_share
        return rng.choice(self.rooms) if reverberant else None

    def snr_db(self, rng: Random) -> float:
        """Choose how far a scene's noise is below its speech."""
        span_db = self.settings.highest_snr_db - self.settings.lowest_snr_db
        return self.settings.lowest_snr_db + span_db * rng.random() * math.sqrt(rng.random())

    def noise(self, room: Tensor | None, rng: Random) -> Tensor:
        """Make one noise or two at RMS 1."""
        noise = self._one_noise(rng)
        if rng.random() < 0.25:
            noise = noise + self._one_noise(rng) * 10 ** -rng.uniform(0, 1.2)
        if room is not None and rng.random() < 0.6:
            noise = reverberate(noise, another_place(room, rng))
        return _unit(noise)

    def _one_noise(self, rng: Random) -> Tensor:
        if rng.random() >= _BABBLE_SHARE:
            return random_noise(self.noises, (), self.samples, rng)
        babble = torch.zeros(self.samples + _RUN_UP_SAMPLES)
        for _ in range(rng.randint(5, 16)):
            voice = self.speech.bystander(rng)
            start = rng.randrange(len(voice))
            voice = torch.cat(
                [voice[start : start + len(babble)], voice[: min(start, len(babble))]]
            )
            babble += (
                rng.uniform(0.5, 1) * voice.repeat(len(babble) // len(voice) + 1)[: len(babble)]
            )
        if self.rooms and rng.random() < 0.6:
            babble = reverberate(babble, rng.choice(self.rooms)[: SAMPLE_RATE * 3 // 2])
        return _unit(colour(babble[_RUN_UP_SAMPLES:], rng, rng.uniform(0, 5)))


def _place(voice: Tensor, room: Tensor | None, rng: Random) -> Tensor:
    """Put a voice somewhere in a room, at the same power, and drop its run-up."""
    if room is not None:
        voice = at_power_of(reverberate(voice, another_place(room, rng)), voice)
    return voice[_RUN_UP_SAMPLES:]
