"""The stages of the 2003 paper, against plain renderings of its text."""

import numpy as np
import pytest
import torch
from scipy import signal, stats

from cochsep.auditory.haircell import RESTING_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.formats.labels import Phone
from cochsep.pitch.contour import smooth_contour
from cochsep.tasks.stops.bayes import BurstFeatures, StopClassifier
from cochsep.tasks.stops.onsets import (
    average_firing_rate,
    burst_mask,
    channel_onsets,
    coincident_onsets,
    find_candidates,
    one_for_each_burst,
    rise_durations,
)
from cochsep.tasks.stops.paper_model import OnsetModel
from cochsep.tasks.stops.paper_training import analyse, measure_stops
from cochsep.tasks.stops.settings import BayesSettings, OnsetSettings, StopsSettings
from cochsep.tasks.stops.voiced import final_grouping
from tests.signals import RATE, harmonic, noise


def test_onsets_are_the_peaks_of_equation_1_on_the_low_passed_rate():
    rate = RESTING_RATE + 1500 * noise(1, 1, 8000).abs() * (torch.arange(8000) % 2000 > 1700)
    taps = signal.firwin(583, 55, window=("kaiser", 2.65), fs=RATE)
    expected = signal.convolve(rate[0, 0] - RESTING_RATE, taps, "same")
    average = average_firing_rate(rate, torch.ones(1, 8000, dtype=torch.bool))
    np.testing.assert_allclose(average[0, 0], expected[::10] + RESTING_RATE, atol=1e-8)
    peaks, _ = signal.find_peaks((expected - np.pad(expected, (230, 0))[:8000])[::10], height=45)
    assert channel_onsets(average, 23, 45.0)[0, 0].nonzero()[:, 0].tolist() == peaks.tolist() != []


def test_rise_duration_runs_from_the_minimum_to_the_maximum():
    assert rise_durations(torch.tensor([5.0, 1, 2, 3, 9, 4, 5]))[2] == 3


@pytest.mark.parametrize(("position", "expected"), [("frame", [700]), ("onsets", [830])])
def test_a_candidate_needs_ten_channels_and_sits_at_a_signal_peak(position, expected):
    onsets, wave = torch.zeros(1, 12, 320, dtype=torch.bool), torch.full((1, 3200), 0.01)
    onsets[0, :10, 92], onsets[0, :9, 240] = True, True
    wave[0, [700, 830, 900, 2400]] = torch.tensor([-3.0, 1.0, 2.0, 9.0])
    found, samples = find_candidates(onsets, wave, 10, OnsetSettings(position=position))
    assert samples[found > 0].tolist() == expected


@pytest.mark.parametrize(("peaks", "expected"), [([900], [900]), ([700, 1000, 900], [700, 1000])])
def test_every_frame_with_ten_onsets_is_a_candidate_and_equal_positions_count_once(peaks, expected):
    onsets, wave = torch.zeros(1, 12, 320, dtype=torch.bool), torch.full((1, 3200), 0.01)
    onsets[0, :10, 92], onsets[0, 10:, 100] = True, True  # Frame 5 sees ten, and frame 6 twelve.
    wave[0, peaks] = torch.tensor([3.0, 2.0, 1.0])[: len(peaks)]
    channels, samples = find_candidates(onsets, wave, 0, OnsetSettings(candidates="every_frame"))
    assert samples[channels > 0].tolist() == expected
    assert channels[0, 6] == 12


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_a_stop_is_reported_only_over_25_ms_after_the_last_one_reported(share):
    rng = np.random.default_rng(0)
    position = np.sort(160 * np.arange(300) + rng.integers(0, 320, (3, 300)))
    accepted = rng.random((3, 300)) < share
    expected = np.zeros_like(accepted)
    for row in range(3):
        last = -np.inf
        for frame in accepted[row].nonzero()[0]:
            if position[row, frame] - last > 400:
                expected[row, frame], last = True, position[row, frame]
    found = one_for_each_burst(torch.tensor(accepted), torch.tensor(position))
    np.testing.assert_array_equal(found, expected)


def test_grouping_allows_for_each_filters_delay():
    model = OnsetModel(StopsSettings(onsets=OnsetSettings(align=False, candidates="every_frame")))
    peak = signal.hilbert(model.bank.taps.double().numpy()[[20, 140]])
    low, high = np.abs(peak).argmax(1) // 10  # 11 ms and 1 ms.
    average = torch.tensor(np.interp(np.arange(320), [0, 75, 115, 200, 319], [60, 50, 300, 40, 60]))
    onsets, stops = torch.zeros(2, 150, 320, dtype=torch.bool), torch.arange(320) == 90
    onsets[0, [20, 140], 90 + low], onsets[1, [20, 140], 90 + high] = True, True
    mask = model.group(average.expand(2, 150, -1), onsets, stops.expand(2, -1))
    assert mask.any(-1).nonzero().tolist() == [[0, 20], [1, 140]]


def test_fitting_takes_the_candidate_within_the_release_and_skips_a_stop_without_one():
    model = OnsetModel(StopsSettings(onsets=OnsetSettings(align=False, candidates="every_frame")))
    wave = 1e-4 * noise(8000).float()
    wave[4000:4300] += noise(300, seed=1).float() * torch.linspace(1, 0, 300)
    stops = [Phone(0.1, 0.13, "p"), Phone(0.25, 0.27, "k"), Phone(0.265, 0.3, "d")]
    _, kinds, per_s = measure_stops(model, [analyse(model, wave, stops, voiced=False)])
    assert (kinds.tolist(), per_s) == ([2], 6)


@pytest.mark.parametrize(
    ("region", "frames"),
    [("minimum", [7, 8, 9]), ("offset", [7, 8, 9, 10, 11, 12]), ("long", [5, 6, 7, 8, 9])],
)
def test_grouping_keeps_the_decay_of_channels_whose_onset_coincides(region, frames):
    # The rate rises from step 75 to 100, then has a shallow minimum at 155 and a deep one at 200.
    average = torch.tensor(
        np.interp(np.arange(320), [0, 75, 100, 155, 170, 200, 319], [60, 50, 300, 90, 99, 40, 60])
    )
    onsets, stops = torch.zeros(1, 3, 320, dtype=torch.bool), torch.arange(320)[None] == 85
    onsets[0, 0, 95 + 7], onsets[0, 1, 95 + 8] = True, True  # 4.4 ms and 5 ms late.
    coincident = coincident_onsets(onsets, stops, torch.full((3,), 10), 5.0)
    mask = burst_mask(
        average.expand(1, 3, -1), onsets, coincident, 23, OnsetSettings(region=region)
    )
    assert [row.nonzero()[:, 0].tolist() for row in mask[0]] == [frames, [], []]


def test_the_long_region_lasts_30_ms_past_the_top_though_a_minimum_comes_sooner():
    average = torch.tensor(np.interp(np.arange(320), [0, 75, 100, 115, 319], [60, 50, 300, 40, 60]))
    onsets = torch.arange(320).view(1, 1, -1) == 102
    mask = burst_mask(average[None, None], onsets, onsets, 23, OnsetSettings(region="long"))
    assert mask[0, 0].nonzero()[:, 0].tolist() == [5, 6, 7, 8, 9]  # Steps 75 to 147.


def spectra(correlations):
    """Make three-channel spectra with these Pearson correlations to (1, 0, -1)."""
    r = torch.as_tensor(correlations, dtype=torch.float32)[:, None]
    along, across = torch.tensor([1, 0, -1]) / 2**0.5, torch.tensor([1, -2, 1]) / 6**0.5
    return 2 + r * along + (1 - r**2).sqrt() * across


def test_odds_are_equation_6_with_the_published_densities():
    classifier = StopClassifier(3, BayesSettings())
    classifier.templates[:] = torch.tensor([1.0, 0, -1])
    classifier.decay_log_densities[:, 4] = torch.tensor([0.3, 0.1]).log()
    k_s, k_i = np.array([0.8, 0.3, -0.2, 0.8, 0.8]), np.array([14.0, -5, 40, -19, 61])
    found = classifier(BurstFeatures(spectra(k_s), torch.tensor(k_i), torch.full((5,), 4)))
    spectrum = 80 * stats.chi2.pdf(80 - 80 * k_s, 18) / (30 * stats.chi2.pdf(30 - 30 * k_s, 24))
    expected = spectrum * stats.chi2.pdf(18 + k_i, 32) * 80 * 3 * 0.1183
    np.testing.assert_allclose(found.exp(), expected * (k_i < 60), rtol=1e-3)


def test_fitting_recovers_the_densities_of_its_samples():
    rng, classifier = np.random.default_rng(0), StopClassifier(3, BayesSettings())

    def sample(scale, degrees, decay):
        upper = spectra(1 - rng.chisquare(degrees, 4000) / scale)
        both = torch.cat(
            [upper, 4 - upper.flip(1)]
        )  # Mirrored, so that their mean is the template.
        return BurstFeatures(
            both, torch.tensor(rng.chisquare(20, 8000) - 6), torch.full((8000,), decay)
        )

    classifier.fit(sample(60, 10, 5), torch.zeros(8000, dtype=torch.long), sample(50, 30, 20), 0.2)
    np.testing.assert_allclose(classifier.spectrum_densities, [[60, 10], [50, 30]], rtol=0.08)
    np.testing.assert_allclose(classifier.intensity_density, [6, 20], atol=1)
    ratio = classifier.decay_log_densities[0] - classifier.decay_log_densities[1]
    assert ratio[5] > 5 > ratio[40].abs()
    assert ratio[20] < -5


def test_contour_mends_an_octave_jump_and_bridges_a_gap_within_its_stretch():
    lag = torch.tensor([[100, 100, 102, 104, 52, 60, 60, 112, 150, 150]])
    valid, stretch = (
        torch.tensor([[0, 1, 1, 1, 1, 0, 0, 1, 0, 0]]) > 0,
        torch.tensor([[0, *[1] * 7, 0, 2]]),
    )
    lags = torch.arange(32, 201)
    correlogram = (
        torch.stack([1 - (lags - 106).abs() / 100, 1.0 * (lags == 52)]).amax(0).expand(1, 10, 1, -1)
    )
    marked = torch.tensor([0, 1, 1, 1, 1, 0, 0, 0, 0, 0]).view(1, 10, 1) > 0
    smooth, pitched = smooth_contour(lag, valid, stretch, marked, correlogram, correlogram)
    assert pitched[0].int().tolist() == [0, 1, 1, 1, 1, 1, 1, 1, 0, 0]
    assert smooth[0, 1:8].tolist() == [100, 102, 104, 106, 108, 110, 112]


def test_final_grouping_follows_each_rule():
    # A channel per line. F: periodic foreground, f: aperiodic foreground, B: background,
    # M: modulated with a similar envelope, m: modulated only.
    rows = [
        "FFFFFff.",
        "mm......",
        "........",
        "fffffFF.",
        "........",
        "MMMMM.mm",
        "........",
        "MMMM.FFB",
    ]
    kept = [
        "1111111.",
        "11......",
        "........",
        "........",
        "........",
        "11111...",
        "........",
        "........",
    ]

    def marks(lines, letters):
        return torch.tensor([[letter in letters for letter in line] for line in lines]).T[None]

    found = final_grouping(*(marks(rows, letters) for letters in ("Ff", "B", "F", "Mm", "M")))
    assert torch.equal(found, marks(kept, "1"))


def test_voiced_segregation_finds_a_vowel_in_noise_and_its_pitch():
    model = OnsetModel(StopsSettings())
    vowel = torch.nn.functional.pad(harmonic(125, 0.4), (4800, 4800))
    wave = vowel + 0.3 * noise(len(vowel)).float()
    average, mask, pitch_hz = model.hear(Periphery(model.bank, wave[None]))
    for_fitting = analyse(model, wave, [], voiced=True).hearing
    assert torch.equal(for_fitting.pitch_hz, pitch_hz)
    assert torch.equal(for_fitting.average, average)
    np.testing.assert_allclose(pitch_hz[0, 34:67], 125, rtol=0.02)
    energy = model.bank.cochleagram(vowel)
    assert energy[mask[0]].sum() > 0.85 * energy.sum()
    assert mask[0, :, :25].float().mean() < 0.02
