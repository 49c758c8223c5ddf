import pytest
import torch

from cochsep.auditory.frames import frame_count
from cochsep.auditory.spectrogram import spectrogram, to_waveform
from tests.signals import noise


@pytest.mark.parametrize("window", [384, 640, 1024])
@pytest.mark.parametrize("samples", [1, 160, 1001])
def test_the_inverse_returns_the_signal(window, samples):
    wave = noise(2, samples)
    spectrum = spectrogram(wave, window)
    assert spectrum.shape == (2, frame_count(samples), window // 2 + 1)
    torch.testing.assert_close(to_waveform(spectrum, samples), wave)


def test_both_directions_equal_those_of_torch():
    wave, gains, window = noise(1600), noise(11, 321, seed=1), torch.hann_window(640).double()
    keys = {"n_fft": 640, "hop_length": 160, "window": window, "normalized": True}
    expected = torch.stft(wave, **keys, pad_mode="constant", return_complex=True).T
    torch.testing.assert_close(spectrogram(wave, 640), expected, atol=1e-6, rtol=0)
    changed = torch.istft((gains * expected).T, **keys, length=1600)
    torch.testing.assert_close(to_waveform(gains * expected, 1600), changed, atol=1e-6, rtol=0)
