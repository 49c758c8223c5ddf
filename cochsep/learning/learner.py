"""The one way in which every task keeps, adapts or trains a network."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from cochsep.errors import ConfigError
from cochsep.learning.choice import DevelopmentScore
from cochsep.learning.lineage import UPPER_PARTS, Stages, joined, take_part
from cochsep.learning.losses import OwnLoss
from cochsep.learning.trainer import TrainingSpec, copy_weights, train_network
from cochsep.settings.shared import LearnedSettings, ModelSettings, Schedule
from cochsep.store.digests import digest
from cochsep.store.folder import Folder
from cochsep.store.model_folder import StoredModel, bundled, read_model
from cochsep.store.own_code import custom_code

CUSTOM = "custom"
"""The part that holds a user's own network."""

_log = logging.getLogger(__name__)


class Supply(Protocol):
    """Where examples come from, such as ``Scenes``."""

    @property
    def depends_on(self) -> object:
        """Everything that the examples depend on, in a form that has a ``digest``."""

    def loaded(self, device: torch.device) -> Any:
        """Load the data for a device, and return the object that draws the examples."""


class Lesson(NamedTuple):
    """A network's examples and loss. See ``TrainingSpec`` for the fields of the same names."""

    training: Supply
    held_out: Supply | None
    prepare: Callable[[Any], tuple[Any, Any]]
    loss: Callable[[Any, Any], Mapping[str, Tensor]]
    depends_on: object = None
    """What else the batches depend on, such as the stages below the network."""
    examples: Callable[[Any], Any] = lambda supply: supply
    """Wraps the training or held-out supply, to add what the network needs, such as labels."""
    compiles: bool = False


class Learner:
    """Loads or trains each network of one model, and records where its weights came from.

    Attributes:
        start: The model that ``start=`` names.
        seed: The training's seed. With ``start`` it is mixed with that model's id, so that further
            training does not repeat the same scenes.
        own_loss: The user's loss, if there is one.
        earlier: The data that the inherited weights were trained on, as entries for a card's
            ``data``.
        kept: For each network that was trained, which step's weights it has, and their score.
    """

    def __init__(self, settings: LearnedSettings, start: Path | None, folder: Folder) -> None:
        self._settings, self._folder = settings, folder
        self.start = None if start is None else read_model(start)
        self.seed = settings.seed
        if self.start is not None:
            self.seed = int(digest(settings.seed, self.start.card["id"])[:8], 16)
        self.own_loss = OwnLoss(settings.loss) if settings.loss else None
        self.earlier = Stages()
        self.kept: dict[str, dict[str, Any]] = {}
        self._givers: dict[nn.Module, StoredModel] = {}

    def provide(self, part: str, network: nn.Module, *, train: bool) -> StoredModel | None:
        """Load a network's starting weights, and return the model that they came from, if any.

        They come from ``start``. If that has no such part, a network that will be trained keeps its
        random weights, and any other gets the bundled model's.
        """
        giver, optional = self.start, part in (*UPPER_PARTS, CUSTOM)
        if giver is not None and optional and part not in giver.parts:
            if part == CUSTOM:
                _log.warning("%s: has no custom network, so a new one is trained.", giver.folder)
            giver = None
        if giver is None and train:
            return None
        giver = giver or read_model(bundled(self._settings.task))
        if train and optional and _shapes(giver.parts[part]) != _shapes(network.state_dict()):
            _log.warning("%s: its %s has other sizes, so a new one is trained.", giver.folder, part)
            return None
        if not train and part == "network" and isinstance(self._settings, ModelSettings):
            _require_same_front_end(self._settings, giver)
        self.earlier = joined(self.earlier, take_part(network, giver, part))
        self._givers[network] = giver
        return giver

    def was_given(self, *networks: nn.Module) -> bool:
        """Say whether all these networks got their weights from a stored model."""
        return all(network in self._givers for network in networks)

    def train(
        self,
        name: str,
        network: nn.Module,
        schedule: Schedule,
        lesson: Lesson,
        score: DevelopmentScore | None = None,
        *,
        adapts: bool | None = None,
    ) -> None:
        """Train a network from the weights that it has, and leave it as it will be stored.

        Args:
            name: Names its curves, and its entry in ``kept``.
            network: It is changed in place.
            schedule: With no steps, nothing happens.
            lesson: Its examples and loss.
            score: The task's development score, which chooses the weights when the network
                ``adapts``.
            adapts: Whether the starting weights are scored, and kept if no later ones are better.
                By default it is true if they came from a stored model.
        """
        if not schedule.steps:
            return
        if not any(weights.requires_grad for weights in network.parameters()):
            raise ConfigError(f"The {name} has no weights to train. Add network.steps=0.")
        training, held_out, prepare, loss, below, examples, compiles = lesson
        settings = self._settings
        adapts = self.was_given(network) if adapts is None else adapts
        own = settings.custom, settings.loss, custom_code(settings, training=True)
        supplies = training.depends_on, held_out and held_out.depends_on
        spec = TrainingSpec[Any, Any](
            network,
            lambda device: examples(training.loaded(device)),
            prepare,
            loss,
            (settings.task, name, copy_weights(network), below, supplies, own),
            None if held_out is None else lambda: examples(held_out),
            name,
            compiles,
            adapts,
            score if adapts else None,
            rounds=not settings.custom,
            optimizer=settings.optimizer,
            may_skip_layers=bool(settings.custom or settings.loss),
        )
        self.kept[name] = train_network(spec, schedule, self.seed, self._folder)

    def record(self) -> dict[str, Any]:
        """Give the card's entries ``start`` (the id of the starting model) and ``kept``."""
        givers = sorted(self._givers.values(), key=lambda giver: giver is not self.start)
        start = {"start": givers[0].card["id"]} if givers else {}
        return start | ({"kept": self.kept} if self.kept else {})


def _shapes(state: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(value.shape) for name, value in state.items()}


def _require_same_front_end(settings: ModelSettings, stored: StoredModel) -> None:
    """A network that is not trained again needs the filterbank that it learned on."""
    usable = stored.task == settings.task and "network" in stored.parts
    own = stored.settings(type(settings)) if usable else settings
    if (settings.bank, settings.network.widths) != (own.bank, own.network.widths):
        raise ConfigError(
            f"The network in {stored.folder} does not have these bank.* or network.* settings. "
            "Add network.train=true to train one that does."
        )
