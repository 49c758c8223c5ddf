import math
from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import soundfile
import torch

from cochsep.corpora.augmentation import WHOLE_BAND, limit_band, through_codec
from cochsep.corpora.corpus import read_corpus
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.rooms import place_in
from cochsep.formats.audio import read_speech
from cochsep.pitch.praat import reference_pitch
from cochsep.runtime.nested import stacked
from cochsep.scenes.generator import SCENE_SAMPLES, Scenes
from cochsep.scenes.rendering import RUN_UP_SAMPLES, played, render
from cochsep.scenes.speech_pool import SpeechPool, corpora_of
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
    assert render(first).talkers.shape == (4, 2, SCENE_SAMPLES)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert not bare.speech._held


def test_a_pool_that_workers_have_filled_gives_the_same_scenes(scenes, monkeypatch):
    for module in ("cochsep.runtime.prefetch", "cochsep.scenes.speech_pool"):
        monkeypatch.setattr(f"{module}.worker_count", lambda _: 2)
    expected, filled = scenes(2).draw(4, Random(0)), scenes(2).loaded(torch.device("cpu"))
    monkeypatch.setattr("cochsep.scenes.speech_pool.read_clip", None)
    torch.testing.assert_close(filled.draw(4, Random(0)), expected, atol=0, rtol=0)


def test_the_noise_has_the_level_that_was_asked_for(scenes):
    batch = render(scenes(lowest_snr_db=20, highest_snr_db=20).draw(6, Random(0)))
    torch.testing.assert_close(batch.noise.square().mean(1), torch.full((6,), 0.01))
    assert not render(scenes(clean_share=1).draw(1, Random(0))).noise.any()
    assert not render(scenes(silent_share=1).draw(1, Random(0))).talkers.any()


@pytest.mark.parametrize("hz", [300, 2500])
def test_a_tone_is_played_at_the_integral_of_its_swinging_speed(scenes, hz):
    spec = scenes(clean_share=1).draw(1, Random(0))
    tone = torch.sin(2 * math.pi * hz / RATE * torch.arange(spec.speech.shape[-1]).double())
    pace = torch.tensor([[[1.1, 0.04, 2 * math.pi / RATE, 1.0]]])
    spec = spec._replace(speech=tone[None, None], pace=pace, voices=0 * spec.voices)
    middles = torch.arange(RUN_UP_SAMPLES + SCENE_SAMPLES).double() - 0.5
    speeds = 1.1 * (1 + 0.04 * torch.cos(2 * math.pi / RATE * middles + 1))
    expected = torch.sin(2 * math.pi * hz / RATE * (speeds.cumsum(0) - speeds[0]))[RUN_UP_SAMPLES:]
    torch.testing.assert_close(render(spec).talkers[0, 0].double(), expected, atol=0.01, rtol=0)
    torch.testing.assert_close(played(pace, middles)[1][0, 0], speeds)


@pytest.mark.parametrize("speed", [0.86, 1.16])
def test_white_noise_fills_the_band_once_at_any_speed(scenes, speed):
    spec = scenes(clean_share=1).draw(1, Random(0))
    spec = spec._replace(
        speech=noise(spec.speech.shape[-1]).view_as(spec.speech),
        pace=torch.tensor([[[speed, 0, 1, 0]]]),
        voices=0 * spec.voices,
    )
    power = torch.fft.rfft(render(spec).talkers[0, 0]).abs().square()[:15_600].view(10, -1)
    assert (power.mean(1) / power.mean() - 1).abs().max() < 0.15


def test_an_origin_says_where_the_speech_lies(scenes):
    for seed in range(4):
        spec, (origin,) = scenes(clean_share=1).spec(Random(seed))
        times_s, length_s = origin.times_s[:-1], len(read_speech(origin.recording)) / RATE
        power = render(stacked([spec])).talkers.view(-1, 160).square().mean(1)
        assert power[(times_s < -0.02) | (times_s > length_s + 0.01)].sum() < 1e-4 * power.sum()
        assert power[(times_s > 0) & (times_s < length_s)].mean() == pytest.approx(1, abs=0.1)


def test_a_scenes_pitch_is_the_one_that_praat_finds_in_its_sound():
    speech = {str(n): [CLIPS / f"talker{n}.flac"] for n in (1, 2)}
    pools = (SpeechPool(speech, [[*speech]], minutes, pitched=True) for minutes in (1, 0))
    clean = replace(PLAIN, clean_share=1)
    spec, unheld = (Scenes(pool, [], [], clean, 2).draw(4, Random(0)) for pool in pools)
    assert torch.equal(spec.pitch_hz, unheld.pitch_hz)
    given = spec.pitch_hz.flatten(0, 1)
    found = torch.stack([reference_pitch(one) for one in render(spec).talkers.flatten(0, 1)])
    both = (given > 0) & (found > 0)
    assert (given / found - 1)[both].abs().median() < 0.005
    late, on_time, early = (((given > 0) == (found > 0).roll(n, 1)).sum() for n in (-1, 0, 1))
    assert on_time > max(late, early, 0.93 * given.numel())


def test_a_room_adds_echoes_and_a_channel_removes_the_top(scenes):
    spec = scenes(reverberant_share=1, clean_share=1).draw(1, Random(0))
    wet = render(spec).talkers
    dry = render(spec._replace(places=place_in(None, Random(0))[None, None])).talkers
    assert (wet - dry).std() > 0.5 * dry.std()
    spec = scenes(narrow_share=1).draw(3, Random(0))
    narrow, wide = (
        torch.fft.rfft(render(one).mixture * torch.hann_window(SCENE_SAMPLES))[:, -500:].norm(dim=1)
        for one in (spec, spec._replace(band=torch.tensor([WHOLE_BAND])))
    )
    assert (narrow < 0.1 * wide).all()


def test_mu_law_adds_the_noise_that_theory_gives_and_no_delay():
    tone = torch.sin(0.37 * torch.arange(RATE + 1.0)) * torch.hann_window(RATE + 1)
    error = through_codec(tone, "ULAW") - tone
    # Eight bits of mu-law give 6.02 * 8 + 4.77 - 20 log10(ln 256) = 38 dB.
    assert 20 * (tone.norm() / error.norm()).log10() == pytest.approx(38, abs=2)


def test_a_coded_scene_keeps_its_level_and_has_nothing_above_a_telephones_band(scenes):
    scene = render(scenes(coded_share=1, lowest_snr_db=20, highest_snr_db=20).draw(4, Random(0)))
    torch.testing.assert_close(scene.noise.square().mean(1), torch.full((4,), 0.01))
    power = torch.fft.rfft(scene.mixture * torch.hann_window(SCENE_SAMPLES)).abs().square()
    # Faster play moves the band's edge up to 4.9 kHz, and slower play mirrors nothing into it.
    assert (power[:, power.shape[1] * 2 // 3 :].sum(1) < 1e-4 * power.sum(1)).all()


def test_spoken_voices_swing_in_speed_and_sung_ones_keep_it(scenes):
    spoken, sung = (scenes(sung_share=share).draw(4, Random(0)).pace for share in (0, 1))
    samples = torch.arange(SCENE_SAMPLES).double()
    assert (played(spoken, samples)[1].diff().abs().amax(-1) > 0).all()
    assert not played(sung, samples)[1].diff().any()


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
    assert not render(scenes(2, solo_share=1).draw(1, Random(0))).talkers[0, 1].any()
    first, second = render(scenes(2, turns_share=1).draw(1, Random(0))).talkers[0].abs()
    assert second[:4000].max() < 1e-4 * second.max()
    assert first[-4000:].max() < 1e-4 * first.max()


def test_padding_in_premixed_sources_never_makes_a_silent_talker(tmp_path):
    speech = {str(n): [tmp_path / f"{n}.wav"] for n in range(2)}
    for n, (path,) in enumerate(speech.values()):
        soundfile.write(path, torch.cat([talker(n, 0.5), torch.zeros(120_000)]).numpy(), RATE)
    padded = Scenes(SpeechPool(speech, [[*speech]], 1), [], [], PLAIN, 2)
    assert (render(padded.draw(8, Random(0))).talkers.std(2) > 0.1).all()


def test_speakers_come_from_one_corpus_which_counts_by_the_root_of_its_size(tmp_path):
    sizes = {"big": 36, "small": 4}
    speech = {f"{name}{i}": [tmp_path / "x.wav"] for name in sizes for i in range(sizes[name])}
    rows = [f"{name}-{i}\t{name}" for name in sizes for i in range(sizes[name])]
    (tmp_path / "speakers.tsv").write_text("\n".join(["speaker\tcorpus", *rows]))
    pool, rng = SpeechPool(speech, corpora_of(speech, [tmp_path]), 0), Random(0)
    pairs = Counter(tuple(name[0] for name in pool.speakers(2, rng)) for _ in range(2000))
    assert set(pairs) == {("b", "b"), ("s", "s")}
    assert pairs["s", "s"] == pytest.approx(500, abs=3 * math.sqrt(2000 * 3 / 16))
