"""Seeded data augmentation: speed perturbation, equalisers, band limits, codecs and noise."""

import math
from collections.abc import Callable
from functools import partial
from io import BytesIO
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample

WHOLE_BAND = (0.0, math.inf, 1.0, 1.0)
"""A transmission channel that passes everything, in the form that ``band_gain`` takes."""

_RIPPLES = 5
_TELEPHONE_RATE = 8000
_CODECS = ("GSM610", "GSM610", "G721_32", "IMA_ADPCM", "ULAW")  # GSM changes speech the most.


def at_power_of(changed: Tensor, original: Tensor) -> Tensor:
    """Scale ``(..., samples)`` to the energy of the signal that it was made from."""
    scaled: Tensor = F.normalize(changed, dim=-1) * original.norm(dim=-1, keepdim=True)
    return scaled


def change_speed(waveform: Tensor, rng: Random) -> Tensor:
    """Play up to 17.5 % slower or faster, which moves pitch and formants together."""
    return resample(waveform, rng.randint(33, 47), 40)


def narrow_band(waveform: Tensor) -> Tensor:
    """Resample 16 kHz audio to 8 kHz and back."""
    return resample(resample(waveform, 2, 1), 1, 2)[..., : waveform.shape[-1]]


def through_codec(waveform: Tensor, codec: str) -> Tensor:
    """Pass ``(samples,)`` at 16 kHz through a telephone codec, given by its libsndfile name."""
    import soundfile  # A separator must load without it.

    narrow = resample(waveform, SAMPLE_RATE, _TELEPHONE_RATE)
    scale, file = 2 * narrow.abs().max().clamp_min(1e-9), BytesIO()
    soundfile.write(file, (narrow / scale).numpy(), _TELEPHONE_RATE, codec, format="WAV")
    file.seek(0)
    decoded = torch.from_numpy(soundfile.read(file, len(narrow), dtype="float32")[0])
    return resample(decoded * scale, _TELEPHONE_RATE, SAMPLE_RATE)[: len(waveform)]


def by_telephone(waveform: Tensor, rng: Random) -> Tensor:
    """Pass ``(samples,)`` through a random channel and codec. It keeps its power."""
    return at_power_of(through_codec(limit_band(waveform, rng), rng.choice(_CODECS)), waveform)


def filtered(waveform: Tensor, gain: Callable[[Tensor], Tensor]) -> Tensor:
    """Filter ``(..., samples)`` at 16 kHz without delay, given the gain as a function of Hz."""
    size = 1 << (waveform.shape[-1] + 512).bit_length()
    hz = torch.fft.rfftfreq(size, 1 / SAMPLE_RATE, device=waveform.device)
    changed: Tensor = torch.fft.irfft(torch.fft.rfft(waveform, size) * gain(hz))
    return changed[..., : waveform.shape[-1]]


def draw_ripples(rng: Random, spread_db: float) -> list[float]:
    """Draw coefficients for ``ripple_gain``. The first has the standard deviation ``spread_db``."""
    return [rng.gauss(0, spread_db / ripple**0.7) for ripple in range(1, _RIPPLES + 1)]


def ripple_gain(ripples_db: Tensor, hz: Tensor, tilt_db: float = 0.0) -> Tensor:
    """Give the gain of smooth equalisers at the frequencies ``(..., bins)``.

    In dB, an equaliser is a sum of cosines (ripples) over a nearly logarithmic frequency axis.
    ``ripples_db``, ``(..., ripples)``, holds their amplitudes, from the broadest to the finest.
    """
    place = torch.log1p(hz / 200) / math.log(41)
    gain_db = tilt_db * place
    for ripple, size_db in enumerate(ripples_db[..., None].unbind(-2), 1):
        gain_db = gain_db + size_db * torch.cos(math.pi * ripple * place)
    return torch.exp(gain_db * (math.log(10) / 20))


def colour(waveform: Tensor, rng: Random, spread_db: float, tilt_db: float = 0.0) -> Tensor:
    """Apply a smooth random equaliser.

    Args:
        waveform: ``(..., samples)`` at 16 kHz.
        rng: The random generator.
        spread_db: Standard deviation of the broadest ripple; finer ones are smaller.
        tilt_db: Gain at 8 kHz against 0 Hz.
    """
    ripples_db = torch.tensor(draw_ripples(rng, spread_db))
    return filtered(waveform, partial(ripple_gain, ripples_db, tilt_db=tilt_db))


def white_noise(samples: int, rng: Random) -> Tensor:
    """Draw unit Gaussian samples."""
    return torch.randn(samples, generator=torch.Generator().manual_seed(rng.getrandbits(63)))


def mild_noise(speech: Tensor, rng: Random) -> Tensor:
    """Make steady noise, between white and brown, 15 to 40 dB below ``speech``."""
    noise = colour(white_noise(len(speech), rng), rng, 5.0, rng.uniform(-35, 0))
    scaled: Tensor = noise * (speech.norm() / noise.norm() * 10 ** (-rng.uniform(15, 40) / 20))
    return scaled


def draw_band(rng: Random) -> tuple[float, float, float, float]:
    """Draw a telephone band, or the low-pass of a low sample rate or codec, for ``band_gain``.

    The slopes range from gentle to very steep. With gentle ones alone, a network would learn to
    rely on the trace of the fundamental that they let through.
    """
    telephone = rng.random() < 0.65
    low_hz = rng.uniform(150, 400) if telephone else 0.1
    high_hz = rng.uniform(3200, 3900) if telephone else rng.choice((3800, rng.uniform(3800, 7000)))
    return low_hz, high_hz, 8 * 128 ** rng.random(), 40 * 25 ** rng.random()


def band_gain(band: Tensor, hz: Tensor) -> Tensor:
    """Give the gain of band-pass filters at the frequencies ``(bins,)``.

    ``band`` is ``(..., 4)``: the lower and upper cut-off in Hz, then the exponent of each slope.
    """
    low_hz, high_hz, rising, falling = band[..., None].unbind(-2)
    below, above = low_hz / hz.clamp_min(1e-3), hz / high_hz
    gain: Tensor = ((1 + below**rising) * (1 + above**falling)).rsqrt()
    return gain


def limit_band(waveform: Tensor, rng: Random) -> Tensor:
    """Apply one random band-pass from ``draw_band`` to ``(..., samples)``."""
    return filtered(waveform, partial(band_gain, torch.tensor(draw_band(rng))))
