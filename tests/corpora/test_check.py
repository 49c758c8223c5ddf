"""A bad file costs only itself, and a long one comes in pieces."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from cochsep.corpora.check import LONGEST_S, CorpusCheck, Survey, pieces
from cochsep.corpora.clips import read_clip
from cochsep.corpora.mixing import Pairing
from cochsep.corpora.noises import read_noises
from cochsep.corpora.noisy import cut_utterances, read_labelled_corpus
from cochsep.corpora.premixed import premixed_for_test, premixed_for_training
from cochsep.errors import CorpusError
from cochsep.formats.labels import stops_of
from cochsep.store.cache import Cache
from tests.signals import RATE, noise


def write(path, wave, rate=RATE, subtype="FLOAT"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.asarray(wave), rate, subtype)
    return Path(path)


@pytest.fixture
def spoiled(corpus, tmp_path):
    """The corpus, with six bad files added."""
    root = shutil.copytree(corpus, tmp_path / "spoiled")
    whole = (root / "voice0/take0.flac").read_bytes()
    (root / "voice0/empty.mp3").touch()
    (root / "voice1/cut.flac").write_bytes(whole[: len(whole) * 3 // 4])
    (root / "voice2/gone.wav").symlink_to("nowhere.wav")
    write(root / "voice3/offset.wav", np.full(8000, 0.1), 44_100)
    write(root / "voice4/nan.wav", [0.1, -0.1, np.nan])
    dither = np.random.default_rng(0).integers(-1, 2, 8000, np.int16)
    write(root / "mute/dither.wav", dither, subtype="PCM_16")
    return root


@pytest.mark.parametrize(
    ("keys", "result", "same"),
    [
        ("mix mixing.count=9", "run.json", None),
        ("evaluate mixing.count=1", "scores.json", "hit_fa"),
        (
            "train recipe=paper bank.channels=3 features=gfcc mixing.count=3 svm.C=1 svm.gamma=1",
            "model.json",
            "id",
        ),
    ],
)
def test_a_job_gives_what_it_would_without_the_bad_files(
    cochsep, corpus, spoiled, keys, result, same
):
    cochsep(*keys.split(), f"corpus={corpus}", "output=clean")
    outcome = cochsep(*keys.split(), f"corpus={spoiled}", "output=bad")
    assert outcome.status == 0, outcome.err
    clean, bad = (json.loads(Path(name, result).read_text()) for name in ("clean", "bad"))
    assert (clean["files_left_out"], bad["files_left_out"]) == (0, 6)
    named = [one["file"] for one in json.loads(Path("bad/run.json").read_text())["left_out"]]
    assert {Path(name).stem for name in named} == {
        "empty",
        "cut",
        "gone",
        "offset",
        "nan",
        "dither",
    }
    assert all(name in outcome.err for name in named)
    if same:
        assert bad[same] == clean[same]
    else:
        assert {p.name for p in Path("bad/s1").iterdir()} == {
            p.name for p in Path("clean/s1").iterdir()
        }


def test_files_are_decoded_once_until_they_change(tmp_path):
    path, cache = write(tmp_path / "a.wav", noise(800)), Cache(tmp_path / "cache")
    assert [len(CorpusCheck(cache).audible([path])) for _ in range(2)] == [1, 1]
    assert cache.computed == {"surveys": 1}
    write(path, np.zeros(801))
    with pytest.raises(CorpusError, match=r"a\.wav: is silent"):
        CorpusCheck(cache).speakers({"ann": [path]}, least=1)


def test_a_premixed_set_loses_only_its_faulty_mixtures(tmp_path):
    names = ["a-1_b-1", "lost-1_b-1", "short-1_b-1", "silent-1_b-1", "unnamed"]
    for name in names:
        for part in ("mix", "s1", "s2"):
            write(tmp_path / part / f"{name}.wav", noise(800))
    (tmp_path / "s1/lost-1_b-1.wav").unlink()
    write(tmp_path / "s2/short-1_b-1.wav", noise(700))
    write(tmp_path / "s2/silent-1_b-1.wav", np.zeros(800))
    test, training = CorpusCheck(), CorpusCheck()
    assert [plan.id for plan in premixed_for_test(tmp_path, test)] == [names[0], *names[3:]]
    assert [plan.id for plan in premixed_for_training(tmp_path, training)] == names[:1]
    assert (len(test.left_out), len(training.left_out)) == (2, 4)


def test_a_talker_who_starts_after_the_other_has_ended_is_still_mixed(tmp_path):
    late = torch.cat([torch.zeros(900), noise(900)])
    paths = write(tmp_path / "a.wav", noise(800, seed=1)), write(tmp_path / "b.wav", late)
    sources = Pairing("id", ("a", "b"), paths, 0.0).load().sources
    assert np.corrcoef(sources[1], late[900:1700])[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(20))
def test_pieces_cover_any_length_and_none_is_long_or_tiny(seed):
    duration_s = LONGEST_S * (1 + 10 ** np.random.default_rng(seed).uniform(-5, 3))
    cut = [piece for (piece,) in pieces({Path("a.wav"): Survey(duration_s, RATE, [])})]
    assert [0, *(piece.end_s for piece in cut)] == [*(piece.start_s for piece in cut), duration_s]
    assert all(LONGEST_S / 3 < piece.end_s - piece.start_s <= LONGEST_S for piece in cut)


def test_a_long_recording_is_cut_with_its_labels_and_without_its_silence(tmp_path):
    wave = noise(40 * RATE, dtype=torch.float32)
    wave[16 * RATE - 1 : 24 * RATE] = 0
    write(tmp_path / "ann/long.wav", wave)
    edges = [round(s * RATE) for s in (0, 1, 1.1, 7.9, 8.1, 33, 33.1, 40)]
    labels = zip(edges, edges[1:], ["h#", "p", "aa", "t", "aa", "k", "h#"], strict=False)
    (tmp_path / "ann/long.phn").write_text("".join(f"{a} {b} {n}\n" for a, b, n in labels))
    utterances = cut_utterances(read_labelled_corpus([tmp_path]), CorpusCheck())
    parts, phones = zip(*(one.read() for one in utterances), strict=True)
    assert max(map(len, parts)) <= LONGEST_S * RATE
    assert torch.cat(parts).equal(torch.cat([wave[: 16 * RATE], wave[24 * RATE :]]))
    stops = [[(stop.name, round(stop.start_s, 3)) for stop in stops_of(one)] for one in phones]
    assert stops == [[("p", 1), ("t", 7.9)], [], [], [("k", 1)]]


def test_a_long_mixture_is_cut_at_the_same_places_as_its_sources(tmp_path):
    sources = noise(2, 17 * 8000 + 1, dtype=torch.float32)
    for part, wave in zip(("s1", "s2", "mix"), (*sources, sources.sum(0)), strict=True):
        write(tmp_path / part / "a-1_b-1.wav", wave, 8000)
    plans = premixed_for_training(tmp_path, CorpusCheck())
    assert len({plan.id for plan in plans}) == 3
    assert sum(len(read_clip(plan.paths[0])) for plan in plans) == 17 * RATE + 2
    torch.testing.assert_close(plans[1].load().waveform, plans[1].load().sources.sum(0))


def test_a_long_noise_gives_training_a_bounded_share(tmp_path, monkeypatch):
    monkeypatch.setattr("cochsep.corpora.noises._MOST_PIECES", 2)
    write(tmp_path / "long.wav", noise(32 * RATE))
    lengths = [len(read_noises(tmp_path, cut=cut)["long.wav"]) for cut in (False, True)]
    assert lengths == [32 * RATE, 16 * RATE]
