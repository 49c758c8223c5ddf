"""Interference: recordings, three standard synthetic noises, and random ones for training."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.corpora.augmentation import colour, filtered, white_noise
from cochsep.corpora.check import LONGEST_S, CorpusCheck, pieces
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Clip, audio_files
from cochsep.errors import CorpusError

_MOST_PIECES = 300 // LONGEST_S


def usable_noises(
    files: Mapping[str, Path], corpus_check: CorpusCheck, cut: bool
) -> dict[str, Tensor]:
    """Read noises at 16 kHz, without any offset, under the same names.

    With ``cut``, a long one gives up to five minutes, from places spread evenly over it.
    """
    surveys, noises = corpus_check.audible(files.values()), {}
    for name, path in ((name, path) for name, path in files.items() if path in surveys):
        clips: list[Clip] = [one for (one,) in pieces({path: surveys[path]})] if cut else [path]
        noise = torch.cat([read_clip(one) for one in clips[:: -(-len(clips) // _MOST_PIECES)]])
        noises[name] = noise - noise.mean()
    corpus_check.settle(noises, "noises")
    return noises


def read_noises(
    folder: Path, corpus_check: CorpusCheck | None = None, *, cut: bool = False
) -> dict[str, Tensor]:
    """Read a tree of noises, each under its path. See ``usable_noises``."""
    files = {path.relative_to(folder).as_posix(): path for path in audio_files(folder)}
    if not files:
        raise CorpusError(f"{folder}: holds no audio files.")
    return usable_noises(files, corpus_check or CorpusCheck(), cut)


def fingerprint(noise: Tensor) -> str:
    """Hash the signs of a recording's slope, which do not depend on its name or DC offset."""
    return hashlib.sha256((noise.diff() > 0).numpy().tobytes()).hexdigest()[:12]


def synthetic_noises(seed: int) -> dict[str, Tensor]:
    """Make ten seconds each of white noise, pink noise and white bursts (100 ms in every 400)."""
    rng, samples = Random(f"noise/{seed}"), 10 * SAMPLE_RATE
    hz = torch.fft.rfftfreq(samples, 1 / SAMPLE_RATE)
    # Below 50 Hz, pink noise would put a third of its energy under the lowest channel.
    pink = torch.fft.irfft(
        torch.fft.rfft(white_noise(samples, rng)) * hz.rsqrt().where(hz >= 50, 0)
    )
    gate = torch.arange(samples) % 6400 < 1600
    return {
        "white": white_noise(samples, rng),
        "pink": pink,
        "burst": white_noise(samples, rng) * gate,
    }


def _looped(noise: Tensor, start: int, samples: int) -> Tensor:
    return noise[(start + torch.arange(samples)) % len(noise)]


def excerpt(noise: Tensor, samples: int, rng: Random) -> Tensor:
    """Loop ``noise`` from a random start, avoiding the near silence between sparse sounds."""
    # Take the first of eight tries with a tenth of the mean power, or else centre on the peak.
    starts, power = [rng.randrange(len(noise)) for _ in range(8)], noise @ noise / len(noise)
    for start in starts:
        if (chosen := _looped(noise, start, samples)).square().mean() >= 0.1 * power:
            return chosen
    return _looped(noise, int(noise.abs().argmax()) - samples // 2, samples)


def _recorded(recordings: Sequence[Tensor], samples: int, rng: Random) -> Tensor:
    speed = rng.randint(5, 14)
    # Long recordings are drawn more often, by the square root of their length.
    (recording,) = rng.choices(recordings, [len(one) ** 0.5 for one in recordings])
    noise = resample(excerpt(recording, samples * speed // 8 + 1, rng), speed, 8)[:samples]
    return noise.flip(0) if rng.random() < 0.15 else noise


def wander(samples: int, rng: Random, rate_hz: float) -> Tensor:
    """Make a random curve of about unit size that turns ``rate_hz`` times a second."""
    knots = white_noise(2 + int(rate_hz * samples / SAMPLE_RATE), rng)
    return F.interpolate(knots[None, None], samples, mode="linear", align_corners=True)[0, 0]


def _steady(samples: int, rng: Random) -> Tensor:
    depth = rng.choice((0.0, 0.0, 0.3, 1.0))
    return white_noise(samples, rng) * torch.exp(depth * wander(samples, rng, rng.uniform(1, 30)))


def _impacts(samples: int, rng: Random) -> Tensor:
    """Make clicks, knocks, bangs or gated bursts, over a faint floor."""
    t = torch.arange(samples) / SAMPLE_RATE
    length_s, gated = 0.001 * 150 ** rng.random(), rng.random() < 0.25
    outline = torch.full((samples,), 10 ** -rng.uniform(1.5, 4))
    for _ in range(rng.randint(1, 4 if gated else 14)):
        since = (t - rng.uniform(0, float(t[-1]))) / (length_s * rng.uniform(0.5, 2))
        shape = since < 3 if gated else torch.exp(-since.clamp(0, 30))
        outline += math.exp(rng.gauss(0, 0.6)) * shape * (since >= 0)
    return colour(white_noise(samples, rng) * outline, rng, 7.0)


def _tonal(samples: int, rng: Random) -> Tensor:
    """Make a hum, or a wailing tone above the pitch of speech."""
    wailing = rng.random() < 0.7
    hz = rng.uniform(450, 1800) if wailing else rng.uniform(25, 140)
    glide = torch.exp((0.25 if wailing else 0.01) * wander(samples, rng, rng.uniform(0.3, 8)))
    phase = (2 * math.pi * hz / SAMPLE_RATE * glide.double()).cumsum(0)
    orders = torch.arange(1, min(40, max(2, int(7800 / (hz * glide.max())) + 1)))[:, None]
    weights = white_noise(len(orders), rng)[:, None].exp() / orders
    tone: Tensor = (weights * torch.sin(orders * phase).float()).sum(0)
    return tone + 10 ** -rng.uniform(0.5, 2.5) * white_noise(samples, rng)


def rumble(samples: int, rng: Random) -> Tensor:
    """Make the rumble of traffic, wind or handling, or a drifting offset, at RMS 1."""
    corner_hz, slope = 2 * 60 ** rng.random(), rng.uniform(1.5, 6)
    gusts = torch.exp(rng.choice((0.0, 0.5, 1.5)) * wander(samples, rng, rng.uniform(0.5, 6)))
    low = filtered(
        white_noise(samples, rng) * gusts, lambda hz: 1 / (1 + (hz / corner_hz) ** slope)
    )
    return F.normalize(low, dim=0) * math.sqrt(samples)


def random_noise(recordings: Sequence[Tensor], samples: int, rng: Random) -> Tensor:
    """Make a training noise at RMS 1: an augmented recording, or a synthetic sound."""
    kind = rng.random()
    if kind < 0.55 and recordings:
        noise = _recorded(recordings, samples, rng)
    else:
        make = _steady if kind < 0.76 else _impacts if kind < 0.93 else _tonal
        noise = colour(make(samples, rng), rng, 0.0, rng.uniform(-40, 5))
    return F.normalize(colour(noise, rng, rng.uniform(0, 6)), dim=0) * math.sqrt(samples)
