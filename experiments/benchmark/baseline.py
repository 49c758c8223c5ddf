"""The 2012 paper's features in plain NumPy and SciPy: float64, every unit, full rate."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.gammatone import GammatoneBank

_SECOND = GammatoneBank(64)
_SECOND_TAPS = (_SECOND.taps * middle_ear_gain(_SECOND.center_hz)[:, None]).numpy()


def filterbank(waveform: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Run SciPy's FIR filters, all in one call."""
    return signal.oaconvolve(waveform[None], taps, axes=1)[:, : len(waveform)]


def _periodicity(response: np.ndarray, lag: np.ndarray) -> np.ndarray:
    """Give one channel's A, harmonic number and deviation, ``(frames, 3)``."""
    padded = np.pad(response, (160 + 239, 160 + -len(response) % 160))
    segments = sliding_window_view(padded, 239 + 320)[::160]
    products = signal.fftconvolve(segments, segments[:, :238:-1], "valid", axes=1)[:, ::-1]
    totals = np.pad(np.cumsum(segments**2, 1), ((0, 0), (1, 0)))
    energy = (totals[:, 320:] - totals[:, :240])[:, ::-1]
    scale = np.where(energy > 1e-9, 1 / np.sqrt(np.maximum(energy, 1e-9)), 0)
    correlation, rows = products * scale * scale[:, :1], []
    for curve, period in zip(correlation, lag, strict=True):
        crossings = np.flatnonzero(np.diff(curve > 0)) + 1
        intervals = (len(crossings) - 1) // 2 * 2
        if len(crossings) > 2:
            spacing = (crossings[intervals] - crossings[0]) / intervals
        else:
            spacing = crossings[1] * 2 / 3 if len(crossings) == 2 else 480
        cycles = period / (2 * spacing)
        rows.append((curve[period], np.floor(cycles + 0.5), abs(cycles - np.floor(cycles + 0.5))))
    return np.array(rows)


def _cepstra(response: np.ndarray, frames: int) -> np.ndarray:
    rectified = np.pad(np.abs(filterbank(response, _SECOND_TAPS)), ((0, 0), (0, 320)))
    levels = np.abs(signal.resample_poly(rectified, 1, 160, axis=1)[:, :frames]) ** (1 / 3)
    cepstra = fft.dct(levels.T, norm="ortho")[:, :31]
    around = sliding_window_view(np.pad(cepstra, ((4, 4), (0, 0)), "edge"), 9, 0)
    return np.hstack([cepstra, around @ np.arange(-4, 5)])


def features(waveform: np.ndarray, taps: np.ndarray, pitch_hz: np.ndarray) -> torch.Tensor:
    """Give ``(channels, frames, 80)``, for a pitch in every frame."""
    responses, lag = filterbank(waveform, taps), np.round(16_000 / pitch_hz).astype(int)
    band = signal.firwin(1321, [50, 450], pass_zero=False, scale=False, fs=16_000)
    envelopes = signal.oaconvolve(np.maximum(responses, 0), band[None], "same", axes=1)
    six = np.array(
        [
            np.hstack([_periodicity(x, lag) for x in pair])
            for pair in zip(responses, envelopes, strict=True)
        ]
    )
    steps = [np.diff(six, axis=axis) for axis in (1, 0)]
    deltas = [
        np.concatenate([steps[0][:, :1], steps[0]], 1),
        np.concatenate([steps[1][:1], steps[1]]),
    ]
    cepstra = np.array([_cepstra(response, len(lag)) for response in responses])
    return torch.tensor(np.concatenate([six, *deltas, cepstra], -1))
