from random import Random

import numpy as np
import pytest
import torch
from scipy import signal

from cochsep.corpora.noises import excerpt, random_noise, synthetic_noises
from tests.signals import RATE, noise


@pytest.mark.parametrize(("name", "slope"), [("white", 0), ("pink", -1)])
def test_synthetic_noises_have_their_spectral_slopes(name, slope):
    hz, power = signal.welch(synthetic_noises(0)[name], RATE, nperseg=1024)
    assert np.polyfit(np.log(hz[8:-1]), np.log(power[8:-1]), 1)[0] == pytest.approx(slope, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_an_excerpt_of_a_sparse_recording_is_not_its_silence(seed):
    recording = torch.zeros(100_000)
    recording[70_000] = 1
    assert excerpt(recording, 1000, Random(seed)).sum() == 1


def test_random_noises_are_seeded_and_at_rms_one():
    sources = [noise(3000).float()]
    made = torch.stack([random_noise(sources, 4000, Random(seed)) for seed in [*range(60), 0]])
    np.testing.assert_allclose(made.square().mean(1), 1, rtol=1e-4)
    assert torch.equal(made[0], made[-1])
