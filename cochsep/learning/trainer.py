"""Train any network, with checkpoints."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from cochsep.errors import CochsepError, ConfigError, ModelError
from cochsep.learning.batches import piece_generator, piece_sizes, reused
from cochsep.learning.curves import Curves
from cochsep.learning.optimiser import Optimiser
from cochsep.runtime import distributed
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.nested import each_tensor, moved
from cochsep.runtime.precision import compiled_repeatably
from cochsep.runtime.prefetch import in_workers
from cochsep.runtime.progress import progress
from cochsep.settings.shared import Schedule
from cochsep.store.checked import read_checked, write_checked
from cochsep.store.digests import digest
from cochsep.store.folder import Folder

_log = logging.getLogger(__name__)
_CHECKPOINT_STEPS = 200
_MOST_CHECKPOINTS = 25  # A GPU takes 200 steps in seconds, so a long run pauses less often.
_LONG_STEPS = 5000
_STEPS_PER_DEVELOPMENT_BATCH = 12  # Scoring them then costs a few per cent of the training.
_FEWEST_DEVELOPMENT_EXAMPLES = 16  # One small batch would choose a short run's weights by chance.
_MOST_DEVELOPMENT_EXAMPLES = 256
_DEVELOPMENT_GROUPS = 16

Drawn = TypeVar("Drawn")
Drawn_co = TypeVar("Drawn_co", covariant=True)
Target = TypeVar("Target")


class Examples(Protocol[Drawn_co]):
    """An endless supply of examples."""

    def draw(self, size: int, rng: Random) -> Drawn_co:
        """Mix a batch on the CPU, from the generator alone, as a named tuple of tensors."""


@dataclass(frozen=True)
class TrainingSpec(Generic[Drawn, Target]):
    """What a network is taught."""

    network: nn.Module
    """It takes one input, and gives a named tuple of tensors or of further named tuples."""
    examples: Callable[[torch.device], Examples[Drawn]]
    """Called with the network's device, and only if there are steps left: it may take minutes."""
    prepare: Callable[[Drawn], tuple[Any, Target]]
    """Makes the network's input and the target from a batch on the network's device."""
    loss: Callable[[Any, Target], Mapping[str, Tensor]]
    """Compares the network's output, in float32, with the target. The named terms are summed."""
    depends_on: object
    """All that the batches depend on, in a form that has a ``digest``."""
    development: Callable[[], Examples[Drawn]] | None = None
    """Held-out examples. Earlier weights are kept if their loss on them is clearly lower."""
    name: str = "network"
    compiles: bool = False
    """Whether a long run on a GPU repays the minutes that ``torch.compile`` takes."""


def copy_weights(network: nn.Module) -> dict[str, Tensor]:
    """Give a network's state, which further steps will not change."""
    return {name: value.clone() for name, value in network.state_dict().items()}


def train_network(
    spec: TrainingSpec[Any, Any], schedule: Schedule, seed: int, output: Folder
) -> None:
    """Train in place, continuing from the checkpoint that the same request left in ``output``.

    Each batch is divided among the job's processes. If a lone process runs out of memory, it
    takes each batch in smaller pieces and adds up their gradients.
    """
    training, pieces = _Training(spec, schedule, seed, output), distributed.size()
    if schedule.batch_size < pieces:
        raise ConfigError(f"{pieces} processes need a batch_size of at least {pieces}.")
    while training.step < schedule.steps:
        try:
            with true_float32(training.device):
                training.run(pieces)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            if distributed.size() > 1 or pieces == schedule.batch_size:
                remedy = "Lower the batch_size or the uses, or give the job more GPUs."
                raise CochsepError(f"Training ran out of memory. {remedy}") from error
            pieces = min(2 * pieces, schedule.batch_size)
            _log.warning("Memory ran out, so each batch is now taken in %d pieces.", pieces)
        torch.cuda.empty_cache()  # Only here has a traceback let go of the batch's tensors.
    # The processes' running statistics differ, and only the leader knows the best weights.
    kept = training.chosen_weights()
    spec.network.load_state_dict(distributed.from_leader({k: v.cpu() for k, v in kept.items()}))
    spec.network.eval()


class _Training:
    """The state of one network's training, all of which goes into its checkpoint."""

    def __init__(
        self, spec: TrainingSpec[Any, Any], schedule: Schedule, seed: int, output: Folder
    ) -> None:
        self._spec, self._schedule, self._seed = spec, schedule, seed
        name = digest(seed, schedule, spec.depends_on)[:16]
        self._path = output.path / "checkpoints" / f"network-{name}.safetensors"
        usual = min(_CHECKPOINT_STEPS, max(20, schedule.steps // 10))
        self._interval = max(usual, schedule.steps // _MOST_CHECKPOINTS)
        self._optimiser = Optimiser(spec.network.parameters(), bfloat16=schedule.bfloat16)
        self._examples: Examples[Any] | None = None
        self._development: list[Any] = []
        self._losses: list[Tensor] = []
        self.device = next(spec.network.parameters()).device

        state = distributed.from_leader(self._read_checkpoint() if distributed.leads() else {})
        self.step, self.best = int(state.pop("steps", 0)), _take(state, "best.")
        rows = state.pop("curves", None)
        self._curves = Curves(output, spec.name, schedule.steps, rows)
        if state:
            spec.network.load_state_dict(_take(state, "network."))
            self._optimiser.restore(state)

    def _read_checkpoint(self) -> dict[str, Tensor]:
        state = read_checked(self._path)
        if state is None and self._path.exists():
            _log.warning("%s: is damaged, so training starts anew.", self._path)
        return state or {}

    def run(self, pieces: int) -> None:
        """Take the remaining steps."""
        network, schedule = self._spec.network.train(), self._schedule
        shared: Callable[[Any], Any] = distributed.synchronised(network)
        if self._spec.compiles and self.device.type == "cuda" and schedule.steps >= _LONG_STEPS:
            # Where nothing can be compiled, the plain form goes on.
            lenient = torch._dynamo.config.patch(suppress_errors=True)
            shared = lenient(compiled_repeatably(shared))
        steps, sizes = range(self.step, schedule.steps), piece_sizes(schedule.batch_size, pieces)
        own = dict(list(enumerate(sizes))[distributed.rank() :: distributed.size()])
        self._development = self._development or self._draw_development()
        batches = reused(lambda numbers: self._make(numbers, own), steps, schedule.uses)
        for batch in progress(batches, f"Training the {self._spec.name}", len(steps)):
            network.zero_grad()
            losses = []
            for size, piece in zip(own.values(), batch, strict=True):
                terms = self._terms(shared, piece)
                share = torch.stack(list(terms.values())) * (size / schedule.batch_size)
                # The processes' gradients are averaged, and these shares must be added.
                (share.sum() * distributed.size()).backward()
                losses.append(share.detach())
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            self._optimiser.step(self._rate(self.step))
            self._losses.append(torch.stack(losses).sum(0))
            self.step += 1
            if self.step % self._interval == 0 or self.step == schedule.steps:
                self._pause(list(terms))

    def _rate(self, step: int) -> float:
        warm_up, cool_down = (step + 1) / 30, (1 - step / self._schedule.steps) / 0.7
        return self._schedule.learning_rate * min(1.0, warm_up, cool_down)

    @torch.no_grad()
    def _prepared(self, drawn: Any) -> tuple[Any, Any]:
        return self._spec.prepare(moved(drawn, self.device))

    def _make(self, numbers: Sequence[int], sizes: Mapping[int, int]) -> Iterator[list[Any]]:
        examples = self._examples = self._examples or self._spec.examples(self.device)

        def draw(number: int) -> list[Any]:
            return [
                examples.draw(n, piece_generator(self._seed, number, p)) for p, n in sizes.items()
            ]

        for pieces in in_workers(draw, numbers, self.device):
            yield [self._prepared(piece) for piece in pieces]

    def _draw_development(self) -> list[Any]:
        if self._spec.development is None or not distributed.leads():
            return []
        examples, count = self._spec.development(), self._interval // _STEPS_PER_DEVELOPMENT_BATCH
        fewest = min(_FEWEST_DEVELOPMENT_EXAMPLES, self._schedule.steps // 10)
        count = max(fewest, max(1, count) * self._schedule.batch_size)
        count = min(count, _MOST_DEVELOPMENT_EXAMPLES)
        # Their groups do not depend on how the batches are divided, and are enough to compare.
        size = min(max(1, count // _DEVELOPMENT_GROUPS), self._schedule.batch_size)

        def draw(number: int) -> Any:
            return examples.draw(size, piece_generator(self._seed, f"development/{number}", 0))

        return [self._prepared(one) for one in in_workers(draw, range(count // size), self.device)]

    def _terms(self, network: Callable[[Any], Any], piece: tuple[Any, Any]) -> Mapping[str, Tensor]:
        inputs, target = piece
        # Within `true_float32`, autocast's cache would keep the first step's weights for good.
        with torch.autocast(
            self.device.type, torch.bfloat16, self._schedule.bfloat16, cache_enabled=False
        ):
            answer = network(inputs)
        return self._spec.loss(each_tensor(Tensor.float, answer), target)

    @torch.no_grad()
    def _held_out_losses(self) -> Tensor:
        network = self._spec.network.eval()
        terms = (self._terms(network, one) for one in self._development)
        return torch.stack([torch.stack(list(one.values())).sum() for one in terms])

    def chosen_weights(self) -> dict[str, Tensor]:
        """Give the last weights, unless the best lead by two standard errors on the held-out ones.

        The lowest of many noisy losses is often chance, and the last weights have settled.
        """
        network = self._spec.network
        last = copy_weights(network)
        if not self.best or all(torch.equal(self.best[k].to(v), v) for k, v in last.items()):
            return last
        self._development = self._development or self._draw_development()
        if len(self._development) < 2:
            return self.best
        with true_float32(self.device):
            lead = self._held_out_losses()
            network.load_state_dict(self.best)
            lead -= self._held_out_losses()
        return self.best if lead.mean() > 2 * lead.std() / math.sqrt(len(lead)) else last

    @torch.no_grad()
    def _pause(self, terms: Sequence[str]) -> None:
        """Score the development examples, report, and write the checkpoint."""
        network, losses = self._spec.network, distributed.total(torch.stack(self._losses)).cpu()
        weights = copy_weights(network)
        if not torch.stack([value.isfinite().all() for value in weights.values()]).all():
            raise ModelError(f"Training diverged by step {self.step}. Lower the learning_rate.")
        if distributed.leads():
            development = float(self._held_out_losses().mean()) if self._development else math.nan
            network.train()
            self.best = weights if development < self._curves.best else self.best
            rates = [self._rate(step) for step in range(self.step - len(losses), self.step)]
            self._curves.report(self.step, rates, terms, losses, development)
            state = {f"network.{name}": value for name, value in network.state_dict().items()}
            state |= {f"best.{name}": value for name, value in self.best.items()}
            state |= {"curves": torch.tensor(self._curves.rows, dtype=torch.float64)}
            state |= self._optimiser.state() | {"steps": torch.tensor(self.step)}
            write_checked(self._path, state)
        self._losses = []


def _take(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    names = [name for name in state if name.startswith(prefix)]
    return {name.removeprefix(prefix): state.pop(name) for name in names}
