"""The guard against testing on training data."""

import json
import shutil
from pathlib import Path
from random import Random

import pytest
import soundfile

from cochsep.corpora.augmentation import narrow_band
from cochsep.corpora.leakage.audio_fingerprints import AudioFingerprints, audio_fingerprints
from cochsep.corpora.leakage.overlap import describe_noises, development_heard, find_overlap
from cochsep.corpora.leakage.speakers import corpus_of, stages_of
from cochsep.corpora.mixing import Pairing, describe_mixtures
from cochsep.corpora.noises import excerpt, fingerprint
from cochsep.corpora.noisy import NoisyPairing, Utterance
from cochsep.corpora.premixed import Premixed
from cochsep.errors import CorpusError
from cochsep.store.model_folder import CARD, PRETRAINED, bundled, read_card
from tests.signals import RATE, harmonic, noise, talker

UNHEARD, UNKNOWN = [], None


@pytest.fixture
def pair(tmp_path):
    """Plan a mixture of two files, each given as its speaker, its name and its sound's seed."""

    def plan(*files, premixed=False):
        speakers, names, seeds = zip(*files, strict=True)
        paths = tuple(tmp_path / f"{name}.wav" for name in names)
        for path, seed in zip(paths, seeds, strict=True):
            soundfile.write(path, talker(seed, 1.0).numpy(), RATE)
        if premixed:
            return Premixed("id", speakers * all(speakers), (paths[0], *paths))
        return Pairing("id", speakers, paths, 0.0)

    return plan


@pytest.fixture
def readers(pair):
    plan = pair(("441", "441-128982-0000", 1), ("19", "19-198-0001", 2))
    return {"training": describe_mixtures([plan])}


def speakers(data, plan):
    return find_overlap(data, [plan]).record()["speakers_heard_in_training"]


@pytest.mark.parametrize("seed", range(4))
def test_a_recording_is_known_when_cut_scaled_and_resampled_and_no_other_is(seed):
    marks = AudioFingerprints([audio_fingerprints(talker(other, 4) for other in range(4))])
    assert -0.1 * narrow_band(talker(seed, 4)[Random(seed).randrange(RATE) :]) in marks
    assert talker(seed + 4, 4) not in marks


def test_silence_and_a_steady_tone_are_not_marked():
    assert audio_fingerprints([0 * noise(RATE), noise(1), harmonic(125, 2)]) == ""


@pytest.mark.parametrize(
    ("speaker", "name", "corpus"),
    [
        ("441", "441-128982-0000.flac", "librispeech"),
        ("27", "19-198-0001_27-123349-0024", "librispeech"),
        ("441", "22ho010a_1.5_441c0201_-1.5", "wsj0"),
        ("441", "441-441c0201_22h-22ho010a", "wsj0"),
        ("dr1fcjf0", "sa1", "timit"),
        ("vctkp225", "a", "vctk"),
        ("441", "take1", "other"),
    ],
)
def test_names_tell_the_corpus(speaker, name, corpus):
    assert corpus_of(speaker, name) == corpus


def test_a_speaker_is_known_within_a_corpus_and_a_namesake_is_not(pair, readers):
    other = "22h", "22ho010a", 4
    assert speakers(readers, pair(("441", "441-9-0007", 3), other)) == ["441"]
    assert speakers(readers, pair(("441", "441c0201", 3), other)) == UNHEARD
    assert speakers(readers, pair(("441", "take", 3), other)) is UNKNOWN


@pytest.mark.parametrize("names", [("", ""), ("mix", "snr")])
def test_names_that_are_hidden_or_misread_prove_nothing_but_content_does(pair, readers, names):
    fresh = pair((names[0], "a", 3), (names[1], "b", 4), premixed=True)
    assert speakers(readers, fresh) is UNKNOWN
    overlap = find_overlap(readers, [pair((names[0], "a", 3), (names[1], "b", 1), premixed=True)])
    assert [Path(name).name for name in overlap.found["recordings"]] == ["b.wav"]
    with pytest.raises(CorpusError, match="allow_heard"):
        overlap.report(allowed=False)


def test_a_users_own_names_are_compared_with_each_other(pair):
    data = {"training": describe_mixtures([pair(("ann", "a", 1), ("bob", "b", 2))])}
    assert speakers(data, pair(("cy", "c", 3), ("di", "d", 4))) == UNHEARD
    assert speakers(data, pair(("ann", "c", 3), ("di", "d", 2))) == ["ann", "di"]


def test_development_speakers_are_checked_by_content_too(pair, readers):
    renamed = [pair(("ann", "a", 1), ("bob", "b", 3))]
    assert development_heard(readers | {"development": describe_mixtures(renamed)}, renamed) == [
        "ann"
    ]


def test_a_card_without_marks_never_vouches_for_a_test(pair):
    wsj = pair(("441", "441c0201", 3), ("22h", "22ho010a", 4))
    numbered = {"network": {"speakers": ["441", "1040"]}}
    assert set(find_overlap(numbered, [wsj]).record()["unchecked"]) == {"speakers", "recordings"}
    assert speakers(numbered, wsj) is UNKNOWN
    assert speakers(numbered, pair(("441", "a", 3), ("7", "b", 4))) == ["441"]
    assert speakers({"base": {"data": {"training": {"speakers": ["441", "01a"]}}}}, wsj) == ["441"]


def test_a_heard_noise_is_known_from_an_excerpt_and_by_an_early_card_when_whole(pair):
    hum = noise(5 * RATE, dtype=talker(0).dtype)
    utterance = Utterance("ann", pair(("ann", "a", 1), ("bob", "b", 2)).paths[0], Path())

    def noises(stage, sound):
        plan = NoisyPairing("id", utterance, sound, 0.0, 0, "new.wav")
        record = find_overlap({"network": {"speakers": []} | stage}, [plan]).record()
        return record["noises_heard_in_training"]

    marked, early = describe_noises({"hum": hum}), {"noises": {"hum": fingerprint(hum)}}
    part = 0.2 * excerpt(hum, 2 * RATE, Random(0))
    assert (noises(marked, part), noises(marked, hum.flip(0))) == (["new.wav"], UNHEARD)
    assert (noises(early, hum), noises(early, part)) == (["new.wav"], UNKNOWN)


def test_a_trained_model_refuses_its_corpus_under_other_names(cochsep, corpus, paper_model):
    for folder in corpus.iterdir():
        shutil.copytree(folder, f"renamed/other{folder.name}")
    keys = ["evaluate", "corpus=renamed", f"model={paper_model}", "mixing.count=1", "output=out"]
    assert "share speakers (othervoice" in cochsep(*keys).err
    assert "This is no test" in cochsep(*keys, "allow_heard=true").out
    assert json.loads(Path("out/scores.json").read_text())["recordings_heard_in_training"]
    assert read_card(paper_model)["development_heard"] == UNHEARD


@pytest.mark.parametrize("name", sorted(path.parent.name for path in PRETRAINED.glob(f"*/{CARD}")))
def test_every_stage_of_a_bundled_model_can_be_checked(name):
    stages = list(stages_of(read_card(PRETRAINED / name)["data"]))
    # A fingerprint is kept once, so a stage that only heard earlier recordings again has none.
    marked = {speaker for stage in stages if stage["marks"] for speaker in stage["speakers"]}
    for stage in stages:
        assert marked.issuperset(stage["speakers"])
        assert sorted(stage["corpora"]) == stage["speakers"]
        assert stage.get("noise_marks") or not stage.get("noises")


def test_the_bundled_model_knows_its_own_speech(recordings):
    data = read_card(bundled("unvoiced"))["data"]
    folders = (recordings / "speech/train" / name for name in data["network"]["speakers"])
    first, second, *_ = (min(folder.iterdir()) for folder in folders if folder.exists())
    assert speakers(data, Pairing("id", ("a", "b"), (first, second), 0.0)) == ["a", "b"]


def stored(folder, kind, hum, echo=0.0):
    """Write a mixture of two talkers in noise, as WHAM! and WHAMR! do."""
    first, second = (talker(seed, 3.0) for seed in (5, 6))
    sounds = {kind: first + second + hum + echo * first.roll(800), "s1": first, "s2": second}
    for name, sound in (sounds | ({"noise": hum} if echo else {})).items():
        (folder / name).mkdir(parents=True)
        soundfile.write(folder / name / "a.wav", sound.numpy(), RATE, "FLOAT")
    return Premixed("a", (), tuple(folder / name / "a.wav" for name in sounds))


@pytest.mark.parametrize(("kind", "echo"), [("mix_both", 0.0), ("mix_both_reverb", 0.9)])
def test_a_noise_that_is_already_in_a_mixture_is_known_in_both_directions(tmp_path, kind, echo):
    hum = 0.01 * noise(3 * RATE, dtype=talker(0).dtype)
    sounds = {"same": hum, "other": hum.flip(0), "none": 0 * hum}
    plans = {name: stored(tmp_path / name, kind, one, echo) for name, one in sounds.items()}
    for stage in (
        {"speakers": []} | describe_noises({"n": hum}),
        describe_mixtures([plans["same"]]),
    ):
        records = [find_overlap({"training": stage}, [plan]).record() for plan in plans.values()]
        assert [r["noises_heard_in_training"] for r in records] == [["the noise in a"], [], []]


def test_a_sound_that_could_lie_between_two_marks_is_not_called_unheard(pair, readers):
    def recordings(*files):
        return find_overlap(readers, [pair(*files)]).record()["recordings_heard_in_training"]

    assert recordings(("ann", "a", 3), ("bob", "b", 4)) is UNKNOWN
    assert recordings(("7", "7-1-0001", 3), ("8", "8-1-0001", 4)) == UNHEARD
