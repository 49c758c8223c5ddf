import numpy as np
import torch
from scipy import fft, signal

from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.features.gfcc import SpectralGfcc, UnitGfcc
from tests.signals import noise, plain_centres, plain_gammatone


def plain_gfcc(response):
    frames, centres = -(-len(response) // 160) + 1, plain_centres(64, 50, 8000)
    levels = []
    for hz, gain in zip(centres, middle_ear_gain(torch.tensor(centres)).tolist(), strict=True):
        rectified = np.pad(np.abs(gain * plain_gammatone(response, hz)), (0, 320))
        levels.append(np.abs(signal.resample_poly(rectified, 1, 160)[:frames]) ** (1 / 3))
    cepstra = fft.dct(np.transpose(levels), norm="ortho")[:, :31]
    deltas = [
        sum(k * (cepstra[min(m + k, frames - 1)] - cepstra[max(m - k, 0)]) for k in range(1, 5))
        for m in range(frames)
    ]
    return np.hstack([cepstra, deltas])


def test_features_equal_equation_3():
    response = GammatoneBank(2, 300, 4000)(noise(6500))  # Longer than one block.
    expected = [plain_gfcc(row) for row in response.numpy()]
    # The cube root magnifies rounding in the bands that hold almost nothing.
    np.testing.assert_allclose(UnitGfcc()(response), expected, atol=1e-5)


def test_padding_changes_nothing():
    response = noise(1, 1, 3000)
    padded = UnitGfcc()(torch.cat([response, noise(1, 1, 4000, seed=1)], -1), torch.tensor([3000]))
    torch.testing.assert_close(padded[:, :, :20], UnitGfcc()(response))


def test_spectral_features_equal_the_exact_ones_for_a_tone_within_both_filters():
    bank, hz = GammatoneBank(1, 3000, 3000), 3000
    tone = torch.sin(2 * torch.pi * hz / 16_000 * torch.arange(4800).double() + 0.1)
    exact, spectral = UnitGfcc()(bank(tone))[0, 15, :31], SpectralGfcc()(tone, bank)[0, 15, :31]
    # A sine's mean magnitude is 2 / pi, and the spectral form expects noise's sqrt(1 / pi).
    expected = exact * (np.sqrt(1 / np.pi) / (2 / np.pi)) ** (1 / 3)
    assert (spectral - expected).norm() < 0.02 * expected.norm()


def test_spectral_features_ignore_padding_and_are_zero_in_silence():
    wave, bank, gfcc = noise(3000).float(), GammatoneBank(4), SpectralGfcc()
    batch = torch.stack([torch.cat([wave, torch.zeros(999)]), torch.zeros(3999)])
    padded = gfcc(batch, bank, torch.tensor([3000, 3999]))
    torch.testing.assert_close(padded[0, :, :20], gfcc(wave, bank))
    assert not padded[1].any()
