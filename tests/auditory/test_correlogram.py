import numpy as np
import torch

from cochsep.auditory.correlogram import (
    autocorrelation,
    cross_channel_correlation,
    envelope,
    mean_lagged_products,
)
from tests.signals import RATE, noise, plain_autocorrelation


def test_autocorrelation_equals_the_definition_even_across_an_onset():
    wave = noise(2, 1234)
    wave[1, :600] *= 1e-4
    expected = [[plain_autocorrelation(row, frame) for frame in range(9)] for row in wave]
    np.testing.assert_allclose(autocorrelation(wave), expected, atol=1e-8)
    # In float32, rounding is relative to the louder side of the 80 dB step.
    errors = np.abs(autocorrelation(wave.float()).numpy() - expected).max((1, 2))
    assert (errors < [1e-6, 1e-3]).all()


def test_silence_correlates_with_nothing():
    assert not autocorrelation(torch.zeros(700)).any()


def test_envelope_is_the_modulator_over_pi():
    t = torch.arange(8000, dtype=torch.float64) / RATE
    modulator = 0.5 * torch.cos(2 * torch.pi * 200 * t)
    found = envelope((1 + modulator) * torch.sin(2 * torch.pi * 3100 * t))
    # A half-wave rectified sine has the mean 1 / pi; its aliased harmonics leave some ripple.
    np.testing.assert_allclose(found[1000:-1000], modulator[1000:-1000] / np.pi, atol=0.04)


def test_cross_channel_correlation_is_pearsons():
    correlogram = noise(3, 2, 50) + 4
    expected = [np.corrcoef(correlogram[c, 1], correlogram[c + 1, 1])[0, 1] for c in (0, 1)]
    np.testing.assert_allclose(cross_channel_correlation(correlogram)[:, 1], [*expected, 0])


def test_lagged_products_use_each_channels_own_window():
    wave, sizes = noise(2, 900), [500, 320]
    found = mean_lagged_products(wave, torch.tensor(sizes), 600, 40)
    for channel, size in enumerate(sizes):
        padded, start = np.pad(wave[channel], 1000), 1000 + 160 * 3 - size // 2
        expected = [
            np.mean(padded[start : start + size] * padded[start - lag :][:size])
            for lag in range(40)
        ]
        np.testing.assert_allclose(found[channel, 3], expected, atol=1e-12)
