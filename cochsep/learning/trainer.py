"""Train any network, with checkpoints."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from cochsep.errors import CochsepError, ConfigError, ModelError
from cochsep.learning.batches import piece_generator, piece_sizes, reused
from cochsep.learning.choice import Choice, DevelopmentScore
from cochsep.learning.curves import Curves
from cochsep.learning.optimizer import Optimizer, OwnOptimizer
from cochsep.network.layers import halved
from cochsep.runtime import distributed
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.nested import each_tensor, moved
from cochsep.runtime.precision import compiled_repeatably
from cochsep.runtime.prefetch import in_workers
from cochsep.runtime.progress import progress
from cochsep.scoring.intervals import resample
from cochsep.settings.own_code import Options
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
_SCORINGS_OF_A_SHORT_RUN = 4  # Scoring whole mixtures can cost as much as a hundred steps.

Drawn = TypeVar("Drawn")
Drawn_co = TypeVar("Drawn_co", covariant=True)
Target = TypeVar("Target")


class Examples(Protocol[Drawn_co]):
    """An endless supply of examples."""

    def draw(self, size: int, rng: Random) -> Drawn_co:
        """Mix a batch on the CPU, from the generator alone, as a named tuple of tensors."""


@dataclass(frozen=True)
class TrainingSpec(Generic[Drawn, Target]):
    """Everything that defines one network's training, apart from its schedule."""

    network: nn.Module
    """It takes one input, and gives a tensor or nested named tuples of tensors."""
    examples: Callable[[torch.device], Examples[Drawn]]
    """Called with the network's device, and only if there are steps left: it may take minutes."""
    prepare: Callable[[Drawn], tuple[Any, Target]]
    """Makes the network's input and the target from a batch on the network's device."""
    loss: Callable[[Any, Target], Mapping[str, Tensor]]
    """Compares the network's output, in float32, with the target. The named terms are summed."""
    depends_on: object
    """All that the batches depend on, in a form that has a ``digest``."""
    development: Callable[[], Examples[Drawn]] | None = None
    """Held-out examples. Without a ``score``, their loss decides which weights are kept."""
    name: str = "network"
    compiles: bool = False
    """Whether a long run on a GPU is worth the minutes that ``torch.compile`` takes."""
    adapts: bool = False
    """Whether the starting weights are scored too, and kept if no later ones are better."""
    score: DevelopmentScore | None = None
    """The task's own score, which decides which weights are kept."""
    rounds: bool = True
    """Whether the weights will be stored ``halved``. They are then scored and kept in that form."""
    optimizer: Options = field(default_factory=dict)
    """The user's optimizer, in place of ours."""
    may_skip_layers: bool = False
    """Whether some weights may get no gradient, as with a user's network or loss."""


def copy_weights(network: nn.Module) -> dict[str, Tensor]:
    """Copy a network's state, so that further steps do not change it."""
    return {name: value.clone() for name, value in network.state_dict().items()}


def train_network(
    spec: TrainingSpec[Any, Any], schedule: Schedule, seed: int, output: Folder
) -> dict[str, Any]:
    """Train in place, and say which step's weights were kept; see ``Choice.record``.

    It continues from the checkpoint that the same request left in ``output``.
    Each batch is divided among the job's processes. If a lone process runs out of memory, it
    takes each batch in smaller pieces and adds up their gradients.
    """
    training, pieces = _Training(spec, schedule, seed, output), distributed.size()
    if schedule.batch_size < pieces:
        raise ConfigError(f"{pieces} processes need a batch_size of at least {pieces}.")
    while training.step < schedule.steps:
        try:
            gpus = [training.device] if training.device.type == "cuda" else []
            with true_float32(training.device), torch.random.fork_rng(gpus):
                training.run(pieces)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            if distributed.size() > 1 or pieces == schedule.batch_size:
                remedy = "Lower the batch_size or the uses, or give the job more GPUs."
                raise CochsepError(f"Training ran out of memory. {remedy}") from error
            pieces = min(2 * pieces, schedule.batch_size)
            _log.warning("Memory ran out, so each batch is now taken in %d pieces.", pieces)
        # Only after the except block are the failed batch's tensors freed.
        torch.cuda.empty_cache()
    # Each process has its own batch-norm statistics, and only rank 0 has the best weights.
    record = distributed.from_leader(training.choice.record(schedule.steps))
    kept = training.stored_weights()
    if distributed.leads() and record["step"] != schedule.steps:
        kept = training.choice.best_weights()
    spec.network.load_state_dict(distributed.from_leader({k: v.cpu() for k, v in kept.items()}))
    spec.network.eval()
    return record


class _Training:
    """The state of one network's training, all of which goes into its checkpoint."""

    def __init__(
        self, spec: TrainingSpec[Any, Any], schedule: Schedule, seed: int, output: Folder
    ) -> None:
        self._spec, self._schedule, self._seed = spec, schedule, seed
        chosen_by = spec.adapts, spec.score and (spec.score.name, spec.score.depends_on)
        name = digest(seed, schedule, spec.depends_on, spec.optimizer, chosen_by)[:16]
        self._path = output.path / "checkpoints" / f"network-{name}.safetensors"
        usual = min(_CHECKPOINT_STEPS, max(20, schedule.steps // 10))
        self._interval = max(usual, schedule.steps // _MOST_CHECKPOINTS)
        self._optimizer = (
            OwnOptimizer(spec.network.parameters(), spec.optimizer, schedule.learning_rate)
            if spec.optimizer
            else Optimizer(spec.network.parameters(), bfloat16=schedule.bfloat16)
        )
        self._examples: Examples[Any] | None = None
        self._development: list[Any] = []
        self._losses: list[Tensor] = []
        self._held_out = torch.empty(0)  # The latest development loss, and its bootstrap draws.
        self.device = next(spec.network.parameters()).device

        state = distributed.from_leader(self._read_checkpoint() if distributed.leads() else {})
        self.step, rows = int(state.pop("steps", 0)), state.pop("curves", None)
        by_loss = DevelopmentScore("loss", False, lambda: self._held_out)
        self.choice = Choice(spec.score or by_loss, _take(state, "choice."))
        named = spec.score.name if spec.score else None
        self._curves = Curves(output, spec.name, schedule.steps, named, rows)
        if state:
            spec.network.load_state_dict(_take(state, "network."))
            self._optimizer.restore(state)

    def _read_checkpoint(self) -> dict[str, Tensor]:
        state = read_checked(self._path)
        if state is None and self._path.exists():
            _log.warning("%s: is damaged, so training starts anew.", self._path)
        return state or {}

    def run(self, pieces: int) -> None:
        """Take the remaining steps."""
        network, schedule = self._spec.network.train(), self._schedule
        shared: Callable[[Any], Any] = distributed.synchronised(
            network, may_skip_layers=self._spec.may_skip_layers
        )
        if self._spec.compiles and self.device.type == "cuda" and schedule.steps >= _LONG_STEPS:
            # Where nothing can be compiled, the plain form goes on.
            lenient = torch._dynamo.config.patch(suppress_errors=True)
            shared = lenient(compiled_repeatably(shared))
        steps, sizes = range(self.step, schedule.steps), piece_sizes(schedule.batch_size, pieces)
        own = dict(list(enumerate(sizes))[distributed.rank() :: distributed.size()])
        self._development = self._development or self._draw_development()
        if self._spec.adapts and not self._curves.rows and distributed.leads():
            self._curves.start(self._score_development())
        batches = reused(lambda numbers: self._make(numbers, own), steps, schedule.uses)
        for batch in progress(batches, f"Training the {self._spec.name}", len(steps)):
            self._seed_step()
            network.zero_grad()
            losses = []
            for size, piece in zip(own.values(), batch, strict=True):
                terms = self._terms(shared, piece)
                share = torch.stack(list(terms.values())) * (size / schedule.batch_size)
                # The processes' gradients are averaged, but we need their sum.
                (share.sum() * distributed.size()).backward()
                losses.append(share.detach())
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            self._optimizer.step(self._rate(self.step))
            self._losses.append(torch.stack(losses).sum(0))
            self.step += 1
            if self.step % self._interval == 0 or self.step == schedule.steps:
                self._pause(list(terms))

    def _seed_step(self) -> None:
        """Make dropout, if a network has any, the same in a resumed run."""
        seed = Random(f"{self._seed}/{self.step}/{distributed.rank()}").getrandbits(63)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)  # Of the current device, which is the job's.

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
        # The bootstrap needs enough groups, whose size must not depend on the number of processes.
        size = min(max(1, count // _DEVELOPMENT_GROUPS), self._schedule.batch_size)

        def draw(number: int) -> Any:
            return examples.draw(size, piece_generator(self._seed, f"development/{number}", 0))

        return [self._prepared(one) for one in in_workers(draw, range(count // size), self.device)]

    def _terms(self, network: Callable[[Any], Any], piece: tuple[Any, Any]) -> Mapping[str, Tensor]:
        inputs, target = piece
        # Inside `true_float32`, autocast's cache would never drop the first step's weights.
        with torch.autocast(
            self.device.type, torch.bfloat16, self._schedule.bfloat16, cache_enabled=False
        ):
            answer = network(inputs)
        return self._spec.loss(each_tensor(Tensor.float, answer), target)

    def stored_weights(self) -> dict[str, Tensor]:
        """Give the network's present weights as they would be stored."""
        weights = copy_weights(self._spec.network)
        return halved(weights) if self._spec.rounds else weights

    def _is_scored_now(self) -> bool:
        """Say whether to measure the task's score at this checkpoint. A short run skips some."""
        steps = self._schedule.steps
        pauses = 1 if steps >= _LONG_STEPS else steps / self._interval / _SCORINGS_OF_A_SHORT_RUN
        return self.step == steps or self.step % (math.ceil(pauses) * self._interval) == 0

    @torch.no_grad()
    def _score_development(self) -> tuple[float, float]:
        """Give the development loss and score of the rounded weights; NaN if not measured."""
        network, loss, score = self._spec.network.eval(), math.nan, math.nan
        exact, stored = copy_weights(network), self.stored_weights()
        network.load_state_dict(stored)
        try:
            if self._development:
                terms = (self._terms(network, one) for one in self._development)
                losses = torch.stack([torch.stack([*one.values()]).sum() for one in terms]).cpu()
                draws = resample(range(len(losses)), 0) @ losses.double() / len(losses)
                self._held_out, loss = draws if len(losses) > 1 else draws[:1], float(draws[0])
            if self._spec.score and self._is_scored_now():
                score = self.choice.offer(self.step, stored)
            elif self._development and not self._spec.score:
                self.choice.offer(self.step, stored)
        finally:
            network.train().load_state_dict(exact)
        return loss, score

    @torch.no_grad()
    def _pause(self, terms: Sequence[str]) -> None:
        """Score the development examples, report, and write the checkpoint."""
        network, losses = self._spec.network, distributed.total(torch.stack(self._losses)).cpu()
        if not torch.stack([value.isfinite().all() for value in network.parameters()]).all():
            raise ModelError(
                f"Training diverged by step {self.step}. Lower the learning_rate. A loss of your "
                "own must be finite for a silent target too."
            )
        if distributed.leads():
            development = self._score_development()
            rates = [self._rate(step) for step in range(self.step - len(losses), self.step)]
            named, kept = dict(zip(terms, losses.T, strict=True)), self.choice.kept_step(self.step)
            self._curves.report(self.step, rates, named, development, kept)
            state = {f"network.{name}": value for name, value in copy_weights(network).items()}
            state |= {f"choice.{name}": value for name, value in self.choice.state().items()}
            state |= {"curves": torch.tensor(self._curves.rows, dtype=torch.float64)}
            state |= self._optimizer.state() | {"steps": torch.tensor(self.step)}
            write_checked(self._path, state)
        self._losses = []


def _take(state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    names = [name for name in state if name.startswith(prefix)]
    return {name.removeprefix(prefix): state.pop(name) for name in names}
