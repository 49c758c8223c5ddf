"""Give a task its network: the bundled one, or one trained with checkpoints."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from random import Random
from typing import Any, Protocol, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.errors import ConfigError, ModelError
from cochsep.learning.optimiser import Optimiser
from cochsep.network.cues import PITCH_BINS, hz_to_bin
from cochsep.network.network import NetworkOutput
from cochsep.progress import progress
from cochsep.settings import ModelSettings
from cochsep.store.files import read_tensors, write_tensors
from cochsep.store.model_folder import PRETRAINED, read_model

_CHECKPOINT_STEPS = 200
_REUSE_GAP = 40  # Fresh batches between two uses of one.

Item = TypeVar("Item")
Batch = TypeVar("Batch")


class Schedule(Protocol):
    """How long and how fast to train."""

    @property
    def steps(self) -> int: ...

    @property
    def learning_rate(self) -> float: ...


def load_bundled_network(network: nn.Module, settings: ModelSettings) -> dict[str, Any]:
    """Copy the task's bundled weights in, and give the record of their training."""
    bundled = read_model(PRETRAINED / settings.task)
    assert isinstance(bundled.settings, ModelSettings)
    wanted = replace(settings.network, train=True, bfloat16=bundled.settings.network.bfloat16)
    if (settings.bank, wanted) != (bundled.settings.bank, bundled.settings.network):
        raise ConfigError(
            "The bundled network does not have these bank.* or network.* settings. "
            "Add network.train=true to train one that does."
        )
    network.load_state_dict(bundled.parts["network"])
    record: dict[str, Any] = bundled.card["data"]["network"]
    return record


def read_in_turn(
    corpus: Mapping[str, Sequence[Item]], read: Callable[[Item], Tensor], minutes: int
) -> dict[str, list[Tensor]]:
    """Read each speaker's first utterance, then each one's second, until there is enough speech."""
    speech: dict[str, list[Tensor]] = {}
    remaining = minutes * 60 * SAMPLE_RATE
    for items in zip_longest(*corpus.values()):
        for speaker, item in zip(corpus, items, strict=True):
            if item is not None and remaining > 0:
                speech.setdefault(speaker, []).append(read(item))
                remaining -= len(speech[speaker][-1])
    return speech


def describe_speech(speech: Mapping[str, Sequence[Tensor]]) -> dict[str, Any]:
    """Record who the network heard, and for how long."""
    samples = sum(len(utterance) for utterances in speech.values() for utterance in utterances)
    return {"speakers": sorted(speech), "minutes": round(samples / SAMPLE_RATE / 60, 1)}


def checkpoint_path(output: Path, settings: ModelSettings, data: Iterable[Tensor]) -> Path:
    """Name a checkpoint by all that the network depends on, so that no other run's is resumed."""
    digest = hashlib.sha256(
        repr((settings.task, settings.seed, settings.bank, settings.network)).encode()
    )
    for values in data:
        digest.update(values.numpy().tobytes())
    return output / "checkpoints" / f"network-{digest.hexdigest()[:16]}.safetensors"


def weighted_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Give the weighted mean of binary cross-entropies."""
    loss = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return loss / weight.sum().clamp_min(1e-12)


def pitch_loss(output: NetworkOutput, pitch_hz: Tensor) -> Tensor:
    """Add the cross-entropies of salience and pitch count, given ``(batch, talkers, frames)``."""
    bins = torch.arange(PITCH_BINS, device=pitch_hz.device)
    peaks = torch.exp(-(hz_to_bin(pitch_hz)[..., None] - bins).square()).amax(1)
    salience = F.binary_cross_entropy_with_logits(output.salience, peaks)
    return 8 * salience + F.nll_loss(output.pitch_count.mT, (pitch_hz > 0).sum(1))


def fresh_batches(
    make: Callable[[Random], Batch], seed: int, uses: int = 1
) -> Callable[[int], Batch]:
    """Give each step's batch. Making one costs more than a step, so each serves ``uses`` steps.

    A batch depends on the seed and the step alone, so a resumed run ends where an unbroken one
    would. For each further use, 40 batches are held.
    """
    held: dict[int, Batch] = {}

    def batch(step: int) -> Batch:
        newest, turn = divmod(step, uses)
        index = newest - turn * _REUSE_GAP
        index = index if index >= 0 else Random(step).randint(0, newest)
        held.pop(newest - 1 - (uses - 1) * _REUSE_GAP, None)
        if index not in held:
            held[index] = make(Random(f"{seed}/{index}"))
        return held[index]

    return batch


def train_network(
    network: nn.Module, loss_at: Callable[[int], Tensor], schedule: Schedule, checkpoint: Path
) -> None:
    """Train in place on each step's loss, continuing from ``checkpoint`` if it exists."""
    optimiser, steps = Optimiser(network.parameters()), schedule.steps
    first = _restore(checkpoint, network, optimiser) if checkpoint.exists() else 0
    network.train()
    for step in progress(range(first, steps), "Training the network"):
        network.zero_grad()
        loss_at(step).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        warm_up, cool_down = (step + 1) / 30, (1 - step / steps) / 0.7
        optimiser.step(schedule.learning_rate * min(1.0, warm_up, cool_down))
        if (step + 1) % _CHECKPOINT_STEPS == 0 or step + 1 == steps:
            _save(checkpoint, network, optimiser, step + 1)
    network.eval()


def _save(path: Path, network: nn.Module, optimiser: Optimiser, steps: int) -> None:
    weights = {f"network.{name}": value for name, value in network.state_dict().items()}
    if not torch.stack([value.isfinite().all() for value in weights.values()]).all():
        raise ModelError(f"Training diverged by step {steps}. Lower network.learning_rate.")
    write_tensors(path, weights | optimiser.state() | {"steps": torch.tensor(steps)})


def _restore(path: Path, network: nn.Module, optimiser: Optimiser) -> int:
    state = read_tensors(path)
    network.load_state_dict({name: state.pop(f"network.{name}") for name in network.state_dict()})
    steps = int(state.pop("steps"))
    optimiser.restore(state)
    return steps
