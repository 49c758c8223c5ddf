"""The single-voice tracker, against Praat and against signals of known pitch."""

from itertools import product

import pytest
import torch

from cochsep.corpora.demo import CLIPS
from cochsep.formats.audio import read_speech
from cochsep.pitch.boersma import best_route, boersma_pitch
from cochsep.pitch.praat import reference_pitch
from tests.signals import RATE, harmonic, noise


def agreement_with_praat(recordings):
    """Give the share of frames with the same voicing and, if voiced, a pitch within 1 %."""
    ours = torch.cat([boersma_pitch(one[None])[0] for one in recordings])
    theirs = torch.cat([reference_pitch(one) for one in recordings])
    assert 0.2 < (theirs > 0).float().mean() < 0.9
    return ((ours - theirs).abs() <= 0.01 * theirs).float().mean()


@pytest.mark.parametrize("snr_db", [80, 10])
def test_it_agrees_with_praat_wherever_the_frames_fall(snr_db):
    clips = [read_speech(CLIPS / f"talker{number}.flac") for number in (1, 2)]
    clips = [one + one.std() * 10 ** (-snr_db / 20) * noise(len(one)).float() for one in clips]
    assert agreement_with_praat([one[:-cut] for one in clips for cut in (1, 54, 131)]) > 0.99


def test_it_agrees_with_praat_on_real_speech(recordings):
    paths = sorted((recordings / "speech/test").rglob("*.flac"))[::10]
    assert agreement_with_praat([read_speech(path) for path in paths]) > 0.99


@pytest.mark.parametrize("pitch_hz", [78.0, 123.4, 251.0, 490.0])
def test_it_finds_a_harmonic_tones_pitch(pitch_hz):
    found = boersma_pitch(harmonic(pitch_hz, 0.3)[None])[0]
    torch.testing.assert_close(
        found[2:-2], torch.full_like(found[2:-2], pitch_hz), rtol=2e-3, atol=0
    )


def test_padding_level_and_offset_change_nothing():
    speech = read_speech(CLIPS / "talker1.flac")[:20_077]
    batch = torch.full((2, 24_000), torch.nan)
    batch[0], batch[1, : len(speech)] = noise(24_000), 1e-4 * (speech + 0.3)
    alone, found = (
        boersma_pitch(speech[None])[0],
        boersma_pitch(batch, torch.tensor([24_000, 20_077])),
    )
    torch.testing.assert_close(found[1, : len(alone)], alone, rtol=1e-4, atol=0)
    assert alone.any()
    assert not found[0].any()
    assert not found[1, len(alone) :].any()


def test_a_voice_far_below_the_least_peak_is_silence():
    tones = torch.tensor([[1.0], [0.01]]) * torch.sin(
        2 * torch.pi * 150 * torch.arange(3200) / RATE
    )
    assert boersma_pitch(tones).any(1).tolist() == [True, True]
    assert boersma_pitch(tones, least_peak=torch.ones(2)).any(1).tolist() == [True, False]


@pytest.mark.parametrize("samples", [1, 160, 639, 3000])
def test_silence_of_any_length_has_no_pitch(samples):
    assert boersma_pitch(torch.zeros(1, samples)).tolist() == [[0] * (-(-samples // 160) + 1)]


@pytest.mark.parametrize("frames", [2, 3, 5, 7])
def test_the_route_is_the_best_of_all_paths(frames):
    steps = noise(4, frames - 1, 3, 3, seed=frames)
    paths = torch.tensor(list(product(range(3), repeat=frames)))
    totals = steps[:, torch.arange(frames - 1), paths[:, :-1], paths[:, 1:]].sum(-1)
    assert torch.equal(best_route(steps), paths[totals.argmax(1)])
