import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
import torch

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.mixing import plan_mixtures, speakers_of
from cochsep.corpora.pairs import match_utterances
from cochsep.corpora.partition import partition_corpus
from cochsep.errors import CorpusError
from cochsep.settings import MixingSettings
from cochsep.study.protocol import plan_protocol, read_speakers
from cochsep.tasks.unvoiced.settings import UnvoicedSettings
from tests.signals import RATE, talker

PAPER = UnvoicedSettings(mixing=MixingSettings(pairs=50))
TEST = MixingSettings(count=60, pairs=6)
SENTENCES = ["SA1", "SA2", "SI648", "SI1027", "SI1657", "SX37", "SX127", "SX217", "SX307", "SX397"]


def write(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(name))
    return root


def timit_name(number):
    return f"{'FM'[number % 2]}A{chr(65 + number // 26)}{chr(65 + number % 26)}0"


def timit(suffixes, prefix="TIMIT"):
    yield f"{prefix}/DOC/SPKRINFO.TXT"
    for number in range(124):
        home = f"{prefix}/{'TRAIN' if number < 108 else 'TEST'}/DR{1 + number % 8}"
        yield from (f"{home}/{timit_name(number)}/{s}{x}" for s in SENTENCES for x in suffixes)


def protocol(root, test_root=None, settings=PAPER, test=TEST):
    speakers = read_speakers([root], [test_root] if test_root else [], None, test, settings.seed)
    return plan_protocol(*speakers, settings, test)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    return write(tmp_path_factory.mktemp("ldc"), timit([".WAV", ".PHN"]))


@pytest.mark.parametrize("seed", range(3))
def test_timit_gives_the_papers_sets(shipped, seed):
    (training, development, folds), test = protocol(shipped, settings=replace(PAPER, seed=seed))
    sets = (training, development, test)
    assert [len(plans) for plans in sets] == [475, 25, 60]
    assert [len({plan.speakers for plan in plans}) for plans in sets] == [47, 3, 6]
    assert len(speakers_of([*training, *development, *test])) == 112
    assert all(folds[plan.speakers[0]] == folds[plan.speakers[1]] for plan in training)
    assert sorted(Counter(folds.values()).values()) == [18, 18, 18, 20, 20]
    assert {path.parts[-4] for plan in test for path in plan.paths} == {"TEST"}
    assert {path.parts[-4] for plan in [*training, *development] for path in plan.paths} == {
        "TRAIN"
    }
    assert len({path for plan in test for path in plan.paths}) == 120
    assert len({path for plan in training for path in plan.paths}) == 940


@pytest.mark.parametrize(
    ("suffixes", "case"), [([".WAV", ".WAV.wav"], str), ([".WAV", "_RIFF.WAV"], str.lower)]
)
def test_a_repacked_timit_gives_the_same_mixtures(shipped, tmp_path, suffixes, case):
    def names(root):
        parts, test = protocol(root)
        return [plan.id.lower() for plan in (*parts.training, *parts.development, *test)]

    assert names(write(tmp_path, map(case, timit(suffixes, "data")))) == names(shipped)


def test_sphere_files_named_wav_are_mixed(tmp_path):
    waves = {"FAAA0": talker(0, 0.2), "MAAB0": talker(1, 0.2)}
    for name, wave in waves.items():
        soundfile.write(tmp_path / f"{name}.WAV", wave.numpy(), RATE, "PCM_16", format="NIST")
    corpus = {name: [tmp_path / f"{name}.WAV"] for name in waves}
    (plan,) = plan_mixtures(corpus, MixingSettings(count=1, pairs=1), 0)
    assert plan.paths[0].read_bytes().startswith(b"NIST_1A")
    torch.testing.assert_close(plan.load().sources[0], waves[plan.speakers[0]], atol=4e-5, rtol=0)


def librispeech(subset, speakers):
    return [f"{subset}/{s}/7/{s}-7-{u:04}.flac" for s in speakers for u in range(4)]


def test_librispeech_tests_on_its_test_folders_or_else_on_a_seeded_choice(tmp_path):
    write(tmp_path, librispeech("train-clean-100", range(112)))
    parts, test = protocol(tmp_path)
    assert len(speakers_of([*parts.training, *parts.development, *test])) == 112
    assert speakers_of(protocol(tmp_path, settings=replace(PAPER, seed=1)).test) != speakers_of(
        test
    )
    write(tmp_path, librispeech("test-clean", range(900, 912)))
    for test_root in (None, tmp_path / "test-clean"):
        assert speakers_of(protocol(tmp_path, test_root).test) == list(map(str, range(900, 912)))


def test_shared_speakers_are_refused_under_another_name_too(shipped, tmp_path):
    others = [f"dr1-mzz{letter}0/sa1.flac" for letter in "abc"]
    sample = write(tmp_path / "sample", [*others, f"dr2-{timit_name(1).lower()}/sa1.flac"])
    with pytest.raises(CorpusError, match=r"share speakers \(maab0\)"):
        protocol(shipped, sample)
    heard = protocol(shipped).parts.training[0].paths[0]
    renamed = write(tmp_path / "renamed", ["ann/a.wav", "bob/a.wav"])
    (renamed / "bob" / "a.wav").write_bytes(heard.read_bytes())
    with pytest.raises(CorpusError, match="same recording"):
        protocol(shipped, renamed, test=MixingSettings(count=1, pairs=1))


def test_a_small_corpus_is_refused_with_the_keys_that_fit_it(tmp_path):
    write(tmp_path, librispeech("small", range(16)))
    test, small = MixingSettings(count=8, pairs=2), MixingSettings(count=40, pairs=6)
    with pytest.raises(CorpusError, match=r"mixing\.pairs=50 needs 100 .* 12 for training"):
        protocol(tmp_path, test=test)
    settings = replace(PAPER, mixing=small)
    with pytest.raises(CorpusError, match=r"test\.count=33 .* Lower it to 32"):
        protocol(tmp_path, settings=settings, test=replace(test, count=33))
    with pytest.raises(CorpusError, match=r"mixing\.pairs must be at least 6"):
        protocol(tmp_path, settings=replace(PAPER, mixing=replace(small, pairs=5)), test=test)
    parts, tested = protocol(tmp_path, settings=settings, test=test)
    assert (len(parts.training), len(parts.development), len(tested)) == (38, 2, 8)


@pytest.mark.parametrize(("first", "second"), [(1, 1), (2, 4), (4, 6), (5, 3), (6, 6)])
def test_a_pair_makes_every_different_mixture_once(first, second):
    corpus = {s: [Path(f"{s}{u}") for u in range(n)] for s, n in (("a", first), ("b", second))}
    found = [paths for _, paths in match_utterances(corpus, [("a", "b")], 0)]
    assert sorted(found) == [(a, b) for a in corpus["a"] for b in corpus["b"]]


def test_development_takes_more_pairs_when_speakers_have_few_recordings():
    corpus = {f"s{s}": [Path(f"s{s}/{u}") for u in range(2)] for s in range(20)}
    parts = partition_corpus(corpus, MixingSettings(count=100, pairs=10), 2, 0.1, 0)
    assert (len(parts.development), len(speakers_of(parts.development))) == (10, 6)
    assert len({plan.paths for plan in parts.training}) == len(parts.training) == 28


def test_a_bad_file_changes_no_speaker_and_no_recording(corpus, tmp_path):
    root = shutil.copytree(corpus, tmp_path / "corpus")
    arguments = [root], [], None, MixingSettings(pairs=1), 0
    clean, corpus_check = read_speakers(*arguments), CorpusCheck()
    write(root, ["voice0/bad.wav", "other/bad.wav"])
    assert read_speakers(*arguments, corpus_check.speakers) == clean
    assert corpus_check.record()["files_left_out"] == 2
