import numpy as np
import pytest
import torch
from scipy import signal

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.features.pitch_based import average_frequency, pitch_features
from tests.signals import RATE, harmonic, noise, plain_autocorrelation


def plain_frequency(a):
    crossings = [lag for lag in range(1, len(a)) if (a[lag] > 0) != (a[lag - 1] > 0)]
    if len(crossings) < 2:
        return 1 / 960
    if len(crossings) == 2:
        return 1 / (2 * crossings[1] * 2 / 3)
    intervals = len(crossings) - 1 - (len(crossings) - 1) % 2
    return intervals / (2 * (crossings[intervals] - crossings[0]))


def plain_six(response, frame, lag):
    taps = signal.firwin(1321, [50, 450], pass_zero=False, scale=False, fs=RATE)
    six = []
    for wave in (response, signal.convolve(np.maximum(response, 0), taps, "same")):
        a = plain_autocorrelation(wave, frame)
        cycles = plain_frequency(a) * lag
        six += [a[lag], np.floor(cycles + 0.5), abs(cycles - np.floor(cycles + 0.5))]
    return six


def test_features_equal_equations_1_and_2():
    response = GammatoneBank(4, 60, 5000)(harmonic(140, 0.12).double() + 0.3 * noise(1920))
    lags = [0, 0, 0, 113, 109, 127, 101, 0, 211, 0, 37, 41, 0]
    runs = [[3, 4, 5, 6], [8], [10, 11]]
    expected = np.zeros((4, 13, 18))
    for run in runs:
        for m in run:
            expected[:, m, :6] = [plain_six(row, m, lags[m]) for row in response.numpy()]
        for m in run[1:]:
            expected[:, m, 6:12] = expected[:, m, :6] - expected[:, m - 1, :6]
        if len(run) > 1:
            expected[:, run[0], 6:12] = expected[:, run[1], 6:12]
    for c in range(4):
        expected[c, :, 12:] = expected[max(c, 1), :, :6] - expected[max(c, 1) - 1, :, :6]
    pitch_hz = torch.tensor([RATE / lag if lag else 0.0 for lag in lags])
    np.testing.assert_allclose(pitch_features(response, pitch_hz), expected, atol=1e-7)


@pytest.mark.parametrize("hz", [20, 60, 95, 200, 1234, 5000])
def test_average_frequency_of_a_cosine(hz):
    found = average_frequency(torch.cos(2 * torch.pi * hz * torch.arange(240) / RATE)) * RATE
    # Crossings are placed to one lag in about 150. 20 Hz has too few, and takes the fixed value.
    assert found.item() == pytest.approx(hz if hz > 20 else RATE / 960, rel=0.015)


def test_a_resolved_harmonic_is_periodic_and_numbered():
    response = GammatoneBank(1, 600, 600)(harmonic(200))
    a, number, deviation = pitch_features(response, torch.full((101,), 200.0))[0, 50, :3]
    assert (a, number, deviation) == pytest.approx((1, 3, 0), abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_frame_does_not_depend_on_which_others_have_a_pitch(seed):
    response, everywhere = noise(2, 3, 4000, seed=seed).float(), torch.full((2, 26), 125.0)
    chosen = noise(2, 26, seed=seed) > 1
    chosen[0, 0], chosen[1, -3:] = True, False
    expected = pitch_features(response.double(), everywhere)[..., :6] * chosen[:, None, :, None]
    found = pitch_features(response, everywhere * chosen)[..., :6]
    np.testing.assert_allclose(found[..., :3], expected[..., :3], atol=1e-4)
    # In float32 the envelopes are taken at a lower rate, which the next test covers.
    expected = pitch_features(response, everywhere)[..., :6] * chosen[:, None, :, None]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("samples", [1, 6, 7998])
def test_envelopes_at_a_lower_rate_give_nearly_the_equations_values(samples):
    wave = (harmonic(140, 0.5).double() + 0.3 * noise(8000))[:samples]
    response = GammatoneBank(16)(wave)
    pitch_hz = torch.linspace(67, 400, -(-samples // 160) + 1)
    found = pitch_features(response.float(), pitch_hz)
    assert found.isfinite().all()
    if samples > 1000:
        exact = pitch_features(response, pitch_hz)
        error, cycles = (found - exact)[..., 3:6].abs(), exact[..., 4] + 0.5
        assert error[:, 4:-2, 0].max() < 2e-3
        assert error[..., 0].max() < 0.05  # At the ends, the envelope is cut off sharply.
        # A zero crossing may move by one lag of some 150.
        assert (error[..., 2] < 0.01 * cycles).float().mean() > 0.99
        assert (error[..., 2] < 1e-4).float().mean() > 0.95


def test_no_pitch_gives_zeros():
    assert not pitch_features(noise(3, 800), torch.zeros(6)).any()


def test_frames_beside_silence_are_the_same_with_and_without_gradients():
    response = noise(3, 4000) * torch.where(torch.arange(4000) % 1500 < 700, 1e-7, 1.0)
    pitch_hz = torch.linspace(70, 300, 26)
    plain = pitch_features(response.clone().requires_grad_(), pitch_hz).detach()
    np.testing.assert_allclose(pitch_features(response, pitch_hz), plain, atol=1e-7)
