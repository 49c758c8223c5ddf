"""The fitted tracker: its measurements, its counting, and what a model stores of it."""

import math

import pytest
import torch
import torch.nn.functional as F

from cochsep import CochsepError, Separator
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.pitch.fitted.evidence import FrontEnd, bin_to_hz
from cochsep.pitch.fitted.salience import FittedSalience, FittedTracker
from cochsep.settings import PitchSettings
from tests.signals import RATE, harmonic, noise, talker

SETTINGS = PitchSettings(salience="fitted", candidates=6)


def observe(wave):
    evidence = FrontEnd()
    return evidence, evidence(Periphery(GammatoneBank(1), wave[None])).segments[:, 10:20]


@pytest.mark.parametrize("place", [9, 46, 110])
def test_a_periodic_sound_correlates_fully_at_its_period(place):
    evidence, segments = observe(harmonic(bin_to_hz(torch.tensor(place)).item(), 0.3))
    at_period = evidence.low_correlogram(segments).correlation[..., place]
    # A channel's filter reshapes the window's lobes, so single channels stray further from 1.
    assert (at_period.median(-1).values - 1).abs().max() < 0.03


@pytest.mark.parametrize("pitch_hz", [97.0, 233.0])
def test_a_rough_pitch_is_refined_until_it_cancels_its_talker_alone(pitch_hz):
    evidence, segments = observe(harmonic(pitch_hz, 0.3))
    found_hz = evidence.refine(segments, torch.full((1, 10), 1.01 * pitch_hz))
    assert (found_hz / pitch_hz - 1).abs().max() < 2e-3  # A seventh of a bin.

    def left(segments):
        power = evidence.low_power(evidence.cancel(segments, found_hz))
        return (power.sum() / evidence.low_power(segments).sum()).item()

    assert left(segments) < 1e-3
    # The comb's power gain is 2 sin^2(pi f / F0), which is 2 halfway between harmonics.
    between = torch.sin(2 * math.pi * 2.5 * pitch_hz * torch.arange(4800) / RATE)
    assert left(observe(between)[1]) == pytest.approx(2, rel=0.02)


def test_the_dynamics_are_the_counted_ones():
    absent = -math.inf
    places = torch.tensor([[absent, 10, 10, 10, 11, absent], [absent] * 3 + [50, 50, 50]])
    tracker = FittedTracker(SETTINGS)
    tracker.fit(places[None])
    # The counts run 0 1 1 2 2 1, and every change is counted once more than it was seen.
    seen = torch.tensor([[1.0, 2, 1], [1, 2, 2], [1, 2, 2]])
    torch.testing.assert_close(tracker.changes.exp(), seen / seen.sum(1, keepdim=True))
    # Four steps of 0 and one of 1, likewise; a step's count is shared by its two directions.
    torch.testing.assert_close(tracker.moves[20, 18:23].exp(), torch.tensor([1, 2, 10, 2, 1]) / 10)


@torch.no_grad()
def test_padding_is_treated_as_the_end_of_a_recording():
    salience, wave = FittedSalience(SETTINGS), talker(1, 0.4)[:6333]
    for seed, weights in enumerate(salience.parameters()):
        weights += 0.02 * noise(weights.numel(), seed=seed).view_as(weights)
    bank = GammatoneBank(1)
    alone = salience(Periphery(bank, wave[None]))
    batch = torch.stack([F.pad(wave, (0, 9600 - len(wave))), talker(2, 0.6)])
    padded = salience(Periphery(bank, batch, torch.tensor([len(wave), 9600])))
    frames = alone.none.shape[1]
    torch.testing.assert_close(padded.none[:1, :frames], alone.none, atol=0.05, rtol=1e-3)


def test_a_trained_model_tracks_unheard_talkers_and_names_those_it_heard(paper_model):
    separator = Separator.load(model=paper_model, device="cpu")
    low, high = harmonic(123.0, 0.6), harmonic(207.0, 0.6)
    wave = F.pad(low, (4800, 4800)) + F.pad(high, (9600, 0)) + 0.003 * noise(19200).float()
    pitch_hz = separator(wave, RATE).pitch_hz
    for frame, expected_hz in {15: [0, 0], 45: [123, 0], 75: [123, 207], 105: [207, 0]}.items():
        # The bins are 1.5 % apart.
        assert pitch_hz[:, frame].tolist() == pytest.approx(expected_hz, rel=0.02)
    data = separator.card["data"]
    assert data["tracker"]["speakers"] == data["training"]["speakers"]
    assert not set(data["tracker"]["speakers"]) & set(data["development"]["speakers"])


def test_dynamics_that_would_be_ignored_are_refused():
    with pytest.raises(CochsepError, match=r"pitch\.max_step.*pitch=correlogram"):
        PitchSettings(salience="fitted", max_step=5)


def test_a_model_without_fitted_values_says_so(cochsep, corpus):
    outcome = cochsep("evaluate", f"corpus={corpus}", "pitch=fitted", "output=out", "device=cpu")
    assert "has no fitted tracker" in outcome.err
