import pytest
import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.network.cues import PITCH_BINS, CueExtractor, bin_to_hz, hz_to_bin
from cochsep.network.layers import Stack
from cochsep.network.network import CONTEXT_FRAMES, Network
from cochsep.settings import NetworkSettings
from tests.signals import harmonic, noise

BANK = GammatoneBank(32)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return Network(
        BANK, NetworkSettings(pitch_width=8, band_width=8, frame_width=16), events=2
    ).eval()


def run(network, periphery):
    with torch.no_grad():
        return network(network.cues(periphery), periphery.valid_frames)


def test_pitch_grid_covers_praats_range_and_inverts():
    ends = hz_to_bin(torch.tensor([75.0, 500.0]))
    assert 0 < ends[0] < ends[1] < PITCH_BINS - 1
    torch.testing.assert_close(bin_to_hz(ends), torch.tensor([75.0, 500.0]))


def test_bands_agree_with_the_true_pitch_and_not_with_another():
    extractor = CueExtractor(BANK)
    cues = extractor(Periphery(BANK, harmonic(bin_to_hz(torch.tensor(30.0)).item())[None]))

    def agreement(place):
        belief = torch.eye(PITCH_BINS)[place].expand(1, 101, -1)
        return extractor.pitched(cues, belief)[0, 50, 1:4, 0].mean() / 2

    # At this lag the window's own autocorrelation, 0.88, is the ceiling.
    assert agreement(30) > 0.8
    assert agreement(37) < 0.4


@pytest.mark.parametrize("samples", [1, 500, 9001])
def test_padding_changes_no_output(network, samples):
    wave = noise(1, 16_000).float()
    padded = run(network, Periphery(BANK, wave, torch.tensor([samples])))
    for short, long in zip(run(network, Periphery(BANK, wave[:, :samples])), padded, strict=True):
        torch.testing.assert_close(long[:, : short.shape[1]], short, atol=1e-3, rtol=0)


def test_context_is_no_wider_than_stated(network):
    periphery = Periphery(BANK, noise(1, 160 * 300).float())
    wave = periphery.waveform.requires_grad_()
    energy, envelopes = periphery.powers
    energy, envelopes = energy.detach().requires_grad_(), envelopes.detach()
    periphery.powers = energy, envelopes
    output = network(network.cues(periphery))
    sum(part[:, 150].sum() for part in output).backward()
    for reached in (energy.grad[0].abs().sum(0).nonzero(), wave.grad[0].nonzero() // 160):
        assert 20 < (reached - 150).abs().max() <= CONTEXT_FRAMES


def test_a_stack_with_a_mask_of_valid_frames_normalises_as_torch_does():
    stack, state = Stack(4, 2), noise(2, 9, 5, 4).float()
    stack(3 * state + 1, None)  # This moves the running statistics.
    for seed, parameter in enumerate(stack.norms.parameters()):
        parameter.data = noise(4, seed=seed).float()
    torch.testing.assert_close(stack.eval()(state, torch.ones(2, 9)), stack(state, None))
