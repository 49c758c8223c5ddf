import numpy as np
import pytest
import torch
from scipy import signal

from cochsep.auditory.frames import frame_count
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis, ideal_binary_mask
from cochsep.scoring.metrics import snr_db
from tests.signals import RATE, noise, plain_gammatone


def band_noise(low_hz, high_hz, samples=14_001):
    band = signal.butter(10, [low_hz, high_hz], "band", fs=RATE, output="sos")
    return torch.tensor(signal.sosfilt(band, noise(samples)) * signal.windows.tukey(samples, 0.1))


@pytest.mark.parametrize("keys", [(128, 50, 8000), (64, 50, 8000), (150, 80, 7000)])
def test_all_one_mask_returns_the_input(keys):
    wave = band_noise(150, keys[2] - 600)
    output = Resynthesis(GammatoneBank(*keys))(wave, torch.ones(keys[0], frame_count(len(wave))))
    assert snr_db(wave, output) > 60


def test_first_and_last_samples_are_not_faded():
    wave = torch.zeros(1600)
    wave[[0, -1]] = 1.0
    output = Resynthesis(GammatoneBank())(wave, torch.ones(128, 11))
    # Only what lies below 50 Hz is lost.
    np.testing.assert_allclose(output[[0, -1]], 1.0, atol=0.01)


def test_resynthesis_equals_filtering_forward_and_back_under_raised_cosines():
    bank, wave = GammatoneBank(), np.pad(band_noise(300, 3000, 12_500), (0, 2048))
    mask = (noise(128, frame_count(len(wave)), seed=1) > 0).numpy()
    window = (1 - np.cos(2 * np.pi * np.arange(320) / 320)) / 2
    expected = np.zeros(len(wave))
    for hz, row in zip(bank.center_hz.tolist(), mask, strict=True):
        weight = np.zeros(160 * len(row) + 160)
        for frame in np.flatnonzero(row):
            weight[160 * frame : 160 * frame + 320] += window
        aligned = plain_gammatone(plain_gammatone(wave, hz)[::-1], hz)[::-1]
        expected += aligned * weight[160 : 160 + len(wave)] / 4.062  # The bank's summed gain.
    output = Resynthesis(bank)(torch.tensor(wave), torch.tensor(mask))
    # The equaliser departs from a constant by well under 1 % in this band.
    assert snr_db(torch.tensor(expected), output) > 45


def test_ideal_mask_recovers_a_source_in_another_band():
    bank, low, high = GammatoneBank(), band_noise(200, 800), band_noise(3000, 6000)
    mask = ideal_binary_mask(bank.cochleagram(low), bank.cochleagram(high))
    assert snr_db(low, Resynthesis(bank)(low + high, mask)) > 35


def test_ideal_mask_is_strict_and_follows_the_criterion():
    target, other = torch.tensor([0.0, 1.0, 1.9, 2.1]), torch.tensor([0.0, 1.0, 1.0, 1.0])
    assert ideal_binary_mask(target, other).tolist() == [False, False, True, True]
    assert ideal_binary_mask(target, other, criterion_db=3).tolist() == [False, False, False, True]


def test_gradients_match_finite_differences():
    resynthesis = Resynthesis(GammatoneBank(3, 500, 4000))
    inputs = (noise(300).requires_grad_(), noise(3, 3).requires_grad_())
    assert torch.autograd.gradcheck(resynthesis, inputs, fast_mode=True)


def test_autocast_and_broadcasting_change_nothing():
    resynthesis = Resynthesis(GammatoneBank(8))
    wave, masks = noise(800).float(), noise(2, 8, 6).float()
    with torch.autocast("cpu"):
        together = resynthesis(wave, masks)
    torch.testing.assert_close(together[1], resynthesis(wave, masks[1]))


def test_mask_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"\(8, 6\)"):
        Resynthesis(GammatoneBank(8))(noise(800), torch.ones(8, 5))


@pytest.mark.parametrize("share", [0.0, 0.3])
def test_skipping_empty_frames_changes_nothing(share):
    resynthesis, waveform = Resynthesis(GammatoneBank(16)), noise(2, 4000).float()
    draws = torch.rand(2, 17, frame_count(4000), generator=torch.Generator().manual_seed(0))
    mask = draws[:, 1:] * (draws[:, :1] < share)
    skipped = resynthesis(waveform, mask)
    whole = resynthesis(waveform, mask.requires_grad_())  # Empty frames have a gradient too.
    torch.testing.assert_close(skipped, whole)
