"""Seeded changes to speech that stand in for other voices, channels and rooms."""

import math
from random import Random

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample


def change_speed(waveform: Tensor, rng: Random) -> Tensor:
    """Play up to 17.5 % slower or faster, which moves pitch and formants together."""
    return resample(waveform, rng.randint(33, 47), 40)


def narrow_band(waveform: Tensor) -> Tensor:
    """Pass 16 kHz audio through a rate of 8 kHz."""
    return resample(resample(waveform, 2, 1), 1, 2)[..., : waveform.shape[-1]]


def colour(waveform: Tensor, rng: Random, spread_db: float, tilt_db: float = 0.0) -> Tensor:
    """Apply a smooth random equaliser.

    Args:
        waveform: ``(..., samples)`` at 16 kHz.
        rng: The source of chance.
        spread_db: Standard deviation of the broadest ripple; finer ones are smaller.
        tilt_db: Gain at 8 kHz against 0 Hz.
    """
    size = 1 << (waveform.shape[-1] + 512).bit_length()
    place = torch.log1p(torch.fft.rfftfreq(size, 200 / SAMPLE_RATE)) / math.log(41)
    gain_db = tilt_db * place
    for ripple in range(1, 6):
        gain_db += rng.gauss(0, spread_db / ripple**0.7) * torch.cos(math.pi * ripple * place)
    spectrum = torch.fft.rfft(waveform, size) * 10 ** (gain_db / 20)
    coloured: Tensor = torch.fft.irfft(spectrum)[..., : waveform.shape[-1]]
    return coloured


def white_noise(samples: int, rng: Random) -> Tensor:
    """Draw unit Gaussian samples."""
    return torch.randn(samples, generator=torch.Generator().manual_seed(rng.getrandbits(63)))


def mild_noise(speech: Tensor, rng: Random) -> Tensor:
    """Make steady noise, between white and brown, 15 to 40 dB below ``speech``."""
    noise = colour(white_noise(len(speech), rng), rng, 5.0, rng.uniform(-35, 0))
    scaled: Tensor = noise * (speech.norm() / noise.norm() * 10 ** (-rng.uniform(15, 40) / 20))
    return scaled


def limit_band(waveform: Tensor, rng: Random) -> Tensor:
    """Pass ``(..., samples)`` through one channel: a telephone's, or a low rate's or codec's.

    Its edges are anything from gentle to sheer. A gentle one leaves a trace of the fundamental,
    which a network would learn to rely on.
    """
    telephone = rng.random() < 0.65
    low_hz = rng.uniform(150, 400) if telephone else 0.1
    high_hz = rng.uniform(3200, 3900) if telephone else rng.choice((3800, rng.uniform(3800, 7000)))
    size = 1 << (waveform.shape[-1] + 512).bit_length()
    hz = torch.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    rising, falling = 8 * 128 ** rng.random(), 40 * 25 ** rng.random()
    gain = ((1 + (low_hz / hz) ** rising) * (1 + (hz / high_hz) ** falling)).rsqrt()
    limited: Tensor = torch.fft.irfft(torch.fft.rfft(waveform, size) * gain)
    return limited[..., : waveform.shape[-1]]
