"""A model that computes features only near the frames that a chunk keeps."""

import torch

from cochsep.settings import BankSettings, FeatureSettings, SvmSettings
from cochsep.svm.bank import Machine, SvmBank
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.model import UnvoicedModel
from cochsep.tasks.unvoiced.settings import UnvoicedSettings
from tests.models import separator_of
from tests.signals import RATE, noise


def test_skipping_the_context_changes_nothing_that_is_kept():
    features = FeatureSettings(["pitch", "gfcc", "ams"])
    settings = UnvoicedSettings(
        bank=BankSettings(2), features=features, svm=SvmSettings(smoothing=1)
    )
    machines = Machine(noise(2, 5, 125), noise(2, 5), torch.zeros(2), torch.full((2,), 0.002))
    svms = SvmBank(machines, torch.zeros(2, 125), torch.full((2, 125), 3.0), torch.zeros(2))
    model, wave = UnvoicedModel(Analyser(settings), svms), noise(14 * RATE + 11).float()
    pitch_hz, seen = 150.0 * (noise(2, 1402) > 0), []
    model.analyser.register_forward_hook(lambda _, __, found: seen.append(found.frames.shape[1]))
    whole = separator_of(model, 20)(wave, RATE, pitch_hz=pitch_hz)
    cut = separator_of(model, 7)(wave, RATE, pitch_hz=pitch_hz)
    assert sorted(seen) == [751, 752, 1402]
    # A cube root magnifies float32's rounding in the bands that hold almost nothing.
    torch.testing.assert_close(cut.decisions, whole.decisions, atol=1e-3, rtol=0, equal_nan=True)
    assert whole.decisions["unvoiced"].nan_to_num().std() > 0.05
    assert torch.equal(cut.pitch_hz, whole.pitch_hz)
