"""Train the network on fresh mixtures, with checkpoints."""

from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.data.storage import read_tensors, write_tensors
from cochsep.features.cues import PITCH_BINS, hz_to_bin
from cochsep.features.network import Network, NetworkOutput
from cochsep.progress import progress
from cochsep.settings import NetworkSettings
from cochsep.tasks.optimiser import Optimiser
from cochsep.tasks.unvoiced.examples import Excerpt, VoicePool
from cochsep.tasks.unvoiced.target import ideal_unvoiced_mask

_CHECKPOINT_STEPS = 200


def network_loss(output: NetworkOutput, truth: Excerpt) -> Tensor:
    """Add the cross-entropies of salience, pitch count and the two views of the mask."""
    bins = torch.arange(PITCH_BINS, device=truth.pitch_hz.device)
    peaks = torch.exp(-(hz_to_bin(truth.pitch_hz)[..., None] - bins).square()).amax(1)
    salience = F.binary_cross_entropy_with_logits(output.salience, peaks)
    count = (truth.pitch_hz > 0).sum(1)

    ideal = ideal_unvoiced_mask(truth.energy, truth.pitch_hz).mT.float()
    given_one, overall = F.binary_cross_entropy_with_logits(
        output.dominance, ideal[..., None].expand_as(output.dominance), reduction="none"
    ).unbind(-1)
    one = (count == 1).float()
    accuracy = (given_one.mean(-1) * one).sum() / one.sum().clamp_min(1)
    # Output SNR is decided by the few strong units, so the second view weighs units by level.
    weight = truth.energy.sum(1).mT ** 0.4
    snr = (overall * weight).sum() / weight.sum().clamp_min(1e-12)
    return 8 * salience + F.nll_loss(output.pitch_count.mT, count) + 2 * accuracy + 4 * snr


def train_network(
    network: Network,
    bank: GammatoneBank,
    pool: VoicePool,
    settings: NetworkSettings,
    *,
    seed: int,
    checkpoint: Path,
) -> None:
    """Train in place, continuing from ``checkpoint`` if it exists.

    Each step's mixtures depend on the seed and the step alone, so a resumed run ends where an
    unbroken one would.
    """
    optimiser = Optimiser(network.parameters())
    first = _restore(checkpoint, network, optimiser) if checkpoint.exists() else 0
    network.train()
    for step in progress(range(first, settings.steps), "Training the network"):
        drawn = pool.draw(settings.batch_size, Random(f"{seed}/{step}"))
        truth = Excerpt(*(part.to(bank.taps.device) for part in drawn))
        loss = network_loss(network(network.cues(Periphery(bank, truth.waveform))), truth)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        warm_up, cool_down = (step + 1) / 30, (1 - step / settings.steps) / 0.7
        optimiser.step(settings.learning_rate * min(1.0, warm_up, cool_down))
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == settings.steps:
            _save(checkpoint, network, optimiser, step + 1)
    network.eval()


def _save(path: Path, network: Network, optimiser: Optimiser, steps: int) -> None:
    weights = {f"network.{name}": value for name, value in network.state_dict().items()}
    write_tensors(path, weights | optimiser.state() | {"steps": torch.tensor(steps)})


def _restore(path: Path, network: Network, optimiser: Optimiser) -> int:
    state = read_tensors(path)
    network.load_state_dict({name: state.pop(f"network.{name}") for name in network.state_dict()})
    steps = int(state.pop("steps"))
    optimiser.restore(state)
    return steps
