import numpy as np
import pytest
import torch

from cochsep.auditory.haircell import hair_cell
from tests.signals import RATE, noise

A, B, G, Y, LOSS, R, X, H = 3, 300, 2000, 5.05, 2500, 6580, 66.31, 48_000


def equilibrium(k):
    return Y * k / (LOSS * k + Y * (LOSS + R))


def per_sample(drive):
    """Meddis's equations with every clamp in place."""
    k = G * A / (A + B)
    z = equilibrium(k)
    q, w, rates = z * (LOSS + R) / k, z * R / X, []
    for s in drive.tolist():
        p = max(s + A, 0)
        k = G * p / (p + B)
        q, z, w = (
            max(0, q + (Y * max(1 - q, 0) + X * w - k * q) / RATE),
            max(0, z + (k * q - (LOSS + R) * z) / RATE),
            max(0, w + (R * z - X * w) / RATE),
        )
        rates.append(H * z)
    return rates


@pytest.mark.parametrize("samples", [1, 2, 399, 400, 5003])
def test_scan_equals_the_per_sample_loop(samples):
    drive = noise(3, samples) * torch.tensor([[1.0], [300.0], [1e6]])
    np.testing.assert_allclose(
        hair_cell(drive), [per_sample(row) for row in drive], rtol=1e-9, atol=1e-9
    )


def test_clamps_stay_idle_when_a_full_pool_meets_bursts():
    drive = torch.full((40_000,), -1e4, dtype=torch.float64)
    for start, length in ((20_000, 1), (24_000, 20), (30_000, 400)):
        drive[start : start + length] = 1e8
    np.testing.assert_allclose(hair_cell(drive), per_sample(drive), rtol=1e-9, atol=1e-9)


def test_float32_does_not_drift():
    drive = 1e3 * noise(3 * RATE)
    np.testing.assert_allclose(hair_cell(drive.float()), hair_cell(drive), rtol=1e-3, atol=1e-2)


def test_resting_and_saturated_rates_are_the_analytic_ones():
    resting, saturated = hair_cell(torch.tensor([[0.0], [1e9]]).expand(2, RATE))[:, -1].tolist()
    assert resting == pytest.approx(H * equilibrium(G * A / (A + B)), rel=1e-3)
    assert saturated == pytest.approx(H * equilibrium(G), rel=1e-3)
