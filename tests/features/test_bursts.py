import numpy as np
import pytest
import torch

from cochsep.features.bursts import (
    auditory_spectrum,
    decay_time,
    intensity_profile,
    relative_intensity,
    template_match,
)
from cochsep.features.modulation import modulation_error
from tests.signals import noise


def plain_intensity(wave, t):
    return np.sum(np.pad(wave, 400)[400 + t - 20 : 400 + t + 21] ** 2) / 40


def test_intensity_and_decay_time_follow_equation_5():
    wave, positions = noise(1, 2000), [0, 333, 1000, 1017, 1999]
    profile = intensity_profile(wave, torch.tensor([positions]))
    for t, found, decay in zip(positions, profile[0], decay_time(profile)[0], strict=True):
        sequence = {n: plain_intensity(wave[0], t + 5 * n) for n in range(-32, 33)}
        np.testing.assert_allclose(found, list(sequence.values()))
        after = next((n for n in range(1, 32) if sequence[n] < 0.9 * sequence[0]), 32)
        before = next((n for n in range(-1, -32, -1) if sequence[n] < 0.9 * sequence[0]), -32)
        assert decay == after - before


def test_relative_intensity_takes_the_nearest_voiced_run_within_half_a_second():
    wave, pitched = torch.ones(1, 160 * 200), torch.zeros(1, 201, dtype=torch.bool)
    for first, last, amplitude in ((10, 20, 10.0), (60, 70, 100.0)):
        wave[0, 160 * (first - 1) : 160 * (last + 1)] = amplitude
        pitched[0, first : last + 1] = True
    position = 160 * torch.arange(201).clamp_max(199)[None]
    found = relative_intensity(intensity_profile(wave, position), wave, pitched)[
        0, [5, 35, 45, 120, 121]
    ]
    # Equation 5 divides 41 samples by 40.
    np.testing.assert_allclose(found + 10 * np.log10(41 / 40), [20, 20, 40, 40, -np.inf], atol=1e-4)


def test_spectrum_is_a_unit_vector_and_its_match_the_best_pearson_correlation():
    average, templates = noise(1, 20, 48).abs(), noise(6, 20, seed=1).abs()
    spectrum = auditory_spectrum(average, torch.tensor([[257]]))[0, 0]
    np.testing.assert_allclose(spectrum, average[0, :, 25] / average[0, :, 25].norm())
    expected = max(np.corrcoef(spectrum, template)[0, 1] for template in templates)
    assert template_match(spectrum, templates, pearson=True).item() == pytest.approx(expected)


@pytest.mark.parametrize("pitch_hz", [85.0, 200.0, 420.0])
def test_modulation_error_is_the_residual_of_a_sinusoid_at_the_pitch(pitch_hz):
    t, detunings_hz = torch.arange(16 * 30) / 1600, torch.tensor([0.0, 10.0, 20.0])
    rectified = 2 + torch.cos(2 * torch.pi * (pitch_hz + detunings_hz[:, None]) * t + 1)
    found = modulation_error(rectified[None], torch.full((1, 30), pitch_hz))[0, :, 10:20]
    # Two unit sinusoids that drift apart over 20 ms correlate by a sinc.
    expected = 2 * (1 - torch.sinc(detunings_hz * 0.02))
    np.testing.assert_allclose(found, expected[:, None].expand(3, 10), atol=0.01)


def test_modulation_error_is_timed_to_its_frames():
    t = torch.arange(16 * 30) / 1600
    rectified = 2 + torch.cos(2 * torch.pi * torch.where(t < 0.15, 300, 400) * t)
    passes = modulation_error(rectified[None, None], torch.full((1, 30), 300.0))[0, 0] < 0.2
    assert passes[2:15].all()
    assert not passes[15:].any()
