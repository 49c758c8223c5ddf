import pytest
import torch

from cochsep.auditory.frames import frame_count
from cochsep.learning.refiner_training import Wanted, refiner_loss
from cochsep.learning.signal_losses import listening_losses, waveform_loss
from cochsep.network.refiner import RefinerOutput
from tests.signals import noise, talker


def signal_losses(*signals):
    return {"waveform": waveform_loss(*signals, 42), **listening_losses(*signals)}


def test_every_term_falls_with_the_noise_whatever_the_level():
    speech, hiss = talker(0, 1.0), 0.02 * noise(16000).float()
    estimates = speech + torch.tensor([[1.0], [0.1], [0.0]]) * hiss
    terms = signal_losses(estimates, speech, speech + hiss)
    assert all((term.diff() < 0).all() for term in terms.values())
    ratio = hiss.square().sum() / (speech + hiss).square().sum()
    assert float(terms["waveform"][0]) == pytest.approx(10 * float(ratio.log10()), abs=0.01)
    quiet = signal_losses(1e-3 * estimates, 1e-3 * speech, 1e-3 * (speech + hiss))
    torch.testing.assert_close(quiet, terms, atol=1e-2, rtol=0)


def test_silence_has_a_finite_gradient():
    estimate, mixture = torch.zeros(2, 8000, requires_grad=True), noise(2, 8000).float()
    mixture[1] = 0
    sum(signal_losses(estimate, torch.zeros(8000), mixture).values()).sum().backward()
    assert estimate.grad.isfinite().all()


def test_the_talkers_order_is_free_in_each_mixture():
    talkers = torch.stack([talker(0, 0.5), torch.zeros(8000)]).expand(2, -1, -1)
    log_odds = torch.tensor([30.0, -30.0])[:, None, None].expand(2, 2, frame_count(8000), 200)
    output = RefinerOutput(log_odds, torch.zeros(2, 2, frame_count(8000), 2, 200))
    for order in (talkers, torch.stack([talkers[0], talkers[1].flip(0)])):
        loss = refiner_loss(output, Wanted(order.sum(1), order))
        assert float(loss["waveform"]) == pytest.approx(-30, abs=0.01)  # Its limit.


@pytest.mark.parametrize(
    ("speech_share", "log_odds", "cost"), [(1, -30, 240), (1, 3, 0), (0, -30, 0)]
)
def test_a_voice_that_is_surely_removed_still_has_a_gradient(speech_share, log_odds, cost):
    mixture, frames = talker(0, 0.5)[None], frame_count(8000)
    everywhere = torch.tensor(float(log_odds), requires_grad=True)
    output = RefinerOutput(everywhere.expand(1, 1, frames, 200), torch.zeros(1, 1, frames, 2, 200))
    dropped = refiner_loss(output, Wanted(mixture, speech_share * mixture[None]))["dropped"]
    dropped.backward()
    assert dropped.item() == pytest.approx(cost, rel=1e-4)
    assert everywhere.grad.item() == pytest.approx(cost / log_odds, rel=1e-4)
