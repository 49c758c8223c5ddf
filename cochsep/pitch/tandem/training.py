"""Train the three networks in turn, all channels at once, on mixtures whose sources are known."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.errors import CorpusError
from cochsep.pitch.tandem.contours import SAME_PERIOD, STEP_LIMIT, later, near
from cochsep.pitch.tandem.estimation import (
    CHALLENGE_MARGIN,
    challenges,
    mean_support,
    neighbourhoods,
    unit_support,
)
from cochsep.pitch.tandem.evidence import SHORTEST_LAG, Evidence, measure, to_lag
from cochsep.pitch.tandem.networks import Perceptrons, TandemNetworks
from cochsep.runtime.compute import true_float32

OCTAVE_FRAMES = 1200
"""Whole correlograms take 0.25 MB a frame, so the octave network learns from about this many."""

_BATCH = 256
_LEARNING_RATE = 0.03


class TandemExample(NamedTuple):
    """One mixture, reduced to what training needs. Axes of size 2 are the sources."""

    lag: Tensor
    """The true periods, ``(frames, 2)``."""
    features: Tensor
    """At those periods, ``(channels, 6, frames, 2)``."""
    dominant: Tensor
    """Where each source is the stronger, boolean ``(frames, 2, channels)``."""
    sampled: Tensor
    """The numbers of a few pitched frames."""
    evidence: Evidence
    """Of those frames."""


@torch.no_grad()
def prepare_example(
    periphery: Periphery, pitch_hz: Tensor, energy: Tensor, frames: int
) -> TandemExample:
    """Measure one mixture.

    Args:
        periphery: The mixture, as a batch of one.
        pitch_hz: Its sources' pitch, ``(2, frames)``.
        energy: Its sources' cochleagrams, ``(2, channels, frames)``.
        frames: How many frames to keep whole, for the octave network.
    """
    with true_float32(energy.device):
        evidence, lag = measure(periphery), to_lag(pitch_hz).T
    pitched = lag.any(1).nonzero()[:, 0]
    sampled = pitched[:: max(1, -(-len(pitched) // frames))]
    dominant = (energy > energy.flip(0)).movedim(-1, 0)
    return TandemExample(
        lag, evidence.features_at(lag), dominant, sampled, evidence.of_frames(sampled)
    )


def train_networks(
    networks: TandemNetworks, examples: Sequence[TandemExample], steps: int, seed: int
) -> None:
    """Train in place. The other two networks learn from the trained unit networks' outputs."""
    generator = torch.Generator().manual_seed(seed)
    lag = torch.cat([example.lag for example in examples])
    if not lag.any():
        raise CorpusError("No source has a pitch for the tandem algorithm to learn. Is it speech?")
    pitched = lag > 0
    labels = torch.cat([example.dominant for example in examples])[pitched]
    with true_float32(lag.device):
        features = torch.cat([example.features[:, :, example.lag > 0] for example in examples], 2)
        _fit(networks.unit, features, labels.T, -1, steps, generator)
        around = torch.cat([_along_true_contours(networks.unit, example) for example in examples])
        _fit(networks.neighbourhood, around, labels, 0, steps, generator)
        inputs, longer = zip(*(_octave_pairs(networks.unit, x) for x in examples), strict=True)
        if sum(map(len, longer)):  # Without examples its weights stay at zero.
            _fit(
                networks.octave, torch.cat(inputs, 2), torch.cat(longer)[None], -1, steps, generator
            )


@torch.no_grad()
def _along_true_contours(unit: Perceptrons, example: TandemExample) -> Tensor:
    lag = example.lag[None]
    outputs = unit(example.features).tanh().movedim(0, -1).where(lag[..., None] > 0, -1.0)
    return neighbourhoods(outputs, near(lag, later(lag), STEP_LIMIT))[lag > 0]


@torch.no_grad()
def _octave_pairs(unit: Perceptrons, example: TandemExample) -> tuple[Tensor, Tensor]:
    """Give the octave network's examples, from ideal masks: pairs of periods of which one is true.

    The label says whether the true one is the longer.
    """
    if not len(example.sampled):
        return example.features.new_zeros(1, 4, 0), example.sampled.bool()
    truth, mask = example.lag[example.sampled, :, None], example.dominant[example.sampled]
    score = mean_support(unit_support(unit, example.evidence), mask)
    best = score.argmax(-1) + SHORTEST_LAG
    rival, close, inputs = challenges(score, best, None, 2 * CHALLENGE_MARGIN)
    right = near(rival, truth, SAME_PERIOD)
    decided = close & (right != near(best[..., None], truth, SAME_PERIOD))
    return inputs[:, :, decided], (right == (rival > best[..., None]))[decided]


@torch.enable_grad()
def _fit(
    network: Perceptrons,
    inputs: Tensor,
    labels: Tensor,
    axis: int,
    steps: int,
    generator: torch.Generator,
) -> None:
    """Minimise cross-entropy by Adam, from random weights. Examples lie along ``axis``."""
    for weight in (network.hidden_weight, network.output_weight):
        weight.data.copy_(torch.randn(weight.shape, generator=generator) / weight.shape[2] ** 0.5)
    for bias in (network.hidden_bias, network.output_bias):
        bias.data.zero_()
    batches = torch.randint(labels.shape[axis], (steps, _BATCH), generator=generator)
    # Rows are far quicker to gather than columns.
    inputs, labels = (values.movedim(axis, 0).contiguous() for values in (inputs, labels.float()))
    optimizer = torch.optim.Adam(network.parameters())
    for step, batch in enumerate(batches.to(labels.device)):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        given, wanted = (v.index_select(0, batch).movedim(0, axis) for v in (inputs, labels))
        # (tanh(z) + 1) / 2 is the logistic function of 2 z.
        F.binary_cross_entropy_with_logits(2 * network(given), wanted).backward()
        optimizer.step()
        optimizer.zero_grad()
