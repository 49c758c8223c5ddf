"""Give a task its network: the bundled one, or one trained with checkpoints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from random import Random
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.errors import ConfigError, ModelError
from cochsep.learning.optimiser import Optimiser
from cochsep.progress import progress
from cochsep.settings import ModelSettings
from cochsep.store.digests import digest
from cochsep.store.files import read_tensors, write_tensors
from cochsep.store.model_folder import bundled, read_model

_CHECKPOINT_STEPS = 200
_REUSE_GAP = 40  # Fresh batches between two uses of one.

Item = TypeVar("Item")
Batch = TypeVar("Batch")
Drawn = TypeVar("Drawn")
Target = TypeVar("Target")


class Schedule(Protocol):
    """How long, how fast and how precisely to train. It is a dataclass."""

    @property
    def steps(self) -> int: ...

    @property
    def uses(self) -> int: ...

    @property
    def learning_rate(self) -> float: ...

    @property
    def bfloat16(self) -> bool: ...


@dataclass(frozen=True)
class Course(Generic[Drawn, Target]):
    """What a network is taught."""

    network: nn.Module
    """It takes one input, and gives a named tuple of tensors."""
    draw: Callable[[Random], Drawn]
    """Mixes a batch on the CPU, from the generator alone."""
    prepare: Callable[[Drawn], tuple[Any, Target]]
    """Makes the network's input and the target, on the network's device."""
    loss: Callable[[Any, Target], Tensor]
    """Compares the network's output, in float32, with the target."""
    material: object
    """All that the batches depend on, in a form that has a ``digest``."""


def load_bundled_network(network: nn.Module, settings: ModelSettings) -> dict[str, Any]:
    """Copy the task's bundled weights in, and give the record of their training."""
    stored = read_model(bundled(settings.task))
    own = stored.settings(type(settings))
    wanted = replace(settings.network, train=True, bfloat16=own.network.bfloat16)
    if (settings.bank, wanted) != (own.bank, own.network):
        raise ConfigError(
            "The bundled network does not have these bank.* or network.* settings. "
            "Add network.train=true to train one that does."
        )
    network.load_state_dict(stored.parts["network"])
    record: dict[str, Any] = stored.card["data"]["network"]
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


def train_network(course: Course[Any, Any], schedule: Schedule, seed: int, output: Path) -> None:
    """Train in place, continuing from the checkpoint that the same request left in ``output``."""
    name = digest(seed, schedule, course.material)[:16]
    checkpoint = output / "checkpoints" / f"network-{name}.safetensors"
    network, steps = course.network, schedule.steps
    device_type = next(network.parameters()).device.type
    make = torch.no_grad()(lambda rng: course.prepare(course.draw(rng)))
    batch, optimiser = fresh_batches(make, seed, schedule.uses), Optimiser(network.parameters())
    first = _restore(checkpoint, network, optimiser) if checkpoint.exists() else 0
    network.train()
    for step in progress(range(first, steps), "Training the network"):
        network.zero_grad()
        inputs, target = batch(step)
        with torch.autocast(device_type, torch.bfloat16, schedule.bfloat16):
            answer = network(inputs)
        course.loss(type(answer)(*(part.float() for part in answer)), target).backward()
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
