"""The grouping network's targets and loss. The loss is invariant to the talkers' order."""

from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis
from cochsep.auditory.spectrogram import channel_gains, power_of, spectrogram
from cochsep.corpora.mixing import Mixture
from cochsep.learning.losses import weighted_loss
from cochsep.tasks.talkers.grouping import Grouping

_BEST_SNR = 10**2.5
_WINDOW_SAMPLES = 512


class Target(NamedTuple):
    """A batch of mixtures, with the first talker's share of each unit and each unit's energy."""

    mixture: Mixture
    share: Tensor
    energy: Tensor


def make_target(mixture: Mixture, bank: GammatoneBank) -> Target:
    """Find the units' energies in a spectrogram, which has no delay, as resynthesis has none."""
    gains = channel_gains(bank.taps, _WINDOW_SAMPLES).float()
    energy = power_of(spectrogram(mixture.sources, _WINDOW_SAMPLES)) @ gains + 1e-9
    total = energy.sum(1)
    return Target(mixture, energy[:, 0] / total, total / total.mean((1, 2), keepdim=True))


def grouping_loss(output: Grouping, target: Target, resynthesis: Resynthesis) -> dict[str, Tensor]:
    """Give the losses of the streams' mask, the frame pairs, the talkers' mask and the waveform."""
    (waveform, sources), share, energy = target
    amplitude = energy.sqrt()
    # Each frame's true order is the one under which its streams' mask fits better.
    fit = (torch.tanh(output.streams.detach() / 2) * (2 * share - 1) * amplitude).sum(-1)
    streams = weighted_loss(output.streams, share.where(fit[..., None] > 0, 1 - share), amplitude)
    stride = -(-fit.shape[1] // output.pairs.shape[2])  # Outside training, fewer are compared.
    both = fit[:, :, None] * fit[:, None, ::stride]
    pairs = weighted_loss(output.pairs, (both > 0).float(), both.abs() + 1e-12)

    estimate = resynthesis(waveform, output.talkers.sigmoid().mT)
    estimates = torch.stack([estimate, waveform - estimate], 1)
    errors = torch.stack([(estimates - s).square().sum((1, 2)) for s in (sources, sources.flip(1))])
    error, swapped = errors.min(0)
    signal = (error / waveform.square().sum(1).clamp_min(1e-9) + 1 / _BEST_SNR).log().mean()
    # The waveform's error hardly notices weak sounds, such as most fricatives.
    talkers = weighted_loss(
        output.talkers, share.where(swapped[:, None, None] == 0, 1 - share), energy**0.25
    )
    return {"streams": 3 * streams, "pairs": 3 * pairs, "talkers": talkers, "waveform": signal}
