"""Synthetic music and telephone tones."""

from random import Random

import pytest
import torch

from cochsep.corpora.music import tones, tune
from cochsep.pitch.praat import reference_pitch
from tests.signals import RATE, harmonic


@pytest.mark.parametrize("samples", [100, RATE])
def test_a_tune_is_finite_and_depends_only_on_its_seed(samples):
    recordings = [harmonic(200, 0.05), harmonic(300, 2)]
    for seed in range(20):
        first, again = (tune(recordings, samples, Random(seed)) for _ in range(2))
        assert first.shape == (samples,)
        assert 0 < first.std() < torch.inf
        assert first.equal(again)


def test_most_tunes_have_a_pitch_that_changes_like_a_voices():
    tracks = [reference_pitch(tune([], 2 * RATE, Random(seed))) for seed in range(12)]
    octaves = [hz[hz > 0].log2() for hz in tracks if (hz > 0).float().mean() > 0.5]
    assert sum(one.quantile(0.9) - one.quantile(0.1) > 1 / 12 for one in octaves) > 6


@pytest.mark.parametrize("seed", range(8))
def test_a_tones_power_lies_in_a_few_lines(seed):
    sound = tones(4 * RATE, Random(seed))
    power = torch.stft(sound, 512, window=torch.hann_window(512), return_complex=True).abs() ** 2
    # White noise would have a third of its power in the strongest tenth of each frame's bins.
    assert power.topk(26, 0).values.sum() > 0.9 * power.sum()
