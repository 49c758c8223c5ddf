from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.mixing import mix, plan_mixtures, speakers_of
from cochsep.corpora.partition import partition_corpus, partition_premixed
from cochsep.corpora.premixed import read_premixed
from cochsep.errors import AudioError, CorpusError
from cochsep.settings import MixingSettings
from tests.signals import noise

CORPUS = {f"s{s}": [Path(f"s{s}/u{u}.wav") for u in range(3)] for s in range(40)}


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_timit_and_librispeech_trees_give_their_speakers(tmp_path):
    touch(
        tmp_path,
        *(f"TRAIN/DR1/FCJF0/{name}" for name in ("SA1.WAV", "SA1.WAV.wav", "SA1.PHN", "._SA2.WAV")),
    )
    touch(
        tmp_path,
        "clean/19/198/19-198-0000.flac",
        "clean/19/227/19-227-0001.flac",
        "test/dr2-maj/sa1.wav",
    )
    (tmp_path / "clean" / "loop").symlink_to(tmp_path)
    found = {speaker: len(paths) for speaker, paths in read_corpus([tmp_path]).items()}
    assert found == {"19": 2, "dr2maj": 1, "fcjf0": 1}


def test_one_person_in_two_copies_of_timit_is_one_speaker(tmp_path):
    touch(tmp_path, "a/DR1/FCJF0/SA1.WAV", "a/DR1/MDAB0/SA1.WAV", "b/dr1-fcjf0/sx37.flac")
    found = read_corpus([tmp_path / "a", tmp_path / "b"])
    assert {speaker: len(paths) for speaker, paths in found.items()} == {"fcjf0": 2, "mdab0": 1}


def test_links_into_a_data_store_count_as_the_files_would(tmp_path):
    links = {
        "ann/monday/1.wav": "blobs/a",
        "ann/friday/1.wav": "blobs/b",
        "ann/friday/again.wav": "blobs/b",
        "FCJF0/SA1.WAV": "c/c",
        "FCJF0/SA1.WAV.wav": "d/d",
    }
    touch(tmp_path, *links.values())
    for link, target in links.items():
        (tmp_path / "tree" / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / link).symlink_to(tmp_path / target)
    found = read_corpus([tmp_path / "tree"], 1)
    assert {name: {path.resolve().name for path in paths} for name, paths in found.items()} == {
        "ann": {"a", "b"},
        "fcjf0": {"c"},
    }
    assert len(found["ann"]) == 2


def test_folders_that_cannot_be_told_apart_are_refused(tmp_path):
    touch(tmp_path, "ann/monday/a.wav", "ann/friday/a.wav", "bob/monday/a.wav")
    with pytest.raises(CorpusError, match="speaker_level=1 or speaker_level=2"):
        read_corpus([tmp_path])
    with pytest.raises(CorpusError, match="same speaker"):
        read_corpus([tmp_path], 2)
    assert {speaker: len(paths) for speaker, paths in read_corpus([tmp_path], 1).items()} == {
        "ann": 2,
        "bob": 1,
    }


def test_a_premixed_folder_is_no_corpus_and_its_kind_can_be_chosen(tmp_path):
    touch(tmp_path, *(f"{part}/a.wav" for part in ("mix_both", "mix_clean", "s1", "s2")))
    with pytest.raises(CorpusError, match="mixtures="):
        read_corpus([tmp_path])
    kinds = [
        read_premixed(folder)[0].paths[0].parent.name
        for folder in (tmp_path, tmp_path / "mix_both")
    ]
    assert kinds == ["mix_clean", "mix_both"]


@pytest.mark.parametrize(("samples", "snr_db"), [(300, 0.0), (2000, -6.0)])
def test_second_source_is_looped_or_cut_and_set_to_the_snr(samples, snr_db):
    second = noise(samples, seed=1)
    mixture = mix(noise(1000) + 2, second, snr_db)
    assert 10 * np.log10(
        float(mixture.sources[0].var() / mixture.sources[1].var())
    ) == pytest.approx(snr_db, abs=1e-9)
    assert np.corrcoef(mixture.sources[1], np.resize(second, 1000))[0, 1] == pytest.approx(1)
    torch.testing.assert_close(mixture.waveform, mixture.sources.sum(0))
    assert mixture.waveform.abs().max() <= 0.9 + 1e-9


def test_a_silent_source_is_refused():
    with pytest.raises(AudioError, match="silent"):
        mix(noise(100), torch.zeros(100))


def test_plans_are_seeded_balanced_unique_and_extendable():
    plans = plan_mixtures(CORPUS, MixingSettings(count=2000), 3)
    assert plans[:50] == plan_mixtures(CORPUS, MixingSettings(count=50), 3)
    assert plans[:50] != plan_mixtures(CORPUS, MixingSettings(count=50), 4)
    assert all(plan.speakers[0] != plan.speakers[1] for plan in plans)
    assert set(Counter(plan.speakers[0] for plan in plans).values()) == {50}
    assert len({plan.id for plan in plans}) == 2000


@pytest.mark.parametrize("seed", range(4))
def test_corpus_partition_shares_no_speaker(seed):
    seen = {f"s{s}" for s in range(30)}
    parts = partition_corpus(CORPUS, MixingSettings(augment=1), 5, 0.05, seed, seen)
    assert (len(parts.training), len(parts.development)) == (475, 25)
    assert set(speakers_of(parts.development)).isdisjoint(seen | set(speakers_of(parts.training)))
    assert all(len({parts.folds[s] for s in plan.speakers}) == 1 for plan in parts.training)
    assert all(plan.augmentation_seed is None for plan in parts.development)


@pytest.mark.parametrize("seed", range(4))
def test_premixed_partition_shares_no_speaker_and_fills_every_fold(seed):
    parts = partition_premixed(
        plan_mixtures(CORPUS, MixingSettings(count=60), seed), 500, 5, 0.2, seed
    )
    assert parts.development
    assert set(speakers_of(parts.development)).isdisjoint(speakers_of(parts.training))
    pairs = {tuple(parts.folds[s] for s in plan.speakers) for plan in parts.training}
    assert pairs >= {(fold, fold) for fold in range(5)}


def test_speakers_are_read_from_librimix_and_wsj_names(tmp_path):
    names = ["19-198-0001_27-123349-0024", "01aa0101_0.06_401c020r_-0.06", "take1"]
    touch(tmp_path, *(f"{part}/{name}.wav" for part in ("Mix", "S1", "s2") for name in names))
    plans = read_premixed(tmp_path)
    assert [plan.speakers for plan in plans] == [("01a", "401"), ("19", "27"), ()]
    with pytest.raises(CorpusError, match="take1"):
        partition_premixed(plans, 500, 2, 0.1, 0)


@pytest.mark.parametrize("gain", ["6.9829e-05", "1E-5", "0", "2.25"])
def test_any_wsj_gain_leaves_the_speakers_readable(tmp_path, gain):
    touch(tmp_path, *(f"{p}/01fa010j_{gain}_40gc020a_-{gain}.wav" for p in ("mix", "s1", "s2")))
    assert read_premixed(tmp_path)[0].speakers == ("01f", "40g")


def test_whamr_is_scored_against_its_anechoic_talkers(tmp_path):
    parts = ("mix_both", "mix_clean", "mix_single", "s1", "s2")
    touch(
        tmp_path, "noise/a.wav", *(f"{p}_{r}/a.wav" for p in parts for r in ("anechoic", "reverb"))
    )

    def folders(name, **keys):
        return [path.parent.name for path in read_premixed(tmp_path / name, **keys)[0].paths]

    assert folders(".") == ["mix_clean_anechoic", "s1_anechoic", "s2_anechoic"]
    assert folders("mix_both_reverb") == ["mix_both_reverb", "s1_anechoic", "s2_anechoic"]
    assert folders("mix_single_reverb", talkers=[1, 2])[1:] == ["s1_anechoic", "noise"]
    with pytest.raises(CorpusError, match="one talker"):
        folders("mix_single_reverb")
    with pytest.raises(CorpusError, match="mixtures="):
        read_corpus([tmp_path])


def test_vctks_two_microphones_are_one_utterance(tmp_path):
    names = ("p225/p225_001_mic1", "p225/p225_001_mic2", "p225/p225_002_mic2", "s5/s5_001_mic1")
    touch(tmp_path, *(f"wav48_silence_trimmed/{name}.flac" for name in names))
    found = [path.stem for paths in read_corpus([tmp_path]).values() for path in paths]
    assert found == ["p225_001_mic1", "p225_002_mic2", "s5_001_mic1"]
