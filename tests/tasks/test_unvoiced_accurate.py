"""``task=unvoiced recipe=accurate``, on the demo's two voices."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

from cochsep import CochsepError, Separator
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.demo import two_voices
from cochsep.corpora.leakage.audio_fingerprints import audio_fingerprints
from cochsep.corpora.leakage.overlap import HeardSounds
from cochsep.corpora.mixing import plan_mixtures
from cochsep.formats.audio import read_speech
from cochsep.settings import MixingSettings
from cochsep.store.model_folder import bundled as bundled_folder
from cochsep.store.model_folder import read_card, read_model, speakers_heard, write_model
from cochsep.tasks.talkers.settings import TalkersSettings
from cochsep.tasks.unvoiced.accurate.start import all_heard
from cochsep.tasks.unvoiced.accurate.tracks import PitchedTracks, track_features
from cochsep.tasks.unvoiced.measures import Measure, find_truth, summarise
from cochsep.tasks.unvoiced.scoring import Scorer
from tests.signals import RATE, noise

OWN = ("unvoiced1", "unvoiced2")


@pytest.fixture(scope="module")
def separator():
    return Separator.load("unvoiced", recipe="accurate", device="cpu")


@pytest.fixture(scope="module")
def mixture():
    return two_voices()


@pytest.fixture(scope="module")
def result(separator, mixture):
    return separator(mixture.waveform, RATE)


def owners(result, sources):
    """Give the source that each talker's unvoiced speech has most of, and how much of it."""
    own = torch.stack([result.sources[name] for name in OWN])
    shares = (own @ sources.T) / own.square().sum(1, keepdim=True)
    return shares.argmax(1).tolist(), shares.amax(1)


def test_it_judges_voicing_and_units_better_than_the_default(separator, bundled, mixture, result):
    bank = separator.model.bank
    truth = find_truth(bank, mixture.sources)
    accurate, default = (
        summarise([Measure(bank)("demo", mixture, truth, one)])
        for one in (result, bundled(mixture.waveform, RATE))
    )
    # One mixture's SNR hangs on a few loud frames, so that is left to the next test.
    assert accurate["accuracy"] > default["accuracy"]
    assert accurate["pitch_count_accuracy"] > default["pitch_count_accuracy"]


def test_it_is_cleaner_than_the_default_on_unseen_speakers(separator, bundled, recordings):
    plans = plan_mixtures(read_corpus([recordings / "phones"]), MixingSettings(count=20), 0)
    accurate, default = (
        summarise(Scorer(one.model.bank, plans).of_model(one.model)) for one in (separator, bundled)
    )
    assert accurate["output_snr_db"] > default["output_snr_db"] + 1


def test_each_sound_goes_to_the_talker_who_made_it_and_has_no_pitch_then(mixture, result):
    order, shares = owners(result, mixture.sources)
    assert sorted(order) == [0, 1]
    assert shares.min() > 0.7
    torch.testing.assert_close(sum(result.sources[n] for n in OWN), result.sources["unvoiced"])
    torch.testing.assert_close(
        result.sources["unvoiced"] + result.sources["rest"], mixture.waveform
    )
    for row, name in enumerate(OWN):
        marked = result.masks[name].any(0)
        assert not result.pitch_hz[row, marked].any()
        assert result.pitch_hz[1 - row, marked].all()


def test_the_demo_writes_each_talkers_unvoiced_speech(cochsep):
    outcome = cochsep("demo", "recipe=accurate", "device=cpu", "output=out")
    assert outcome.status == 0, outcome.err
    whole, *own = (read_speech(Path(f"out/{name}.wav")) for name in ("unvoiced", *OWN))
    assert all(one.any() for one in own)
    torch.testing.assert_close(sum(own), whole, atol=1e-4, rtol=0)


def test_a_talker_keeps_one_number_from_chunk_to_chunk(separator, mixture):
    sources = mixture.sources.repeat(1, 3)
    found = Separator(separator.model, {}, chunk_s=3.0)(sources.sum(0), RATE)
    order, shares = owners(found, sources)
    assert sorted(order) == [0, 1]
    assert shares.min() > 0.7


def test_level_and_batch_change_nothing(separator, mixture, result):
    samples = len(mixture.waveform)
    batch = torch.full((2, samples + 999), torch.nan)
    batch[0], batch[1, :samples] = 0.0, 1e-3 * mixture.waveform
    found = separator(batch, RATE, lengths=[samples + 999, samples])
    assert not found.sources["unvoiced"][0].any()
    for name, mask in result.masks.items():
        # Rounding can flip a unit that lies on a threshold.
        moved = found.masks[name][1, :, : mask.shape[1]] != mask
        assert moved.sum() < 0.02 * mask.sum()


def test_features_are_seen_from_the_side_of_the_talker_without_the_pitch():
    own_hz = torch.tensor([[[0.0, 100, 100, 0], [200, 0, 200, 0]]])
    voicing, lead = torch.tensor([[[-0.2] * 4, [0.1] * 4]]), torch.full((1, 3, 4), 6.0)
    tracks = PitchedTracks(own_hz, voicing, lead, lead / 2, torch.empty(0))
    found = track_features(tracks, torch.tensor([[200.0, 100, 105, 150]]))[0, 1]
    first, second = [6, 6, 3, -0.2, 0.1], [-6, -6, -3, 0.1, -0.2]
    torch.testing.assert_close(found, torch.tensor([first, second, second, first]))


def test_the_bundled_model_has_only_its_svms_and_knows_whom_the_others_heard(separator):
    folder = bundled_folder("unvoiced", "accurate")
    assert sorted(path.name for path in folder.iterdir()) == ["model.json", "svm.safetensors"]
    beneath = speakers_heard(read_card(bundled_folder("unvoiced")))
    assert beneath < speakers_heard(separator.card)


def test_the_bundled_model_outlives_new_voices_and_names_a_network_that_it_lost(
    tmp_path, monkeypatch
):
    for folder in (bundled_folder("unvoiced"), bundled_folder("unvoiced", "accurate")):
        shutil.copytree(folder, tmp_path / folder.name)
    talkers = read_model(bundled_folder("talkers"))
    monkeypatch.setattr("cochsep.store.model_folder.PRETRAINED", tmp_path)

    def load_with_new(part):
        parts = talkers.parts | {part: {"weight": torch.ones(1)}}
        write_model(tmp_path / "talkers", talkers.settings(TalkersSettings), parts, {"data": {}})
        return Separator.load("unvoiced", recipe="accurate", device="cpu")

    assert load_with_new("voices").source_names == ("unvoiced", *OWN, "rest")
    with pytest.raises(CochsepError, match=r"talkers_refiner\.safetensors: is missing, and no"):
        load_with_new("refiner")


def test_joined_stages_know_every_sound_and_keep_each_mark_once():
    first, second, other = (noise(2 * RATE, seed=seed).float() for seed in range(3))
    early = {"speakers": ["ann"], "marks": audio_fingerprints([first])}
    late = {"speakers": ["ann", "bob"], "marks": audio_fingerprints([first, second])}
    joined = all_heard({"network": early}, {"base": {"data": {"network": late}}, "none": None})
    assert (joined["speakers"], joined["marks"]) == (late["speakers"], late["marks"])
    assert [one in HeardSounds({"all": joined}) for one in (second, other)] == [True, False]


def test_train_fits_new_svms_without_praat_and_the_model_loads(cochsep, corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "parselmouth", None)
    keys = ["recipe=accurate", f"corpus={corpus}", "mixing.count=4", "svm.vectors=8", "device=cpu"]
    outcome = cochsep("train", *keys, "output=model")
    assert outcome.status == 0, outcome.err
    card = json.loads(Path("model/model.json").read_text())
    assert card["scores"]["hit_fa"] > 30
    assert speakers_heard(read_card(bundled_folder("talkers"))) < speakers_heard(card)
    with monkeypatch.context() as later:  # It holds every network, so the bundled ones may change.
        later.setattr("cochsep.store.model_folder.PRETRAINED", Path("none"))
        trained = Separator.load(model="model", device="cpu")
    assert trained.source_names == ("unvoiced", *OWN, "rest")
    refused = cochsep("evaluate", "model=model", f"corpus={corpus}", "pitch=network", "output=o")
    assert "finds the pitch on its tracks" in refused.err
