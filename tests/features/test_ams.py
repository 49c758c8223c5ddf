import numpy as np
import pytest
import torch
from scipy import signal

from cochsep.features.ams import ams_features
from tests.signals import RATE, noise

CENTRES = [2, 3.5, 4.5, 5, 5.5, 6.5, 7.5, 9, 10.5, 12, 14, 16, 18, 21, 24]


def plain_bands(wave, frame):
    envelope = np.pad(signal.resample_poly(np.abs(wave), 1, 4, window=("kaiser", 8.0)), 64)
    spectrum = np.abs(
        np.fft.rfft(envelope[40 * frame :][:128] * signal.get_window("hann", 128), 256)
    )
    return [
        spectrum[c - 1 : c + 2] @ [0.25, 0.5, 0.25]
        if c == int(c)
        else spectrum[int(c) - 1 : int(c) + 3] @ [0.1, 0.4, 0.4, 0.1]
        for c in CENTRES
    ]


def test_bands_and_deltas_follow_their_definition():
    response = noise(3, 1600)
    bands = np.array([[plain_bands(wave, m) for m in range(11)] for wave in response.numpy()])
    over_time, over_channels = np.diff(bands, axis=1), np.diff(bands, axis=0)
    expected = [
        bands,
        np.concatenate([over_time[:, :1], over_time], 1),
        np.concatenate([over_channels[:1], over_channels]),
    ]

    np.testing.assert_allclose(ams_features(response), np.concatenate(expected, -1), atol=1e-9)


@pytest.mark.parametrize("band", [7, 9, 12, 14])
def test_a_modulated_tone_peaks_in_the_band_of_its_rate(band):
    t = torch.arange(3200) / RATE
    envelope = 1 + 0.8 * torch.cos(2 * torch.pi * 15.625 * CENTRES[band] * t)
    bands = ams_features((envelope * torch.sin(2 * torch.pi * 3100 * t))[None])[0, 10, :15]
    assert bands[2:].argmax() + 2 == band  # The mean leaks into the lowest two.


def test_padding_changes_nothing():
    alone = noise(2, 1001)
    padded = ams_features(torch.nn.functional.pad(alone, (0, 700))[None], torch.tensor([1001]))
    torch.testing.assert_close(padded[0, :, :8], ams_features(alone))
