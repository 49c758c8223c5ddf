import pytest
import torch

from cochsep.auditory.resampling import resample
from tests.signals import RATE, noise


def tone(hz, rate, samples):
    return torch.sin(2 * torch.pi * hz * torch.arange(samples, dtype=torch.float64) / rate)


@pytest.mark.parametrize("rate", [8000, 8001, 11_025, 22_254, 44_101, 192_000])
def test_a_tone_keeps_its_phase_and_level_at_any_rate(rate):
    down = resample(tone(3000, rate, rate // 5).float(), rate, RATE)
    up = resample(tone(3000, RATE, RATE // 5).float(), RATE, rate)
    for found, at in ((down, RATE), (up, rate)):
        error = (found - tone(3000, at, len(found)))[at // 50 : -at // 50]
        assert error.abs().max() < 1e-5  # The window's ripple and float32's rounding.


def test_an_odd_rate_does_not_alias():
    assert resample(tone(8500, 44_101, 9000), 44_101, RATE)[500:-500].abs().max() < 10 ** (-60 / 20)


def test_a_filter_made_in_inference_mode_still_passes_gradients():
    with torch.inference_mode():
        resample(noise(100), 7, 5)
    wave = noise(100).requires_grad_()
    resample(wave, 7, 5).sum().backward()
    assert wave.grad[50].item() == pytest.approx(5 / 7, abs=0.01)
