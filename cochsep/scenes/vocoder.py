"""Turn speech into song or a whisper, which few free corpora hold.

Each frame's vocal tract is found by linear prediction, and is then driven by pulses or by noise.
"""

import math
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, HOP_SAMPLES, SAMPLE_RATE, frame_count
from cochsep.auditory.spectrogram import power_of, spectrogram, to_waveform
from cochsep.corpora.augmentation import white_noise
from cochsep.corpora.noises import wander

_WINDOW_SAMPLES = 512
_BIN_HZ = SAMPLE_RATE / _WINDOW_SAMPLES
_VOWEL_BINS = slice(3, 32)  # From 100 to 1000 Hz, where most of a vowel's power lies.
_SUNG_HZ = (90.0, 620.0)
_HELD_SHARE = 0.65  # A steady vowel is the hardest voice to tell from a machine or an instrument.


def _vocal_tracts(power: Tensor, order: int) -> Tensor:
    """Fit an all-pole filter to each of ``(frames, bins)``, and give its complex response."""
    correlation = torch.fft.irfft(power.double() + 1e-12)[:, : order + 1]
    lags = torch.arange(order)
    matrix = correlation[:, (lags[:, None] - lags).abs()]
    # A floor 60 dB down keeps the filter stable when a frame is band-limited.
    matrix = matrix + 1e-6 * correlation[:, :1, None] * torch.eye(order)
    predictor = torch.linalg.solve(matrix, correlation[:, 1:])
    inverse: Tensor = torch.fft.rfft(F.pad(-predictor, (1, 0), value=1.0), _WINDOW_SAMPLES)
    return (1 / inverse).to(torch.cfloat)


def _spoken(excitation: Tensor, tracts: Tensor, power: Tensor, samples: int) -> Tensor:
    """Pass an excitation's spectrogram through the tracts, at each frame's power."""
    spectrum = excitation * tracts
    gain = (power.sum(-1, True) / power_of(spectrum).sum(-1, True).clamp_min(1e-12)).sqrt()
    return F.normalize(to_waveform(spectrum * gain, samples), dim=0) * math.sqrt(samples)


def whispered(speech: Tensor, rng: Random) -> Tensor:
    """Resynthesise ``(samples,)`` as a whisper, at RMS 1. Most whispers have little bass."""
    power = power_of(spectrogram(speech, _WINDOW_SAMPLES))
    hz = _BIN_HZ * torch.arange(power.shape[1])
    bass = hz / (hz + rng.choice((1.0, rng.uniform(100, 1500))))
    breath = spectrogram(white_noise(len(speech), rng), _WINDOW_SAMPLES) * bass
    return _spoken(breath, _vocal_tracts(power, rng.randint(14, 24)), power * bass, len(speech))


def _melody(frames: int, is_held: bool, rng: Random) -> Tensor:
    """Give a pitch for each frame: one held note or several, with drift and perhaps vibrato."""
    octaves: list[float] = []
    note = rng.uniform(*map(math.log2, _SUNG_HZ))
    span = 2 * frames / FRAME_RATE if is_held else rng.uniform(0.2, 3.0)
    while len(octaves) < frames:
        octaves += [note + rng.randint(-5, 5) / 12] * int(FRAME_RATE * span * rng.uniform(0.5, 1.5))
    reach = rng.randint(0, 5)
    notes = torch.tensor([octaves[:frames]])
    glides = F.avg_pool1d(notes, 2 * reach + 1, 1, reach, count_include_pad=False)[0]
    swing = torch.sin(math.tau * rng.uniform(4.5, 7) / FRAME_RATE * torch.arange(frames))
    jitter = rng.choice((0.0, 0.0, 0.004)) * white_noise(frames, rng)
    drift = wander(frames * HOP_SAMPLES, rng, rng.uniform(1, 12))[::HOP_SAMPLES]
    vibrato = rng.uniform(0, 0.06) * swing * (rng.random() < (0.2 if is_held else 0.5))
    return torch.exp2(glides + vibrato + jitter + 0.03 * rng.random() ** 2 * drift)


def _pulses(pitch_hz: Tensor, samples: int) -> Tensor:
    """Add up equal harmonics below 8 kHz, at RMS 1, given each frame's pitch."""
    size = (len(pitch_hz) - 1) * HOP_SAMPLES + 1
    hz = F.interpolate(pitch_hz[None, None], size, mode="linear", align_corners=True)[0, 0]
    phase = math.tau / SAMPLE_RATE * hz[:samples].double().cumsum(0) + 1e-3
    count = int(SAMPLE_RATE / 2 / pitch_hz.max())
    cosines = torch.sin((count + 0.5) * phase) / (2 * torch.sin(phase / 2)) - 0.5
    return (cosines * math.sqrt(2 / count)).float()


def sung(speech: Tensor, samples: int, rng: Random) -> Tensor:
    """Resynthesise speech as song, at RMS 1: a melody with lengthened vowels, or one held vowel."""
    power, frames = power_of(spectrogram(speech, _WINDOW_SAMPLES)), frame_count(samples)
    total = power.sum(-1).clamp_min(1e-12)
    loudness = (total / total.mean()).clamp_max(1)
    voicing = ((power[:, _VOWEL_BINS].sum(-1) / total - 0.1) * 4).clamp(0, 1) * (loudness > 0.01)
    vowel, is_held = voicing * loudness, rng.random() < _HELD_SHARE
    lasts = 1 + vowel * (3000.0 if is_held else 12 ** rng.random() - 1)
    ends = lasts.cumsum(0)
    start = rng.uniform(0, max(0.0, float(ends[-1]) - frames))
    chosen = torch.searchsorted(ends, (start + torch.arange(frames)) % ends[-1])
    # Neighbours are averaged, so that a frame which is held does not end with a step.
    power = F.avg_pool1d(power[chosen].T, 3, 1, 1, count_include_pad=False).T
    voicing, breathiness = voicing[chosen, None], 10 ** -rng.uniform(1, 2.8)
    pitch_hz = _melody(frames, is_held, rng)
    sources = torch.stack([_pulses(pitch_hz, samples), white_noise(samples, rng)])
    pulses, breath = spectrogram(sources, _WINDOW_SAMPLES)
    excitation = voicing * pulses + (1 - voicing + breathiness) * breath
    # Trained singers have sharper formants than speakers, and soft singing has few high harmonics.
    tracts = _vocal_tracts(power, rng.randint(14, 22))
    hz = _BIN_HZ * torch.arange(power.shape[1])
    timbre = tracts.abs() ** rng.uniform(0, 0.7) / (1 + hz / 400) ** rng.uniform(-0.5, 2.5)
    return _spoken(excitation, tracts * timbre if rng.random() < 0.6 else tracts, power, samples)
