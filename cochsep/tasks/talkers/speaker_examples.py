"""What the voice network learns from: people who are each heard twice, and sounds without speech.

Each turn has its own room, noise and channel. Whatever can be done to band powers is done there,
to a whole batch at once.
"""

import math
from itertools import accumulate
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, frame_sums, hop_sums
from cochsep.corpora.augmentation import (
    WHOLE_BAND,
    band_gain,
    draw_band,
    draw_ripples,
    ripple_gain,
    white_noise,
)
from cochsep.corpora.noises import excerpt
from cochsep.corpora.rooms import at_power_of, place_in
from cochsep.runtime.nested import stacked
from cochsep.scenes.generator import Scenes
from cochsep.scenes.speech_pool import DecodedSpeech
from cochsep.tasks.talkers.speaker_embedding import band_centres_hz, bin_powers, mel_bands

SPEEDS = (0.9, 1.0, 1.1)
"""A speaker counts as another person at each of these."""
NOISE_ROWS = 4
UNKNOWN = -1
"""The class of a held-out person, and the label of a frame that may or may not be speech."""

_MOST_PEOPLE = 16
_WEIGHT_POWER = 0.7  # A speaker with ten times the speech is drawn five times as often.
_NOISES = 4000  # Making one costs more than learning from it, so each is kept and used again.
_TONE_SHARE, _PLAIN_SHARE = 0.12, 0.35
_SPEECH_ENERGY = 320 * 10 ** (-22 / 10)  # Of a frame that is 22 dB below its recording.
_LOUD_ENERGY = 320 * 10 ** (-6 / 10)
_PAUSED_SHARE = 0.15
_SEPARATED_SHARE = 0.25
_LEAK = 0.03
_MICROPHONE_DB = 4.0


class Group(NamedTuple):
    """Rows hold everyone's first turn, then their second, then noise. A batch adds an axis."""

    waveform: Tensor
    """``(rows, samples)``."""
    speaking: Tensor
    """1, 0 or ``UNKNOWN``: ``(rows, frames)``."""
    classes: Tensor
    """Each person's number, which counts speakers and their speeds: ``(people,)``."""
    speeds: Tensor
    """Places in ``SPEEDS``, ``(rows,)``."""
    ripples: Tensor
    """Of each row's equaliser."""
    band: Tensor
    """The edges of each row's channel."""
    rival: Tensor
    """The power of another person, from whom the turn was separated: ``(rows,)``."""


def tones(samples: int, rng: Random) -> Tensor:
    """Make a telephone's ringing, dialling or beeps, or a synthesiser's tune."""
    time_s, tune = torch.arange(samples) / SAMPLE_RATE, rng.random() < 0.5
    note_s = rng.uniform(0.12, 0.7) if tune else 0.08 * 40 ** rng.random()
    place = time_s / note_s + rng.random()
    note, within = place.long(), place.frac()
    orders = torch.arange(1, rng.randint(2, 12) if tune or rng.random() < 0.3 else 2)[:, None]
    weights = white_noise(len(orders), rng)[:, None].exp() / orders
    changes, base_hz = tune or rng.random() < 0.3, (110 if tune else 300) * 5 ** rng.random()
    vibrato = 1 + rng.choice((0, 0, 0.01)) * torch.sin(math.tau * rng.uniform(4, 7) * time_s)
    sound = torch.zeros(samples)
    for _ in range(rng.randint(1, 3 if tune else 2)):
        steps = torch.tensor([rng.uniform(0, 12) for _ in range(int(note[-1]) + 1)])
        hz = base_hz * 2 ** (steps[note * changes] / 12) * vibrato
        phase = (hz.double().cumsum(0) / SAMPLE_RATE).frac().float() * math.tau
        sound += (weights * (orders * hz < SAMPLE_RATE / 2) * torch.sin(orders * phase)).sum(0)
    outline = torch.exp(-rng.uniform(0, 4) * within) if tune else within < rng.uniform(0.4, 1.1)
    return sound * outline + 10 ** -rng.uniform(1.5, 4) * white_noise(samples, rng)


class VoiceExamples:
    """An endless supply. Unless its people are ``known``, they have no classes."""

    def __init__(self, scenes: Scenes, *, known: bool = True) -> None:
        self._scenes, self._known, pool = scenes, known, scenes.speech
        self._names, rng = list(pool.speech), Random(0)
        lengths = (
            len(pool.speech[name]) * len(pool.recording(name, rng)[1].waveform)
            for name in self._names
        )
        self._weights = list(accumulate(length**_WEIGHT_POWER for length in lengths))
        self._noises: dict[int, Tensor] = {}

    def draw(self, size: int, rng: Random) -> Group:
        """Make a batch."""
        return stacked([self._group(rng) for _ in range(size)])

    def _group(self, rng: Random) -> Group:
        settings, speakers = self._scenes.settings, dict[int, int]()
        while len(speakers) < min(_MOST_PEOPLE, len(self._names)):
            (speaker,) = rng.choices(range(len(self._names)), cum_weights=self._weights)
            speakers[speaker] = rng.randrange(len(SPEEDS))
        turns, quiet = zip(*(self._turn(self._names[s], rng) for s in 2 * [*speakers]), strict=True)
        dry = F.pad(torch.stack(turns), (0, 0, 0, NOISE_ROWS))
        heard = [self._in_noise(turn, rng) for turn in self._in_rooms(torch.stack(turns), rng)]
        heard += [self._noise(rng) for _ in range(NOISE_ROWS)]
        narrow = [rng.random() < settings.narrow_share for _ in heard]
        rival = [(rng.random() < _SEPARATED_SHARE) * 10 ** rng.gauss(-0.3, 0.4) for _ in turns]
        classes = torch.tensor([len(SPEEDS) * name + speed for name, speed in speakers.items()])
        return Group(
            torch.stack(heard),
            _speaking(dry, torch.tensor([*quiet, *[True] * NOISE_ROWS])),
            classes if self._known else torch.full_like(classes, UNKNOWN),
            torch.tensor([*speakers.values()] * 2 + rng.choices(range(len(SPEEDS)), k=NOISE_ROWS)),
            torch.tensor([draw_ripples(rng, rng.uniform(0, _MICROPHONE_DB)) for _ in heard]),
            torch.tensor([draw_band(rng) if one else WHOLE_BAND for one in narrow]),
            F.pad(torch.tensor(rival), (0, NOISE_ROWS)),
        )

    def _turn(self, speaker: str, rng: Random) -> tuple[Tensor, bool]:
        """Give an excerpt, joined from several recordings if they are short, and if it is quiet."""
        samples, recordings = self._scenes.samples, list[DecodedSpeech]()
        while not recordings or sum(len(one.waveform) for one in recordings) < samples:
            recordings.append(self._scenes.speech.recording(speaker, rng)[1])
        whole = torch.cat([one.waveform for one in recordings])
        # The louder of two, since many recordings begin and end with a long silence.
        starts = [rng.randint(0, len(whole) - samples) for _ in range(2)]
        turn = max((whole[start : start + samples].float() for start in starts), key=Tensor.norm)
        if rng.random() < _PAUSED_SHARE:
            turn[round(rng.uniform(0.4, 0.8) * samples) :] = 0
            turn = turn.roll(rng.randrange(samples))
        return turn, all(one.quiet for one in recordings)

    def _in_rooms(self, turns: Tensor, rng: Random) -> Tensor:
        """Echo some of the turns. The last echoes wrap round, as if from words before the turn."""
        rooms = {row: self._scenes.room(rng) for row in range(len(turns))}
        places = {row: place_in(room, rng) for row, room in rooms.items() if room is not None}
        if places:
            rows, size = torch.tensor([*places]), 1 << turns.shape[1].bit_length()
            responses = torch.fft.rfft(torch.stack([*places.values()]), size)
            wet = torch.fft.irfft(torch.fft.rfft(turns[rows], size) * responses)
            turns[rows] = at_power_of(wet[:, : turns.shape[1]], turns[rows])
        return turns

    def _in_noise(self, turn: Tensor, rng: Random) -> Tensor:
        if rng.random() < self._scenes.settings.clean_share:
            return turn
        return turn.add(self._noise(rng), alpha=10 ** (-self._scenes.snr_db(rng) / 20))

    def _noise(self, rng: Random) -> Tensor:
        if (number := rng.randrange(_NOISES)) not in self._noises:
            self._noises[number] = self._new_noise(Random(f"{self._known}/{number}")).half()
        return self._noises[number].float()

    def _new_noise(self, rng: Random) -> Tensor:
        """Make one at RMS 1. Of the plain excerpts, long recordings such as music get more."""
        scenes, kind = self._scenes, rng.random()
        if kind < _TONE_SHARE:
            noise = tones(scenes.samples, rng)
        elif kind < _TONE_SHARE + _PLAIN_SHARE and scenes.noises:
            (recording,) = rng.choices(scenes.noises, [len(one) for one in scenes.noises])
            noise = excerpt(recording, scenes.samples, rng)
        else:
            return scenes.noise(scenes.room(rng), rng)
        return F.normalize(noise, dim=0) * math.sqrt(scenes.samples)


def _speaking(dry: Tensor, quiet: Tensor) -> Tensor:
    """Label frames by their energy. In a noisy recording, only the loud ones are surely speech."""
    energy = F.max_pool1d(frame_sums(hop_sums(dry.square())), 7, 1, 3)
    sure = quiet[:, None] | (energy > _LOUD_ENERGY) | (energy <= _SPEECH_ENERGY)
    return (energy > _SPEECH_ENERGY).float().where(sure, UNKNOWN)


def hear(group: Group) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """Give a batch's band powers and its labels. A rival is masked out, as it is on a track."""
    device, speeds = group.waveform.device, group.speeds.flatten()
    bands = torch.stack([mel_bands(speed) for speed in SPEEDS]).to(device)
    # A few rows at a time, so that their spectra stay in a CPU's cache.
    rows = zip(group.waveform.flatten(0, 1).split(4), speeds.split(4), strict=True)
    own = torch.cat([bin_powers(waveform) @ bands[speed] for waveform, speed in rows])
    rival = own.roll(1, 0) * group.rival.view(-1, 1, 1)
    powers = own.square() / (own + rival).clamp_min(1e-20) + _LEAK * rival
    hz = band_centres_hz().to(device)
    colour = (ripple_gain(group.ripples, hz) * band_gain(group.band, hz)).square().flatten(0, 1)
    heard = (powers * colour[:, None]).unflatten(0, group.speeds.shape)
    return heard, (group.speaking, group.classes)
