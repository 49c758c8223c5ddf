import numpy as np
import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import CONTEXT_FRAMES, Periphery
from cochsep.auditory.resampling import check_rate, resample
from cochsep.errors import AudioError
from tests.signals import RATE, harmonic, noise

BANK = GammatoneBank(8)


def prepared(wave):
    return Periphery(BANK, wave[None]).waveform[0]


@pytest.mark.parametrize(("gain", "offset"), [(1e-20, 0), (1e-3, 0.5), (1, -3), (1e20, 0)])
def test_level_and_offset_are_removed(gain, offset):
    wave = noise(20_000)
    torch.testing.assert_close(prepared(gain * wave + offset), prepared(wave))


def test_a_steady_sound_is_only_scaled_to_rms_one():
    wave = harmonic(125, 3)
    # Within a quarter second of an end, a part cycle leaves a small false offset.
    np.testing.assert_allclose(prepared(0.01 * wave), wave, atol=0.02)


@pytest.mark.parametrize("value", [0.0, 0.3])
def test_a_constant_is_silence(value):
    periphery = Periphery(BANK, torch.full((1, 5000), value))
    assert not periphery.waveform.any()
    assert not periphery.audible_frames.any()


def test_a_loud_passage_has_no_effect_beyond_the_context():
    quiet = 1e-5 * noise(4 * RATE)
    loud = torch.cat([1e5 * noise(RATE, seed=1), quiet[RATE:]])
    beyond = RATE + 160 * CONTEXT_FRAMES
    torch.testing.assert_close(prepared(loud)[beyond:], prepared(quiet)[beyond:])


def test_padding_does_not_leak_even_when_it_is_nan():
    wave = noise(7001)
    padded = Periphery(
        BANK, torch.cat([wave, torch.full((3000,), torch.nan)])[None], torch.tensor([7001])
    )
    alone = Periphery(BANK, wave[None])
    for short, long in zip(alone.powers, padded.powers, strict=True):
        torch.testing.assert_close(long[..., : short.shape[-1]], short)
        assert not long[..., short.shape[-1] :].any()


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100, 48_000])
def test_resampling_keeps_a_tone_in_place(rate):
    def tone(rate):
        return torch.sin(2 * torch.pi * 1000 * torch.arange(rate, dtype=torch.float64) / rate)

    converted = resample(tone(rate), rate, RATE)
    assert len(converted) == RATE
    np.testing.assert_allclose(converted[500:-500], tone(RATE)[500:-500], atol=1e-4)


def test_resampling_does_not_alias():
    tone = torch.sin(2 * torch.pi * 8500 * torch.arange(48_000, dtype=torch.float64) / 48_000)
    assert resample(tone, 48_000, RATE)[500:-500].abs().max() < 10 ** (-60 / 20)


@pytest.mark.parametrize("rate", [0, 16, 10**6])
def test_unusable_rates_are_refused(rate):
    with pytest.raises(AudioError, match=f"{rate} Hz"):
        check_rate(rate)
