"""Properties that hold for the stops models of both recipes."""

import numpy as np
import pytest
import torch

from cochsep import Separator
from cochsep.corpora.noises import read_noises, synthetic_noises
from cochsep.corpora.noisy import plan_noisy, read_labelled_corpus
from cochsep.inference.model import Model
from cochsep.settings import NoisyMixingSettings
from cochsep.store.model_folder import speakers_heard
from cochsep.tasks.stops.measures import summarise
from cochsep.tasks.stops.scoring import Scorer
from tests.signals import RATE, noise


@pytest.fixture(scope="module")
def plain(stops_separator, noisy_speech):
    return stops_separator(noisy_speech, RATE)


def assert_same(masks, stop_times_s, expected):
    assert len(expected.stop_times_s) > 2
    np.testing.assert_allclose(stop_times_s, expected.stop_times_s, atol=1e-4)
    for name, mask in expected.masks.items():
        # Rounding can flip a unit that lies on a threshold.
        assert (masks[name] - mask).abs().mean() < 0.02 * mask.mean()


def test_speech_holds_the_stops_and_sums_with_the_rest_to_the_input(plain, noisy_speech):
    torch.testing.assert_close(plain.sources["speech"] + plain.sources["rest"], noisy_speech)
    parts = [mask for name, mask in plain.masks.items() if name != "speech"]
    assert torch.equal(plain.masks["speech"], torch.stack(parts).amax(0))
    since_s = plain.times_s[plain.masks["stops"].any(0), None] - plain.stop_times_s
    assert ((since_s > -0.0301) & (since_s < 0.1501)).any(1).all()
    assert plain.pitch_hz[0].any()
    assert not plain.pitch_hz[1].any()


def test_level_offset_and_batch_change_nothing(stops_separator, noisy_speech, plain):
    batch = torch.full((2, len(noisy_speech) + 3333), torch.nan)
    batch[0], batch[1, : len(noisy_speech)] = noise(batch.shape[1]), 1e-3 * (noisy_speech + 0.2)
    result = stops_separator(batch, RATE, lengths=[batch.shape[1], len(noisy_speech)])
    masks = {name: mask[1, :, : len(plain.times_s)] for name, mask in result.masks.items()}
    assert_same(masks, result.stop_times_s[1][~result.stop_times_s[1].isnan()], plain)


def test_chunks_equal_the_whole(stops_separator, noisy_speech):
    recording = torch.cat([noisy_speech, 0.05 * noisy_speech, noisy_speech])[
        : (2 * Model.context_frames + 270) * 160
    ]
    chunked = Separator(stops_separator.model, {}, chunk_s=4.5)(recording, RATE)
    assert_same(chunked.masks, chunked.stop_times_s, stops_separator(recording, RATE))


@pytest.mark.parametrize("wave", [torch.zeros(3000), torch.full((170,), 0.2), torch.ones(1)])
def test_silence_gives_silence(stops_separator, wave):
    result = stops_separator(wave, RATE)
    assert not any(result.sources[name].any() for name in ("speech", "stops"))
    assert not any(mask.any() for mask in result.masks.values())
    assert result.stop_times_s.shape == (0,)


def test_bundled_model_finds_few_stops_in_noise_alone(bundled_stops, recordings):
    noises = [*read_noises(recordings / "noise" / "test").values(), *synthetic_noises(0).values()]
    stops = sum(len(result.stop_times_s) for result in bundled_stops.each(noises, RATE))
    assert stops / (sum(map(len, noises)) / RATE / 60) <= 45


def test_bundled_model_reaches_its_targets_on_unseen_speakers_and_noises(bundled_stops, recordings):
    utterances = read_labelled_corpus([recordings / "phones"])
    assert speakers_heard(bundled_stops.card).isdisjoint(one.speaker for one in utterances)
    plans = plan_noisy(
        utterances, read_noises(recordings / "noise" / "test"), NoisyMixingSettings(count=70), 0
    )
    groups = summarise(Scorer(bundled_stops.model.bank, plans).of_model(bundled_stops.model))[
        "by_snr"
    ]
    ceilings = {
        "e_m": (12, 20, 35, 55),
        "false_stops_per_minute": (45,) * 4,
        "p_el": (28, 42, 50, 60),
        "p_nr": (1, 3, 20, 100),
    }
    for key, limits in ceilings.items():
        assert np.less_equal([group[key] for group in groups], limits).all(), key
    assert groups[-1]["si_snr_gain_db"] >= 5
    assert groups[-1]["stoi"] > groups[-1]["stoi_voiced"]
