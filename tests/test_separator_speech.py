"""The bundled stops model keeps all of the speech."""

import pytest
import torch

from cochsep import Separator
from cochsep.auditory.resampling import resample
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.mixing import mix
from cochsep.corpora.noises import synthetic_noises
from cochsep.corpora.noisy import Utterance
from cochsep.scoring.metrics import si_snr_db, snr_db
from tests.signals import RATE, noise


@pytest.fixture(scope="module")
def voice():
    return Utterance("demo", CLIPS / "talker1.flac", CLIPS / "talker1.phn").read()


def within(phones, names, times_s):
    spans = [
        (times_s >= one.start_s) & (times_s < one.end_s) for one in phones if one.name in names
    ]
    return torch.stack(spans).any(0)


def test_clean_speech_passes_with_its_upper_band(bundled_stops, voice):
    speech, phones = voice
    hissing = within(phones, ("s", "sh", "z"), torch.arange(3 * len(speech)) / 48000)
    hiss = noise(len(hissing)).float() * hissing * 0.3 * speech.std()
    upper = hiss - resample(resample(hiss, 3, 1), 1, 3)
    wave = resample(speech, 1, 3) + upper
    assert snr_db(wave, wave - upper) < 25  # Dropping that band would fail the test.
    assert snr_db(wave, bundled_stops(wave, 48000).sources["speech"]) > 35


@pytest.mark.parametrize(("level_db", "least_db"), [(30, 30), (10, 13), (0, 6)])
def test_speech_in_noise_gets_better(bundled_stops, voice, level_db, least_db):
    mixture = mix(voice[0], synthetic_noises(0)["pink"], level_db)
    result = bundled_stops(mixture.waveform, RATE)
    assert si_snr_db(mixture.sources[0], result.sources["speech"]) > least_db


def test_sibilants_are_in_the_speech_and_in_a_mask_of_their_own(bundled_stops, voice):
    speech, phones = voice
    mixture = mix(speech, synthetic_noises(0)["pink"], 20)
    result = bundled_stops(mixture.waveform, RATE)
    hissing = within(phones, ("s", "sh", "z"), torch.arange(len(speech)) / RATE)
    assert snr_db(mixture.sources[0][hissing], result.sources["speech"][hissing]) > 10
    top = result.masks["fricatives"][-20:].mean(0)
    assert top[within(phones, ("s", "sh", "z"), result.times_s)].mean() > 0.5
    assert top[within(phones, ("aa", "ae", "ah", "eh", "iy", "ay"), result.times_s)].mean() < 0.15


def test_the_speech_does_not_depend_on_level_or_chunks(bundled_stops, noisy_speech):
    wave = noisy_speech.repeat(4)[: 9 * RATE]
    whole = bundled_stops(wave, RATE).sources["speech"]
    chunked = Separator(bundled_stops.model, {}, chunk_s=4.5)(1e-4 * wave, RATE).sources["speech"]
    assert snr_db(whole, 1e4 * chunked) > 70
