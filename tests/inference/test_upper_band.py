import math

import numpy as np
import pytest
import torch

from cochsep.auditory.frames import frame_count
from cochsep.auditory.upper_band import at_samples
from cochsep.inference.separation import Separation
from tests.models import Shares, separator_of
from tests.signals import noise


class FullBand(Shares):
    full_band_names = ("talker2", "talker1")


class Gate(FullBand):
    """The first talker has the first half second, and the second has the rest."""

    def forward(self, waveform, lengths, pitch_hz):
        first = waveform * (torch.arange(waveform.shape[1]) < 8000)
        pitch = torch.zeros(len(waveform), 2, frame_count(waveform.shape[1]))
        return Separation({"talker1": first, "talker2": waveform - first}, pitch_hz=pitch)


@pytest.mark.parametrize(("rate", "seconds"), [(48000, 0.3), (22050, 9), (16001, 0.1)])
def test_a_share_of_the_analysed_band_is_that_share_of_the_whole(rate, seconds):
    wave = noise(int(rate * seconds)).float()
    sources = separator_of(FullBand(), chunk_s=1)(wave, rate).sources
    inner = slice(rate // 100, -rate // 100)  # At the ends, the lower band's filter lacks input.
    for name, share in {"talker1": 0.5, "talker2": 0.25, "rest": 0.25}.items():
        torch.testing.assert_close(sources[name][inner], share * wave[inner], atol=1e-3, rtol=0)


def test_the_upper_band_follows_its_source_in_time():
    tone = torch.sin(2 * math.pi * 12000 / 44100 * torch.arange(44100).double()).float()
    wave = tone + 0.1 * noise(44100).float()
    sources = separator_of(Gate())(wave, 44100).sources
    before, after = slice(441, 22050 - 882), slice(22050 + 882, -441)
    torch.testing.assert_close(sources["talker1"][before], wave[before], atol=1e-3, rtol=0)
    torch.testing.assert_close(sources["talker2"][after], wave[after], atol=1e-3, rtol=0)
    assert sources["talker1"][after].abs().max() < 1e-3


def test_other_models_leave_it_in_the_rest():
    tone = torch.sin(2 * math.pi * 12000 / 48000 * torch.arange(9600))
    assert separator_of(Shares())(tone, 48000).sources["talker1"][480:-480].abs().max() < 1e-3


@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100])
def test_gains_at_samples_are_numpys_interpolation(rate):
    gains, first, count = noise(2, 9), 3 * rate // 100 + 17, rate // 20
    frames = 100 * np.arange(first, first + count) / rate - 3
    expected = [np.interp(frames, np.arange(9), row) for row in gains.numpy()]
    np.testing.assert_allclose(at_samples(gains, first, count, rate, 3), expected, atol=1e-6)
