import numpy as np
import pytest
import torch
from scipy import signal

from cochsep.auditory import convolution
from cochsep.auditory.convolution import convolve
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.frames import frame_count
from cochsep.auditory.gammatone import GammatoneBank, remove_delay
from cochsep.auditory.periphery import Periphery
from cochsep.errors import ConfigError
from tests.signals import RATE, noise, plain_centres, plain_gammatone, talker


def test_centres_are_evenly_spaced_in_erb_rate():
    np.testing.assert_allclose(GammatoneBank().center_hz, plain_centres(128, 50, 8000))


def test_every_channel_equals_scipys_fir_gammatone():
    wave, bank = noise(9000), GammatoneBank(128, 50, 7999)  # SciPy refuses 8000 Hz itself.
    # SciPy's response starts at time 0, with a zero, and ours one sample later.
    taps = [
        signal.gammatone(hz, "fir", numtaps=2049, fs=RATE)[0][1:] for hz in bank.center_hz.tolist()
    ]
    expected = signal.fftconvolve(wave[None], taps, axes=1)[:, :9000]
    # SciPy's ERB constants differ from 0.00437 * 24.7 in the fifth digit.
    np.testing.assert_allclose(bank(wave), expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("samples", [1, 159, 160, 161, 6080, 6081, 13_000])
def test_cochleagram_sums_squares_over_centred_frames(samples):
    wave, bank = noise(samples), GammatoneBank(3, 100, 6000)
    responses = [plain_gammatone(wave, hz) for hz in plain_centres(3, 100, 6000)]
    expected = [
        [np.sum(y[max(0, 160 * (m - 1)) : 160 * (m + 1)] ** 2) for m in range(frame_count(samples))]
        for y in responses
    ]
    np.testing.assert_allclose(bank.cochleagram(wave), expected, rtol=1e-7, atol=1e-18)
    assert 160 * (frame_count(samples) - 1) >= samples


@pytest.mark.parametrize("seed", range(6))
def test_block_convolution_equals_direct_convolution(seed):
    rng = np.random.default_rng(seed)
    samples, length = rng.integers(1, 9000), rng.integers(1, 1500)
    advance = int(rng.integers(length))
    wave, taps = noise(2, 3, samples, seed=seed), noise(2, length, seed=seed + 50)
    expected = np.convolve(wave[1, 2], taps[1])[advance : advance + samples]
    np.testing.assert_allclose(convolve(wave, taps, advance=advance)[1, 2, 1], expected, atol=1e-9)


def test_gradient_matches_finite_differences():
    bank = GammatoneBank(2, 1000, 4000)
    assert torch.autograd.gradcheck(bank.cochleagram, noise(200).requires_grad_(), fast_mode=True)


def test_autocast_does_not_lower_precision():
    bank, wave = GammatoneBank(8), noise(2000).bfloat16()
    with torch.autocast("cpu"):
        inside = bank(wave)
    assert torch.equal(inside, bank(wave.float()))


def test_middle_ear_gain_interpolates_in_decibels():
    gain = middle_ear_gain(torch.tensor([20.0, 1000.0, 4500.0, 8000.0]))
    np.testing.assert_allclose(20 * gain.log10(), [-26.3, 0, (8.7 + 5.8) / 2, -7], atol=1e-4)


@pytest.mark.parametrize("keys", [(0, 50, 8000), (8, 50, 9000), (8, 500, 100), (8, np.nan, 100)])
def test_impossible_banks_are_refused(keys):
    with pytest.raises(ConfigError, match="bank"):
        GammatoneBank(*keys)


def test_without_their_delays_all_channels_peak_at_a_click():
    bank, click = GammatoneBank(10, 200, 6000), torch.eye(3000, dtype=torch.float64)[500]
    envelopes = np.abs(signal.hilbert(remove_delay(bank(click), bank.center_hz)))
    np.testing.assert_allclose(envelopes.argmax(1), 500, atol=1)


def test_tiles_and_cut_filters_change_nothing(monkeypatch):
    monkeypatch.setattr(convolution, "cache_size", lambda *_: 17)
    bank, wave = GammatoneBank(22), noise(3, 13_000)
    expected = signal.fftconvolve(wave[:, None], bank.taps[None], axes=2)[..., :13_000]
    assert len(bank.runs) == 3
    np.testing.assert_allclose(bank(wave), expected, atol=1e-9)
    np.testing.assert_allclose(bank(wave[:, :900]), expected[..., :900], atol=1e-9)


def test_gradients_pass_through_every_run_of_filters():
    bank = GammatoneBank(12)
    assert len(bank.runs) == 3
    assert torch.autograd.gradcheck(
        bank.cochleagram, noise(2, 300).requires_grad_(), fast_mode=True
    )


def test_energies_at_low_rates_are_within_a_few_percent_of_the_definition():
    periphery = Periphery(GammatoneBank(), talker(0, 0.5)[None])
    power = periphery.response.square()
    exact = power.unflatten(-1, (-1, 160)).sum(-1), power.view(1, 32, 4, -1, 8).sum((2, 4))
    for found, expected in zip(periphery.powers, exact, strict=True):
        # Eight squared samples are summed from as few as two.
        assert ((found - expected).norm(dim=-1) < 0.04 * expected.norm(dim=-1)).all()
