"""Song and whispers keep the speech's spectral envelope, and get a new source."""

from random import Random

import pytest
import torch
from scipy.signal import lfilter, welch

from cochsep.corpora.noises import rumble
from cochsep.pitch.praat import reference_pitch
from cochsep.scenes.vocoder import sung, whispered
from tests.signals import RATE

FORMANT_HZ = 700


def vowel():
    """Pulses at 100 Hz through one resonance."""
    pulses = (torch.arange(RATE) % 160 == 0).double()
    angle = 2 * torch.pi * torch.tensor(FORMANT_HZ / RATE)
    ringing = lfilter([1], [1, -2 * 0.97 * angle.cos(), 0.97**2], pulses)
    return torch.tensor(ringing / ringing.std()).float()


@pytest.mark.parametrize("seed", range(3))
def test_a_whisper_has_the_formant_and_no_pitch(seed):
    whisper = whispered(vowel(), Random(seed))
    hz, power = welch(whisper, RATE, nperseg=256)
    assert hz[power.argmax()] == pytest.approx(FORMANT_HZ, abs=63)  # One bin.
    at_period = torch.cosine_similarity(whisper[160:], whisper[:-160], 0)
    assert abs(at_period) < 0.15


def test_song_is_voiced_throughout_and_not_at_the_speakers_pitch():
    medians = []
    for seed in range(6):
        song = sung(vowel(), 2 * RATE, Random(seed))
        assert song.square().mean() == pytest.approx(1, rel=1e-3)
        pitch_hz = reference_pitch(song)
        assert (pitch_hz > 0).float().mean() > 0.9
        medians.append(float(pitch_hz[pitch_hz > 0].median()))
    assert max(medians) > 2 * min(medians)


@pytest.mark.parametrize("seed", range(5))
def test_rumble_lies_below_the_voice(seed):
    power = torch.fft.rfft(rumble(RATE, Random(seed))).abs().square()  # 1 Hz per bin.
    assert power[:300].sum() > 0.9 * power.sum()
