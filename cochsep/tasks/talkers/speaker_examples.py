"""Training examples for the voice network: two turns from each speaker, and non-speech sounds.

The speakers of a group share a corpus, a room and a transmission channel, as the people in one
recording do. So only their voices tell them apart. Augmentation is applied to the mel-band powers
where possible, for a whole batch at once.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from heapq import nsmallest
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, frame_sums, hop_sums
from cochsep.corpora.augmentation import (
    WHOLE_BAND,
    at_power_of,
    band_gain,
    change_speed,
    draw_band,
    draw_ripples,
    ripple_gain,
)
from cochsep.corpora.music import tones, tune
from cochsep.corpora.noises import excerpt
from cochsep.corpora.rooms import place_in, reverberate
from cochsep.runtime.nested import stacked
from cochsep.scenes.generator import Scenes
from cochsep.scenes.speech_pool import DecodedSpeech
from cochsep.tasks.talkers.speaker_embedding import band_centres_hz, bin_powers, mel_bands

SPEEDS = (0.9, 1.0, 1.1)
"""Speed perturbation. A speaker at each speed counts as a different person."""
NOISE_ROWS = 8
TURN_SAMPLES = 159 * HOP_SAMPLES
UNKNOWN = -1
"""The label of a frame that may or may not be speech, or of a speaker not in training."""

_MOST_PEOPLE = 16
_WEIGHT_POWER = 0.7  # A speaker with ten times the speech is drawn five times as often.
_NOISES = 12000  # Making one costs more than learning from it, so each is kept and used again.
_TONE_SHARE, _TUNE_SHARE, _PLAIN_SHARE = 0.05, 0.3, 0.25
_SPEECH_ENERGY = 320 * 10 ** (-22 / 10)  # Of a frame that is 22 dB below its recording.
_LOUD_ENERGY = 320 * 10 ** (-6 / 10)
_PAUSED_SHARE = 0.15
_SEPARATED_SHARE = 0.25
_LEAK = 0.03
_MICROPHONE_DB, _TURN_DB = 5.0, 2.0


class Group(NamedTuple):
    """One example. Its rows are the first turns, the second turns, then noise.

    A batch adds a leading axis.
    """

    waveform: Tensor
    """``(rows, samples)``."""
    speaking: Tensor
    """1, 0 or ``UNKNOWN``: ``(rows, frames)``."""
    people: Tensor
    """Each person's class, by speaker and speed, or ``UNKNOWN``: ``(people,)``."""
    speeds: Tensor
    """Indices into ``SPEEDS``, ``(rows,)``."""
    ripples: Tensor
    """The coefficients of each row's equaliser; see ``ripple_gain``."""
    band: Tensor
    """The transmission channel's cut-off frequencies and slopes, ``(1, 4)``."""
    rival: Tensor
    """The relative power of a competing talker, to simulate a separated track: ``(rows,)``."""


class Labels(NamedTuple):
    """The labels of a batch of ``Group``."""

    speaking: Tensor
    people: Tensor


class VoiceExamples:
    """Draws random batches of ``Group``."""

    def __init__(self, scenes: Scenes, known: Sequence[str]) -> None:
        """``known`` lists the training speakers, who are the classifier's classes."""
        self._numbers = {name: len(SPEEDS) * place for place, name in enumerate(known)}
        self._scenes, pool, rng = scenes, scenes.speech, Random(0)
        # Each speaker's amount of speech is estimated from one recording, to save reading all.
        self._weights = {
            name: (len(clips) * len(pool.recording(name, rng)[1].waveform)) ** _WEIGHT_POWER
            for name, clips in pool.speech.items()
        }
        # A corpus's weight is the square root of its size, so that a large one does not dominate.
        self._totals = [sum(self._weights[name] for name in one) ** 0.5 for one in pool.corpora]
        self._noises: dict[int, Tensor] = {}

    def draw(self, size: int, rng: Random) -> Group:
        """Make a batch."""
        return stacked([self._group(rng) for _ in range(size)])

    def _group(self, rng: Random) -> Group:
        people, narrow = self._people(rng), rng.random() < self._scenes.settings.narrow_share
        drawn = [self._turn(name, half, rng) for half in (0, 1) for name in people]
        turns, quiet = zip(*drawn, strict=True)
        dry = torch.stack(turns)
        rows = [self._in_noise(turn, rng) for turn in self._in_room(dry, rng)]
        rows += [self._noise(rng) for _ in range(NOISE_ROWS)]
        # People at one speed are harder to tell apart, so most of a group share theirs.
        usual = [rng.randrange(len(SPEEDS))] * len(SPEEDS)
        speeds = rng.choices([*usual, *range(len(SPEEDS))], k=len(people) + NOISE_ROWS)
        numbers = [
            self._numbers[name] + speed if name in self._numbers else UNKNOWN
            for name, speed in zip(people, speeds, strict=False)
        ]
        microphone = torch.tensor(draw_ripples(rng, rng.uniform(0, _MICROPHONE_DB)))
        rival = [(rng.random() < _SEPARATED_SHARE) * 10 ** rng.gauss(-0.3, 0.4) for _ in turns]
        return Group(
            torch.stack(rows),
            F.pad(_speaking(dry, torch.tensor(quiet)), (0, 0, 0, NOISE_ROWS)),
            torch.tensor(numbers),
            torch.tensor(speeds[: len(people)] + speeds),
            microphone + torch.tensor([draw_ripples(rng, rng.uniform(0, _TURN_DB)) for _ in rows]),
            torch.tensor([draw_band(rng) if narrow else WHOLE_BAND]),
            F.pad(torch.tensor(rival), (0, NOISE_ROWS)),
        )

    def _people(self, rng: Random) -> list[str]:
        """Draw different speakers of one corpus, and of the others if it has too few."""
        (corpus,) = rng.choices(self._scenes.speech.corpora, self._totals)

        def drawn(names: Iterable[str]) -> list[str]:
            return nsmallest(_MOST_PEOPLE, names, lambda name: rng.expovariate(self._weights[name]))

        others = drawn(self._weights) if len(corpus) < _MOST_PEOPLE else []
        return list(dict.fromkeys(drawn(corpus) + others))[:_MOST_PEOPLE]

    def _half(self, speaker: str, half: int, rng: Random) -> DecodedSpeech:
        """Draw from one half of a speaker's speech, so that the two turns never share a passage."""
        pool = self._scenes.speech
        if len(pool.speech[speaker]) > 1:
            return pool.recording(speaker, rng, slice(half, None, 2))[1]
        only = pool.recording(speaker, rng)[1]
        return only._replace(waveform=only.waveform.tensor_split(2)[half])

    def _turn(self, speaker: str, half: int, rng: Random) -> tuple[Tensor, bool]:
        """Give an excerpt, and whether its pauses are quiet. Short recordings are joined."""
        samples, recordings = self._scenes.samples, list[DecodedSpeech]()
        while sum(len(one.waveform) for one in recordings) < samples:
            recordings.append(self._half(speaker, half, rng))
        whole = torch.cat([one.waveform for one in recordings])
        # The louder of two, since many recordings begin and end with a long silence.
        starts = [rng.randint(0, len(whole) - samples) for _ in range(2)]
        turn = max((whole[start : start + samples].float() for start in starts), key=Tensor.norm)
        if rng.random() < _PAUSED_SHARE:
            turn[round(rng.uniform(0.4, 0.8) * samples) :] = 0
            turn = turn.roll(rng.randrange(samples))
        return turn, all(one.quiet for one in recordings)

    def _in_room(self, turns: Tensor, rng: Random) -> Tensor:
        """Reverberate each person from their own place. The tail wraps round to the start."""
        if (room := self._scenes.room(rng)) is None:
            return turns
        size, samples = 1 << turns.shape[1].bit_length(), turns.shape[1]
        seats = torch.stack([place_in(room, rng) for _ in range(len(turns) // 2)])
        spectra = torch.fft.rfft(turns, size) * torch.fft.rfft(seats, size).repeat(2, 1)
        return at_power_of(torch.fft.irfft(spectra)[:, :samples], turns)

    def _in_noise(self, turn: Tensor, rng: Random) -> Tensor:
        if rng.random() < self._scenes.settings.clean_share:
            return turn
        return turn.add(self._noise(rng), alpha=10 ** (-self._scenes.snr_db(rng) / 20))

    def _noise(self, rng: Random) -> Tensor:
        if (number := rng.randrange(_NOISES)) not in self._noises:
            self._noises[number] = self._new_noise(Random(number)).half()
        return self._noises[number].float()

    def _new_noise(self, rng: Random) -> Tensor:
        """Make a noise at RMS 1. Plain excerpts favour long recordings, such as music."""
        scenes, kind, room = self._scenes, rng.random(), self._scenes.room(rng)
        if kind < _TONE_SHARE:
            noise = tones(scenes.samples, rng)
        elif kind < _TONE_SHARE + _TUNE_SHARE:
            noise = tune(scenes.noises, scenes.samples, rng)
            noise = noise if room is None else reverberate(noise, room)
        elif kind < _TONE_SHARE + _TUNE_SHARE + _PLAIN_SHARE and scenes.noises:
            (recording,) = rng.choices(scenes.noises, [len(one) for one in scenes.noises])
            noise = change_speed(excerpt(recording, 2 * scenes.samples, rng), rng)[: scenes.samples]
        else:
            return scenes.noise(room, rng)
        return F.normalize(noise, dim=0) * math.sqrt(scenes.samples)


def _speaking(dry: Tensor, quiet: Tensor) -> Tensor:
    """Label frames by their energy. In a noisy recording, only the loud ones are surely speech."""
    energy = F.max_pool1d(frame_sums(hop_sums(dry.square())), 7, 1, 3)
    sure = quiet[:, None] | (energy > _LOUD_ENERGY) | (energy <= _SPEECH_ENERGY)
    return (energy > _SPEECH_ENERGY).float().where(sure, UNKNOWN)


@cache
def speed_bands() -> Tensor:
    """Give the filters for each of ``SPEEDS``, all with the same response to white noise.

    The low bands are narrower than a bin, so their gains would otherwise betray the speed.
    """
    bands = torch.stack([mel_bands(speed) for speed in SPEEDS])
    return bands * mel_bands().sum(0) / bands.sum(1, keepdim=True)


def band_powers(group: Group) -> tuple[Tensor, Labels]:
    """Give a batch's mel-band powers and labels. Any ``rival`` is mixed in and masked out again."""
    device, speeds = group.waveform.device, group.speeds.flatten()
    bands = speed_bands().to(device)
    # A few rows at a time, so that their spectra stay in a CPU's cache.
    rows = zip(group.waveform.flatten(0, 1).split(4), speeds.split(4), strict=True)
    own = torch.cat([bin_powers(waveform) @ bands[speed] for waveform, speed in rows])
    rival = own.roll(1, 0) * group.rival.view(-1, 1, 1)
    powers = own.square() / (own + rival).clamp_min(1e-20) + _LEAK * rival
    hz = band_centres_hz().to(device)
    colour = (ripple_gain(group.ripples, hz) * band_gain(group.band, hz)).square().flatten(0, 1)
    return powers * colour[:, None], Labels(group.speaking, group.people)
