"""Draw random training scenes: talkers in a room, with noise and a transmission channel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.corpora.augmentation import WHOLE_BAND, by_telephone, colour, draw_band, draw_ripples
from cochsep.corpora.corpus import Clip
from cochsep.corpora.noises import random_noise, rumble
from cochsep.corpora.rooms import another_place, place_in, reverberate
from cochsep.inference.chunks import usual_count
from cochsep.pitch.praat import CEILING_HZ, FLOOR_HZ
from cochsep.runtime.nested import stacked
from cochsep.scenes.rendering import RUN_UP_SAMPLES, SceneSpec, played, presence
from cochsep.scenes.speech_pool import SpeechPool
from cochsep.scenes.vocoder import sung, whispered
from cochsep.settings.refiner import SceneSettings

SCENE_SAMPLES = 199 * HOP_SAMPLES
"""Two seconds, less a hop: 200 frames."""

_PAUSE_HOPS = 25  # How far a scene may reach past a recording's ends.
_FASTEST, _DEEPEST_SWING = 1.17, 0.04
_SWING_HZ = (0.3, 2.0)
_BABBLE_SHARE = 0.2
_RUMBLE_DB = (-25.0, 12.0)  # Relative to the speech.
# Added to the SNR of song and whispers, which nobody could tell from loud music or noise.
_VOCODED_LEAD_DB = 12.0
_MICROPHONE_DB = 5.0
_VOICE_DB = 2.0  # With a much stronger equaliser each, talkers would be too easy to tell apart.


class Origin(NamedTuple):
    """Where a talker's speech came from, and the time in it of each of the scene's frames."""

    recording: Clip
    times_s: Tensor


class _Voice(NamedTuple):
    speech: Tensor
    pace: Tensor
    pitch_hz: Tensor
    origin: Origin
    is_vocoded: bool


def _cut(values: Tensor, start: int, size: int) -> Tensor:
    """Take a stretch, with zeros beyond the ends."""
    part = F.pad(values[max(0, start) : max(0, start + size)], (max(0, -start), 0))
    return F.pad(part, (0, size - len(part)))


def _unit(waveform: Tensor) -> Tensor:
    return F.normalize(waveform, dim=-1) * math.sqrt(waveform.shape[-1])


@dataclass(frozen=True)
class Scenes:
    """A source of random scenes. Each depends only on the random generator that draws it."""

    speech: SpeechPool
    noises: Sequence[Tensor]
    rooms: Sequence[Tensor]
    settings: SceneSettings
    talkers: int = 1
    samples: int = SCENE_SAMPLES

    @property
    def depends_on(self) -> object:
        """All that the scenes depend on, in a form that has a ``digest``."""
        speech = self.speech.speech, self.speech.corpora, self.speech.pitched
        return speech, self.noises, self.rooms, self.settings, self.talkers, self.samples

    def loaded(self, device: torch.device) -> Self:
        """Preload the speech for a training on ``device``; see ``SpeechPool.load``."""
        self.speech.load(device)
        return self

    def draw(self, size: int, rng: Random) -> SceneSpec:
        """Make a batch, for ``render``."""
        return stacked([self.spec(rng)[0] for _ in range(size)])

    def spec(self, rng: Random) -> tuple[SceneSpec, list[Origin]]:
        """Make one scene's choices, and say where each talker's speech came from."""
        settings, room, alone = self.settings, self.room(rng), self.talkers == 1
        frames = HOP_SAMPLES * torch.arange(frame_count(self.samples))
        names = self.speech.speakers(self.talkers, rng)
        *parts, origins, vocoded = zip(
            *(self._voice(name, frames, rng) for name in names), strict=True
        )
        speech, pace, pitch_hz = map(torch.stack, parts)
        if is_coded := settings.coded_share > 0 and rng.random() < settings.coded_share:
            speech, room = torch.stack([by_telephone(v.float(), rng).half() for v in speech]), None
        turns, kind, noise = self._turns(rng), rng.random(), torch.zeros(self.samples)
        if kind >= settings.clean_share:
            snr_db = self.snr_db(rng) + _VOCODED_LEAD_DB * any(vocoded)
            noise = 10 ** (-snr_db / 20) * self.noise(room, rng)
        if settings.rumble_share and rng.random() < settings.rumble_share:
            noise = noise + 10 ** (rng.uniform(*_RUMBLE_DB) / 20) * rumble(self.samples, rng)
        if is_coded:
            noise = by_telephone(noise, rng)
        if kind > 1 - settings.silent_share:
            turns = torch.zeros_like(turns)
        spread_db = _MICROPHONE_DB if alone else _VOICE_DB
        spec = SceneSpec(
            speech=speech,
            pace=pace,
            voices=torch.tensor([draw_ripples(rng, rng.uniform(0, spread_db)) for _ in names]),
            turns=turns,
            places=torch.stack([place_in(room, rng) for _ in names]),
            microphone=torch.tensor(
                draw_ripples(rng, 0.0 if alone else rng.uniform(0, _MICROPHONE_DB))
            ),
            band=torch.tensor(
                draw_band(rng) if rng.random() < settings.narrow_share else WHOLE_BAND
            ),
            noise=noise,
            pitch_hz=pitch_hz * (presence(turns, frames) > 0),
        )
        return spec, list(origins)

    def _voice(self, speaker: str, frames: Tensor, rng: Random) -> _Voice:
        """Cut one talker's speech from a recording, with its run-up, and choose its speed."""
        clip, (waveform, pitch_hz, _) = self.speech.recording(speaker, rng)
        speed = _FASTEST ** (rng.uniform(-1, 1) * rng.choice((0.4, 1, 1)))
        turn = 2 * math.pi * rng.uniform(*_SWING_HZ) / SAMPLE_RATE
        pace = torch.tensor([speed, rng.uniform(0, _DEEPEST_SWING), turn, rng.uniform(0, math.tau)])
        run_up, scene = (round(n * speed / HOP_SAMPLES) for n in (RUN_UP_SAMPLES, self.samples))
        while self.talkers > 1 and len(pitch_hz) < scene:  # Or they would seldom overlap.
            more = self.speech.recording(speaker, rng)[1]
            waveform = torch.cat([waveform, more.waveform])
            pitch_hz = torch.cat([pitch_hz, more.pitch_hz])
        first = rng.randint(*sorted((-_PAUSE_HOPS, len(pitch_hz) - scene + _PAUSE_HOPS))) - run_up
        longest = _FASTEST * (1 + _DEEPEST_SWING) * (RUN_UP_SAMPLES + self.samples)
        size = usual_count(math.ceil(longest) + HOP_SAMPLES)  # Its FFT is quick.
        speech = _cut(waveform, first * HOP_SAMPLES, size)
        if (vocoded := self._vocoded(waveform, speech, rng)) is not None:
            pace[1] = 0  # If every voice swung in speed, a steady vowel would count as a machine.
        place, speeds = played(pace, frames + RUN_UP_SAMPLES)
        pitch_hz = _cut(pitch_hz, first, frame_count(size))
        played_hz = speeds * pitch_hz[(place / HOP_SAMPLES).round().long()]
        return _Voice(
            (speech if vocoded is None else vocoded) * rng.choice((-1, 1)),
            pace,
            played_hz.where((played_hz >= FLOOR_HZ) & (played_hz <= CEILING_HZ), 0.0).float(),
            Origin(clip, (first * HOP_SAMPLES + place) / SAMPLE_RATE),
            vocoded is not None,
        )

    def _vocoded(self, recording: Tensor, stretch: Tensor, rng: Random) -> Tensor | None:
        """Sing or whisper a share of the voices, unless their pitch and times serve as labels."""
        settings = self.settings
        if self.speech.pitched or not settings.sung_share + settings.whispered_share:
            return None
        if (kind := rng.random()) < settings.sung_share:
            return sung(recording.float(), len(stretch), rng).half()
        if kind < settings.sung_share + settings.whispered_share:
            return (whispered(stretch.float(), rng) * stretch.float().std()).half()
        return None

    def _turns(self, rng: Random) -> Tensor:
        """Give the talkers unequal gains. In some scenes one is alone, or they take turns."""
        settings, kind = self.settings, rng.random()
        turns = torch.tensor([[1.0, -math.inf, math.inf]] * self.talkers)
        if self.talkers == 1:
            return turns
        gains_db = [rng.gauss(0, settings.level_spread_db) for _ in range(self.talkers)]
        turns[:, 0] = 10 ** (torch.tensor(gains_db) / 20)
        if kind < settings.solo_share:
            turns[1:, 0] = 0
        elif kind < settings.solo_share + settings.turns_share:
            middle = rng.uniform(0.3, 0.7)
            turns[0, 2], turns[1:, 1] = (rng.gauss(middle, 0.05) * self.samples for _ in range(2))
        return turns

    def room(self, rng: Random) -> Tensor | None:
        """Choose a scene's room, or none."""
        reverberant = self.rooms and rng.random() < self.settings.reverberant_share
        return rng.choice(self.rooms) if reverberant else None

    def snr_db(self, rng: Random) -> float:
        """Choose a scene's SNR. Low values are the more likely."""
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
            return random_noise(self.noises, self.samples, rng)
        babble = torch.zeros(self.samples + RUN_UP_SAMPLES)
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
        return _unit(colour(babble[RUN_UP_SAMPLES:], rng, rng.uniform(0, 5)))
