"""What the fitted tracker measures: correlograms, before and after cancelling a pitch.

Everything comes from each frame's spectrum at 4 kHz. A channel's autocorrelation is the cosine
transform of that spectrum under the channel's filter, so all channels and lags together are one
matrix product, and the lags need not be whole samples. As in Wu, Wang and Brown (2003), high
channels contribute their envelopes.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import kaiser_lowpass
from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE, frame_sums, hop_sums, windows
from cochsep.auditory.gammatone import GammatoneBank, erb_spaced_hz, remove_delay
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import power_of

BINS = 128
"""Pitches, and so lags, evenly spaced in octaves."""
LOW_CHANNELS = 20
HIGH_CHANNELS = 8
CHANNELS = LOW_CHANNELS + HIGH_CHANNELS
_LOWEST_HZ = 73.0
_OCTAVES_PER_BIN = math.log2(510.0 / _LOWEST_HZ) / (BINS - 1)
_STRIDE = 4
_RATE = SAMPLE_RATE // _STRIDE
_SEGMENT = 256
_WINDOW = 160  # 40 ms, as in Praat.
_TAPER_PER_S2 = 4 / 3 * (math.pi * _RATE / _WINDOW) ** 2  # A Hann autocorrelation's curvature.
_FLOOR = 1e-6  # A power this far below the recording's local level counts as silence.


def bin_to_hz(position: Tensor) -> Tensor:
    """Convert a place among the bins to Hz."""
    return _LOWEST_HZ * interval_ratio(position)


def hz_to_bin(pitch_hz: Tensor) -> Tensor:
    """Convert Hz to a place among the bins; 0 Hz is minus infinity."""
    return (pitch_hz / _LOWEST_HZ).log2() / _OCTAVES_PER_BIN


def interval_ratio(bins: Tensor) -> Tensor:
    """Give the ratio of two pitches that are this many bins apart."""
    return torch.exp2(bins * _OCTAVES_PER_BIN)


def level(power: Tensor) -> Tensor:
    """Give a power in bels, with a floor."""
    return (power + _FLOOR).log10()


def _hann(length: int) -> Tensor:
    """Centre a window of unit energy in a segment."""
    window = F.pad(torch.hann_window(length, dtype=torch.float64), ((_SEGMENT - length) // 2,) * 2)
    return window / window.square().sum().sqrt()


def _power(segments: Tensor, window: Tensor) -> Tensor:
    spectrum = torch.fft.rfft(segments * window)
    power: Tensor = power_of(spectrum) * (2 / _SEGMENT)
    return power


class Correlogram(NamedTuple):
    """The level and the autocorrelation of every unit."""

    level: Tensor
    """In bels, ``(batch, frames, channels)``."""
    correlation: Tensor
    """About 1 at a period, ``(batch, frames, channels, bins)``."""


class Frames(NamedTuple):
    """A batch, cut into frames. Each tensor starts with the axes ``(batch, frames)``."""

    segments: Tensor
    """The 64 ms around each frame, below 2 kHz."""
    envelopes: Tensor
    """The high channels' envelopes' power spectra over their sum, ``(..., channels, size)``."""
    high_power: Tensor
    """Those channels' powers, ``(..., channels)``."""


class FrontEnd(nn.Module):
    """The tracker's own front end, which has nothing to fit."""

    lowpass: Tensor
    hz: Tensor
    window: Tensor
    short_window: Tensor
    gains: Tensor
    cosines: Tensor
    channel_cosines: Tensor
    refining_gain: Tensor
    envelope_gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.bank = GammatoneBank(2 * HIGH_CHANNELS, 900.0, 6500.0)
        hz = torch.fft.rfftfreq(_SEGMENT, 1 / _RATE, dtype=torch.float64)
        center_hz = erb_spaced_hz(LOW_CHANNELS, 70.0, 1700.0)[:, None]
        # Gammatone shapes, widened: the frame is cut out first, which smears its harmonics.
        width_hz = 24.7 * (1 + 0.00437 * center_hz) + 40
        window = _hann(_WINDOW)
        cosines = torch.cos(2 * math.pi * hz[:, None] / bin_to_hz(torch.arange(BINS)))
        # Boersma's (1993) division by the window's own autocorrelation.
        cosines = cosines / (F.normalize(_half_sided(window), 1, 0) @ cosines)
        gains = (1 + ((hz - center_hz) / width_hz) ** 2) ** -4
        buffers = {
            "lowpass": kaiser_lowpass(1850.0, 129, 5.0),
            "hz": hz,
            "window": window,
            "short_window": _hann(_WINDOW // 2),
            "gains": gains,
            "cosines": cosines,
            "channel_cosines": (gains.T[:, :, None] * cosines[:, None]).flatten(1),
            "refining_gain": 1 / (1 + (hz / 700) ** 4),
            "envelope_gain": 1 / (1 + (55 / hz) ** 8) / (1 + (hz / 600) ** 4),
        }
        for name, values in buffers.items():
            normal = values.where(values.abs() > 1e-12, 0.0)  # Subnormal products slow the CPU.
            self.register_buffer(name, normal.float(), persistent=False)

    def forward(self, periphery: Periphery) -> Frames:
        """Cut a batch into frames."""
        waveform, hop = periphery.waveform.float(), _RATE // FRAME_RATE
        reach = len(self.lowpass) // 2
        low = F.pad(waveform, (reach, reach)).unfold(-1, len(self.lowpass), _STRIDE) @ self.lowpass
        low = low * periphery.valid_samples[:, ::_STRIDE]
        response = remove_delay(periphery.respond(self.bank).float(), self.bank.center_hz)
        bands = response.square().unflatten(1, (HIGH_CHANNELS, -1)).sum(2)
        power = hop_sums(bands, _STRIDE) / _STRIDE
        envelopes = windows(power.sqrt(), _SEGMENT, hop=hop).transpose(1, 2)
        spectra = _power(envelopes, self.window) * self.envelope_gain
        return Frames(
            windows(low, _SEGMENT, hop=hop),
            spectra / (spectra.sum(-1, keepdim=True) + _FLOOR**2),
            frame_sums(hop_sums(power, hop)).mT / (2 * hop),
        )

    def cancel(self, segments: Tensor, pitch_hz: Tensor) -> Tensor:
        """Subtract each segment from itself one period later, keeping its timing and noise's level.

        This is de Cheveigne's (1993) harmonic cancellation. ``pitch_hz`` is ``(batch, frames)``.
        """
        comb = torch.sin(math.pi * self.hz / pitch_hz[..., None]) * math.sqrt(2)
        rest: Tensor = torch.fft.irfft(torch.fft.rfft(segments) * (1j * comb))
        return rest

    def low_power(self, segments: Tensor, *, short: bool = False) -> Tensor:
        """Give the low channels' powers over 40 ms, or 20: ``(batch, frames, channels)``."""
        return _power(segments, self.short_window if short else self.window) @ self.gains.T

    def low_correlogram(self, segments: Tensor) -> Correlogram:
        """Correlate the low channels' fine structure."""
        spectrum = _power(segments, self.window)
        power = spectrum @ self.gains.T
        products = (spectrum @ self.channel_cosines).unflatten(-1, (LOW_CHANNELS, BINS))
        return Correlogram(level(power), products.div_(power[..., None] + _FLOOR**2))

    def refine(self, segments: Tensor, pitch_hz: Tensor) -> Tensor:
        """Move each pitch to the nearby top of a flattened autocorrelation, by Newton's method.

        Cancellation needs a period that is far more exact than a bin.
        """
        spectrum = _power(segments, self.window)
        flattening = (spectrum @ self.gains.T + _FLOOR).rsqrt() @ self.gains
        weight, radians = spectrum * flattening * self.refining_gain, 2 * math.pi * self.hz
        period = 1 / pitch_hz
        for _ in range(2):
            phase = radians * period[..., None]
            terms = weight * phase.cos()
            # The window's own taper would pull the top towards shorter periods.
            fall = (weight * phase.sin()) @ radians - _TAPER_PER_S2 * period * terms.sum(-1)
            bend = (terms @ radians**2).maximum(0.3 * weight @ radians**2) + _FLOOR**2
            period = period - (fall / bend).clamp(-0.008 * period, 0.008 * period)
        return 1 / period

    def high_correlogram(self, observation: Frames) -> Correlogram:
        """Correlate the high channels' envelopes."""
        return Correlogram(level(observation.high_power), observation.envelopes @ self.cosines)


def _half_sided(window: Tensor) -> Tensor:
    power = _power(torch.ones_like(window), window)
    power[0] /= 2
    return power
