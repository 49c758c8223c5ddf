"""Features through the cache: the same values, computed once, and never stale."""

import shutil
from dataclasses import replace

import pytest
import torch

from cochsep.auditory.periphery import Periphery
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import plan_mixtures
from cochsep.errors import CacheError
from cochsep.features.feature_set import Frontend
from cochsep.settings import BankSettings, FeatureSettings, MixingSettings
from cochsep.store.cache import Cache
from cochsep.tasks.unvoiced import scoring
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.cached import FeatureStore, source_pitch, tracked_pitch, training_pitch
from cochsep.tasks.unvoiced.measures import as_row, find_truth
from cochsep.tasks.unvoiced.scoring import Scorer
from cochsep.tasks.unvoiced.settings import Data, UnvoicedSettings
from cochsep.tasks.unvoiced.units import StoredUnits
from tests.cli.sweeps import held

SETTINGS = UnvoicedSettings(bank=BankSettings(4), features=FeatureSettings(["pitch", "ams"]))


@pytest.fixture
def plans(corpus):
    return plan_mixtures(read_corpus([corpus]), MixingSettings(count=2), 0)


def gather(folder, plans, tracked=False, limit=None, **changes):
    analyser, cache = Analyser(replace(SETTINGS, **changes)), Cache(folder)
    source = tracked_pitch(analyser) if tracked else source_pitch()
    return StoredUnits(FeatureStore(analyser, cache), plans, source, None, limit), cache.computed


def test_stored_units_are_the_analysers_own(tmp_path, plans):
    analyser, features, labels = Analyser(SETTINGS), [], []
    for mixture in (plan.load() for plan in plans):
        truth = find_truth(analyser.bank, mixture.sources, praat=False)
        described = analyser(
            Frontend(Periphery(analyser.bank, mixture.waveform[None])), truth.pitch_hz[None]
        )
        features.append(described.features[:, described.frames])
        labels.append(truth.mask[:, described.frames[0]])
    features, labels = torch.cat(features, 1), torch.cat(labels, 1)
    units = gather(tmp_path, plans)[0].read([3, 1])
    assert torch.equal(units.features, features[[3, 1]])
    assert torch.equal(units.labels, labels[[3, 1]])

    few = gather(tmp_path, plans, limit=15)[0].read(range(4))
    places = torch.cdist(few.features[2], features[2], p=1).argmin(1)
    assert len(places.unique()) == 15
    assert torch.equal(few.features, features[:, places])
    assert torch.equal(few.labels, labels[:, places])


def test_each_entry_depends_only_on_its_own_settings(tmp_path, plans):
    everything = {"mixture", "truth", "track", "features-pitch", "features-ams"}

    def computed(**changes):
        return set(gather(tmp_path, plans, **changes)[1])

    assert computed() == everything
    assert computed(seed=1, svm=replace(SETTINGS.svm, C=9)) == set()
    assert computed(features=FeatureSettings(["ams", "gfcc"])) == {"features-gfcc"}
    assert computed(tracked=True) == {"track", "features-pitch"}
    assert "track" in computed(tracked=True, pitch=replace(SETTINGS.pitch, sharpness=5))
    assert computed(bank=BankSettings(4, 80.0)) == everything - {"mixture"}


def test_training_keeps_only_its_own_frames_and_reads_the_same_units(tmp_path, plans):
    everything, cache = gather(tmp_path / "all", plans)[0], Cache(tmp_path / "training")
    store = FeatureStore(Analyser(SETTINGS), cache)
    units = StoredUnits(store, plans, training_pitch(store.analyser))
    assert torch.equal(units.read(range(4)).features, everything.read(range(4)).features)
    assert cache.usage()["features-ams"][1] < Cache(tmp_path / "all").usage()["features-ams"][1]


def test_files_count_by_their_content(tmp_path, corpus, plans):
    gather(tmp_path, plans)
    copy = shutil.copytree(corpus, tmp_path / "copy")
    moved = plan_mixtures(read_corpus([copy]), MixingSettings(count=2), 0)
    assert not gather(tmp_path, moved)[1]
    shutil.copy2(moved[1].paths[0], moved[0].paths[0])
    assert gather(tmp_path, moved)[1]["features-ams"] == 1
    assert gather(tmp_path, [replace(plans[0], snr_db=3.0)])[1]["features-ams"] == 1


def test_damaged_or_deleted_entries_are_computed_again(tmp_path, plans):
    units, _ = gather(tmp_path, plans)
    expected = units.read(range(4)).features
    for path in tmp_path.rglob("features-ams/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert gather(tmp_path, plans)[1] == {"features-ams": 2}
    shutil.rmtree(tmp_path)
    assert torch.equal(units.read(range(4)).features, expected)


def test_a_mixture_that_another_job_is_on_is_left_until_last(tmp_path, plans):
    store, order = FeatureStore(Analyser(SETTINGS), Cache(tmp_path)), []
    with held(tmp_path / f"entries/locks/{store.mixture(plans[0]).plan_key}.lock") as other:
        for index, _ in store.each(plans, "Working"):
            order.append(index)
            other.kill()
    assert order == [1, 0]


def test_a_cache_that_cannot_be_written_is_named(tmp_path, plans):
    (tmp_path / "file").touch()
    with pytest.raises(CacheError, match="file: the cache cannot be written"):
        gather(tmp_path / "file", plans)


def scored(separator, plans, data=None, cache=None):
    return Scorer(separator.model.bank, plans[:1], data, cache).of_model(separator.model)


@pytest.mark.parametrize("reference", [False, True])
def test_cached_scores_are_the_separators(separator, tmp_path, plans, reference):
    def rows(scores):
        return [as_row(score) for score in scores]

    data = Data(corpus="speech", pitch={"salience": "reference"} if reference else None)
    expected = rows(scored(separator, plans, data))
    cold, warm = Cache(tmp_path), Cache(tmp_path)
    for cache in (cold, warm):
        found = rows(scored(separator, plans, data, cache))
        assert found == [pytest.approx(row, abs=1e-4) for row in expected]
    assert cold.computed
    assert not warm.computed


def test_long_mixtures_are_scored_in_chunks(bundled, tmp_path, plans, monkeypatch):
    monkeypatch.setattr(scoring, "_LONGEST_CACHED_S", 0.5)
    cache = Cache(tmp_path)
    (score,) = scored(bundled, plans, None, cache)
    assert as_row(score) == as_row(*scored(bundled, plans))
    assert set(cache.computed) == {"mixture"}
