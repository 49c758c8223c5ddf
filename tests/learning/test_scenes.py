import math
from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import soundfile
import torch

from cochsep.corpora.augmentation import limit_band
from cochsep.corpora.corpus import read_corpus
from cochsep.formats.audio import read_speech
from cochsep.learning.scenes import SCENE_SAMPLES, Scenes
from cochsep.learning.speech_pool import SpeechPool, corpora_of
from cochsep.settings.refiner import SceneSettings
from tests.signals import RATE, noise, talker

PLAIN = SceneSettings(0, 0, 0, 0, 0, 0, 0)
ROOM = noise(4000).float() * torch.exp(-torch.arange(4000) / 1000)


@pytest.fixture(scope="module")
def scenes(corpus):
    speech = read_corpus([corpus])

    def make(talkers=1, minutes=1, **changes):
        pool = SpeechPool(speech, corpora_of(speech, [corpus]), minutes)
        return Scenes(pool, [noise(RATE).float()], [ROOM], replace(PLAIN, **changes), talkers)

    return make


def test_a_batch_depends_on_the_generator_and_not_on_what_is_in_memory(scenes):
    keys = {"reverberant_share": 0.5, "narrow_share": 0.5, "turns_share": 0.5}
    roomy, bare = scenes(2, 1, **keys), scenes(2, 0, **keys)
    roomy.draw(2, Random(5))
    first, second = (one.draw(4, Random(0)) for one in (roomy, bare))
    assert first.talkers.shape == (4, 2, SCENE_SAMPLES)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert not bare.speech._held


def test_the_noise_has_the_level_that_was_asked_for(scenes):
    batch = scenes(lowest_snr_db=20, highest_snr_db=20).draw(6, Random(0))
    torch.testing.assert_close(batch.noise.square().mean(1), torch.full((6,), 0.01))
    assert torch.equal(batch.talkers, batch.dry)
    assert not scenes(clean_share=1).draw(1, Random(0)).noise.any()
    assert not scenes(silent_share=1).draw(1, Random(0)).talkers.any()


def test_an_origin_says_where_the_speech_lies(scenes):
    for seed in range(4):
        scene, (origin,) = scenes(clean_share=1).scene(Random(seed))
        times_s = origin.start_s + origin.speed * torch.arange(SCENE_SAMPLES) / RATE
        inside = (times_s > 0) & (times_s < len(read_speech(origin.recording)) / RATE)
        power = scene.dry[0].square()
        assert power[~inside].sum() < 1e-4 * power.sum()
        assert power[inside].mean() == pytest.approx(1, abs=0.1)


def test_a_room_adds_echoes_and_a_channel_removes_the_top(scenes):
    wet = scenes(reverberant_share=1, clean_share=1).draw(1, Random(0))
    assert (wet.talkers - wet.dry).std() > 0.5 * wet.dry.std()
    narrow = scenes(narrow_share=1).draw(3, Random(0)).mixture
    power = torch.fft.rfft(narrow * torch.hann_window(SCENE_SAMPLES)).abs().square()
    assert (power[:, -500:].sum(1) < 1e-4 * power.sum(1)).all()


def test_some_telephones_leave_no_trace_of_a_fundamental_and_some_do():
    window = torch.hann_window(RATE)
    tones = window * torch.sin(
        2 * math.pi * torch.tensor([[140], [1000]]) * torch.arange(RATE) / RATE
    )
    gains = torch.stack([limit_band(tones, Random(n)).norm(dim=1) for n in range(60)])
    low, middle = (gains / tones.norm(dim=1)).T
    torch.testing.assert_close(middle, torch.ones(60), atol=1e-3, rtol=0)
    assert min((low < 1e-4).sum(), ((low > 1e-3) & (low < 0.5)).sum(), (low > 0.99).sum()) >= 3


def test_talkers_may_be_alone_or_take_turns(scenes):
    assert not scenes(2, solo_share=1).draw(1, Random(0)).talkers[0, 1].any()
    first, second = scenes(2, turns_share=1).draw(1, Random(0)).dry[0]
    assert not second[:4000].any()
    assert not first[-4000:].any()


def test_padding_in_premixed_sources_never_makes_a_silent_talker(tmp_path):
    speech = {str(n): [tmp_path / f"{n}.wav"] for n in range(2)}
    for n, (path,) in enumerate(speech.values()):
        soundfile.write(path, torch.cat([talker(n, 0.5), torch.zeros(120_000)]).numpy(), RATE)
    padded = Scenes(SpeechPool(speech, [[*speech]], 1), [], [], PLAIN, 2)
    assert (padded.draw(8, Random(0)).talkers.std(2) > 0.1).all()


def test_speakers_come_from_one_corpus_which_counts_by_the_root_of_its_size(tmp_path):
    sizes = {"big": 36, "small": 4}
    speech = {f"{name}{i}": [tmp_path / "x.wav"] for name in sizes for i in range(sizes[name])}
    rows = [f"{name}-{i}\t{name}" for name in sizes for i in range(sizes[name])]
    (tmp_path / "speakers.tsv").write_text("\n".join(["speaker\tcorpus", *rows]))
    pool, rng = SpeechPool(speech, corpora_of(speech, [tmp_path]), 0), Random(0)
    pairs = Counter(tuple(name[0] for name in pool.speakers(2, rng)) for _ in range(2000))
    assert set(pairs) == {("b", "b"), ("s", "s")}
    assert pairs["s", "s"] == pytest.approx(500, abs=3 * math.sqrt(2000 * 3 / 16))
