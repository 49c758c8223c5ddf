"""Random music and telephone tones, which a speech detector must learn to ignore.

A solo instrument is the hardest case: like a voice, it has one pitch that changes a few times a
second. Recordings of such solos are scarce, so they are made here.
"""

import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.augmentation import colour, white_noise
from cochsep.corpora.noises import excerpt, wander

_MOST_HARMONICS = 40
_SHORTEST_BEAT_S = 0.08


class _Melody(NamedTuple):
    """One instrument's part. Each tensor is ``(samples,)``."""

    since_s: Tensor
    """The time since the current note began."""
    ratio: Tensor
    """The pitch, relative to the first note's."""
    amplitude: Tensor


def _smoothed(values: Tensor, seconds: float) -> Tensor:
    """Average over the preceding ``seconds``."""
    size = max(1, round(seconds * SAMPLE_RATE))
    sums = F.pad(values[None].double(), (size, 0), "replicate")[0].cumsum(0)
    return ((sums[size:] - sums[:-size]) / size).float()


def _melody(samples: int, beat_s: float, rng: Random) -> _Melody:
    """Draw notes on the semitones, with rests, slides between them, and vibrato."""
    time_s, count = torch.arange(samples) / SAMPLE_RATE, 3 + int(samples / SAMPLE_RATE / beat_s)
    lengths_s = beat_s * torch.tensor(rng.choices((1, 1, 1, 1.5, 2, 2, 3, 6), k=count))
    starts_s = lengths_s.cumsum(0) - lengths_s - beat_s * rng.random()
    note = torch.bucketize(time_s, starts_s, right=True) - 1
    since_s = time_s - starts_s[note]

    steps = torch.tensor(rng.choices((-5, -3, -2, -2, -1, 0, 1, 2, 2, 3, 5), k=count))
    semitones = _smoothed(steps.cumsum(0).clamp(-12, 12)[note].float(), 0.002 * 40 ** rng.random())
    semitones -= rng.choice((0, 0, 1.5)) * rng.random() * torch.exp(-since_s / 0.04)
    vibrato = torch.sin(math.tau * rng.uniform(4, 7) * time_s)
    semitones += rng.choice((0, 0.3)) * rng.random() * vibrato + 0.08 * wander(samples, rng, 12)

    gains = torch.tensor([(rng.random() > 0.12) * math.exp(rng.gauss(0, 0.4)) for _ in steps])
    held = since_s < rng.uniform(0.6, 1.3) * lengths_s[note]
    decay = torch.exp(-rng.choice((0, 2, 12)) * rng.random() * since_s)
    amplitude = _smoothed(gains[note] * held * decay, 0.003 * 25 ** rng.random())
    return _Melody(since_s, 2 ** (semitones / 12), amplitude)


def _harmonics(hz: Tensor, weights: Tensor) -> Tensor:
    """Add up the harmonics of ``(samples,)``, with gains ``(harmonics, samples or 1)``."""
    orders = torch.arange(1, len(weights) + 1)[:, None]
    phase = (hz.double().cumsum(0) / SAMPLE_RATE).frac().float() * math.tau
    return (weights * (orders * hz < SAMPLE_RATE / 2) * torch.sin(orders * phase)).sum(0)


def _synthesised(melody: _Melody, rng: Random) -> Tensor:
    """Play on an instrument with one fixed resonance, which is brighter when it is louder."""
    hz = 80 * 9 ** rng.random() * melody.ratio
    orders = torch.arange(1, rng.randint(4, _MOST_HARMONICS) + 1)[:, None]
    octaves = torch.log2(orders * hz / (400 * 7 ** rng.random()))
    softness = 1 - melody.amplitude / melody.amplitude.max().clamp_min(1e-6)
    log_gains = (
        rng.random() * white_noise(len(orders), rng)[:, None]
        + rng.uniform(0, 3) / (1 + (octaves / rng.uniform(0.3, 1)).square())
        - rng.uniform(0.2, 1.8) * orders.log()
        - rng.uniform(0, 0.5) * orders * softness
    )
    tone = _harmonics(hz, log_gains.exp())
    return tone + 10 ** -rng.uniform(1, 3) * tone.std() * white_noise(len(hz), rng)


def _sampled(melody: _Melody, recording: Tensor, rng: Random) -> Tensor:
    """Play each note by starting one recorded sound again, at the note's speed."""
    places = melody.since_s * melody.ratio * SAMPLE_RATE * 2 ** rng.uniform(-0.5, 0.5)
    sound = excerpt(recording, int(places.max()) + 2, rng)
    return sound[places.long()].lerp(sound[places.long() + 1], places.frac())


def tune(recordings: Sequence[Tensor], samples: int, rng: Random) -> Tensor:
    """Make a solo, or a melody with accompaniment. Some instruments are made of ``recordings``."""
    beat_s, music = _SHORTEST_BEAT_S * 5 ** rng.random(), 1e-4 * white_noise(samples, rng)
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        melody = _melody(samples, beat_s, rng)
        if recordings and rng.random() < 0.45:
            sound = _sampled(melody, rng.choice(recordings), rng)
        else:
            sound = _synthesised(melody, rng)
        music += rng.uniform(0.2, 1) * F.normalize(melody.amplitude * sound, dim=0) * samples**0.5
    return colour(music, rng, rng.uniform(0, 5))


def tones(samples: int, rng: Random) -> Tensor:
    """Make a telephone's ringing, dialling or beeps."""
    place = torch.arange(samples) / SAMPLE_RATE / (0.08 * 40 ** rng.random()) + rng.random()
    orders = torch.arange(1, rng.randint(2, 12) if rng.random() < 0.3 else 2)[:, None]
    weights = white_noise(len(orders), rng)[:, None].exp() / orders
    beep, base_hz = place.long() * (rng.random() < 0.3), 300 * 5 ** rng.random()
    sound = torch.zeros(samples)
    for _ in range(rng.randint(1, 2)):
        octaves = torch.tensor([rng.random() for _ in range(int(beep[-1]) + 1)])
        sound += _harmonics(base_hz * 2 ** octaves[beep], weights)
    sound *= place.frac() < rng.uniform(0.4, 1.1)
    return sound + 10 ** -rng.uniform(1.5, 4) * white_noise(samples, rng)
