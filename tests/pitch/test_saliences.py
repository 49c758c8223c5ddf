import numpy as np
import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.formats.audio import read_speech
from cochsep.pitch.correlogram_salience import CorrelogramSalience, correlogram_scores
from cochsep.pitch.praat import reference_pitch
from cochsep.pitch.tracker import PitchTracker
from cochsep.settings import PitchSettings
from tests.signals import RATE, harmonic, noise


def test_correlogram_scores_equal_their_definition():
    shape = noise(201).sigmoid()
    a = torch.stack([shape + 0.01 * noise(201, seed=c) for c in range(4)] + [noise(201, seed=9)])
    energy = torch.tensor([1e3, 1e4, 1e5, 1e6, 1e7], dtype=torch.float64)
    none, one, two = correlogram_scores(a[None, :, None], energy[None, :, None])
    # The fourth channel differs from the fifth, and the fifth has no neighbour.
    w, kept = np.array([3, 4, 5]) / 12, a[:3, 32:].numpy()
    g = np.array([[w @ np.maximum(x, y) for x in kept.T] for y in kept.T])
    np.testing.assert_allclose(one[0, 0], w @ kept)
    np.testing.assert_allclose(two[0, 0], (g + 1 - g.max()) ** 6 - (1 - g.max()), atol=1e-12)
    assert none.item() == 0


@pytest.mark.parametrize(("level", "expected"), [(0.8, 1.0), (0.3, 0.6)])
def test_flat_correlograms_mean_no_pitch(level, expected):
    a = (level + 0.01 * noise(201)).expand(1, 3, 1, -1)
    assert correlogram_scores(a, torch.full((1, 3, 1), 1e4))[0].item() == pytest.approx(expected)


def test_correlogram_tracker_counts_and_finds_pitches():
    low, high = harmonic(130, 0.3, 1500), harmonic(207, 0.3, 1500)
    parts = [low, low + high, noise(4800).float()]
    settings = PitchSettings()
    salience = CorrelogramSalience(settings)(Periphery(GammatoneBank(1), torch.cat(parts)[None]))
    pitch_hz = PitchTracker(CorrelogramSalience.bins, settings)(salience)[0]
    np.testing.assert_allclose(
        pitch_hz[:, [18, 48, 80]].T, [[130, 0], [130, 207], [0, 0]], rtol=0.03
    )


@pytest.mark.parametrize("extra", [0, 37, 80, 159])
def test_reference_pitch_lies_on_the_frame_grid(extra):
    t = torch.arange(RATE + extra, dtype=torch.float64) / RATE
    pitch_hz = reference_pitch(torch.sin(2 * torch.pi * (100 * t + 150 * t**2)))
    # The glide rises 3 Hz a frame, and Praat's nearest frame is at most half a frame away.
    np.testing.assert_allclose(pitch_hz[10:90], 100 + 3 * np.arange(10, 90), atol=1.7)
    assert pitch_hz[0] == pitch_hz[-1] == 0


@pytest.mark.parametrize("samples", [1, 640, 641])
def test_reference_pitch_of_a_very_short_silence_is_zero(samples):
    assert reference_pitch(torch.zeros(samples)).tolist() == [0] * (-(-samples // 160) + 1)


@pytest.mark.parametrize("name", ["F01_sa1", "M01_sa1"])
def test_bundled_tracker_agrees_with_a_laryngograph(bundled, recordings, name):
    truth = np.loadtxt(recordings / "pitch" / f"{name}.f0")[:, 0]
    found = bundled(read_speech(recordings / "pitch" / f"{name}.flac"), RATE).pitch_hz
    found = found[:, 2 : 2 + len(truth)].numpy()  # The laryngograph's first row is at 22 ms.
    near = (np.abs(found - truth[: found.shape[1]]) < 0.1 * truth[: found.shape[1]]).any(0)
    assert near.sum() > 0.85 * (truth > 0).sum()
