"""Stereo recordings: a call's channels are its tracks, and any other is separated as its mean."""

import pytest
import torch
import torch.nn.functional as F

from cochsep import Separator
from cochsep.auditory.spectrogram import spectrogram
from cochsep.corpora.demo import two_voices
from cochsep.scoring.metrics import best_order, si_snr_db
from cochsep.tasks.talkers.measures import both
from cochsep.tasks.talkers.stereo import is_call
from tests.signals import RATE, noise


@pytest.fixture(scope="module")
def voices():
    return two_voices().sources


@pytest.fixture(scope="module")
def separator():
    return Separator.load("talkers", device="cpu")


def test_only_channels_with_speech_of_their_own_are_a_call(voices):
    mixed, hiss = voices.sum(0), voices.std() * noise(*voices.shape).float()
    calls = [voices, voices * torch.tensor([[1], [0.2]]), voices + 0.03 * voices.flip(0)]
    others = [
        mixed.expand(2, -1),
        voices + 0.3 * voices.flip(0),
        torch.stack([mixed, mixed.roll(12)]),
        torch.stack([mixed, 0 * mixed]),
        torch.stack([mixed, 0.01 * hiss[0]]),
        hiss,
        0 * hiss,
    ]
    found = is_call(spectrogram(torch.stack(calls + others), 512))
    assert found.tolist() == [True] * len(calls) + [False] * len(others)


def test_one_voice_on_each_channel_in_turn_is_two_people(separator, voices):
    samples = voices.shape[1]
    call = torch.stack([F.pad(voices[0], (0, samples)), F.pad(voices[0], (samples, 0))])
    result = separator(call, RATE, channels=True)
    assert (result.talkers, result.doubts["count"]) == (2, False)
    assert si_snr_db(call, both(result.sources)).min() > 20
    torch.testing.assert_close(sum(result.sources.values()), call.mean(0))
    for row, name in enumerate(("talker1", "talker2")):
        pitched = (result.pitch_hz[row] > 0).tensor_split(2)
        assert pitched[row].sum() > 20 * pitched[1 - row].sum()
        assert result.masks[name][:, result.pitch_hz[row] > 0].mean() > 0.9


def test_a_call_comes_apart_better_than_its_mean_and_like_channels_change_nothing(
    separator, voices
):
    mean = voices.mean(0)
    call, alike = separator.each([voices, mean.expand(2, -1)], RATE, channels=True)
    mono = both(separator(mean, RATE).sources)
    torch.testing.assert_close(both(alike.sources), mono, atol=1e-4, rtol=0)
    gains = [si_snr_db(voices, best_order(voices, one)) for one in (both(call.sources), mono)]
    assert (gains[0] > gains[1] + 5).all()
