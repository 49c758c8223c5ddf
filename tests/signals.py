"""Synthetic signals and plain float64 definitions that the tests share."""

import numpy as np
import torch
from scipy import signal

RATE = 16_000


def noise(*shape, seed=0, dtype=torch.float64):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def harmonic(pitch_hz, seconds=1.0, top_hz=3800):
    """A vowel-like complex at RMS 1."""
    t = np.arange(round(seconds * RATE)) / RATE
    wave = sum(np.sin(2 * np.pi * k * pitch_hz * t) / k for k in range(1, int(top_hz / pitch_hz)))
    return torch.tensor(wave / wave.std(), dtype=torch.float32)


def talker(seed, seconds=1.5):
    """Vowels and hisses in turn, over a faint floor, at a pitch that depends on the seed."""
    rng = np.random.default_rng(seed)
    base_hz, parts = rng.uniform(100, 240), []
    hiss = signal.butter(4, 3000, "high", fs=RATE, output="sos")
    while sum(map(len, parts)) < seconds * RATE:
        vowel = harmonic(base_hz * rng.uniform(0.9, 1.1), rng.uniform(0.15, 0.3)).numpy()
        fricative = signal.sosfilt(hiss, rng.normal(0, 0.4, int(rng.uniform(0.1, 0.25) * RATE)))
        parts += [part * signal.windows.tukey(len(part), 0.2) for part in (vowel, fricative)]
    wave = np.concatenate(parts)[: round(seconds * RATE)]
    return torch.tensor(0.05 * (wave + rng.normal(0, 0.003, len(wave))), dtype=torch.float32)


def plain_centres(channels, low_hz, high_hz):
    rates = np.linspace(*(21.4 * np.log10(1 + 0.00437 * f) for f in (low_hz, high_hz)), channels)
    return (10 ** (rates / 21.4) - 1) / 0.00437


def plain_gammatone(wave, center_hz):
    n = np.arange(1, 2049)
    b = 2 * np.pi * 1.019 * 24.7 * (1 + 0.00437 * center_hz) / RATE
    taps = b**4 / 3 * n**3 * np.exp(-b * n) * np.cos(2 * np.pi * center_hz * n / RATE)
    return np.convolve(wave, taps)[: len(wave)]


def plain_autocorrelation(wave, frame, lags=240):
    padded = np.pad(np.asarray(wave), 1000)
    start = 1000 + 160 * (frame - 1)
    now, values = padded[start : start + 320], []
    for lag in range(lags):
        past = padded[start - lag : start - lag + 320]
        scale = np.sqrt((now @ now) * (past @ past))
        values.append(now @ past / scale if scale else 0.0)
    return np.array(values)
