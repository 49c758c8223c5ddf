"""Give any task its last stage: the bundled one, or one taught above frozen auditory stages."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import spectrogram, to_waveform
from cochsep.errors import ConfigError
from cochsep.learning.material import Material
from cochsep.learning.scenes import Scene
from cochsep.learning.signal_losses import signal_losses
from cochsep.learning.trainer import DEVELOPMENT_MINUTES, Course, further_seed, train_network
from cochsep.network.refiner import Refiner, RefinerOutput
from cochsep.network.refiner_cues import Hints
from cochsep.settings.refiner import RefinerSettings, SceneSettings
from cochsep.store.folder import Folder
from cochsep.store.model_folder import StoredModel

Stages = dict[str, dict[str, Any]]
"""Entries for a card's ``data``."""


class Wanted(NamedTuple):
    """A batch of mixtures ``(batch, samples)``, and their talkers ``(batch, talkers, samples)``."""

    mixture: Tensor
    talkers: Tensor


def refiner_loss(output: RefinerOutput, wanted: Wanted) -> dict[str, Tensor]:
    """Compare the waveforms that the masks give with the talkers, in the order that fits best."""
    masks, mixture = output.masks(), wanted.mixture[:, None]
    spectrum = spectrogram(mixture, 2 * (masks.shape[-1] - 1))
    estimates = to_waveform(masks * spectrum, mixture.shape[-1])
    orders = [wanted.talkers[:, list(order)] for order in permutations(range(masks.shape[1]))]
    terms = signal_losses(estimates, torch.stack(orders), mixture)
    best = torch.stack(list(terms.values())).sum((0, 3)).argmin(0, keepdim=True)
    return {name: term.mean(2).gather(0, best).mean() for name, term in terms.items()}


def load_refiner(refiner: Refiner, stored: StoredModel) -> Stages:
    """Copy a model's last stage in, and give the record of what it has heard."""
    try:
        refiner.load_state_dict(stored.parts["refiner"])
    except (KeyError, RuntimeError) as error:
        raise ConfigError(
            f"{stored.folder}: has no last stage with this refiner.window_samples and these "
            "widths. Train a new one, with refiner.train=true and without start=."
        ) from error
    return {name: stage for name, stage in stored.card["data"].items() if "refiner" in name}


@dataclass(frozen=True)
class Refining:
    """The training of a last stage.

    Attributes:
        refiner: The network, which is trained in place.
        settings: Its own.
        scenes: How its examples are made.
        bank: The auditory stages' filterbank.
        hints: Runs the auditory stages. Its result is reused for ``settings.uses`` steps.
        earlier: All that ``hints`` depends on, in a form that has a ``digest``.
    """

    refiner: Refiner
    settings: RefinerSettings
    scenes: SceneSettings
    bank: GammatoneBank
    hints: Callable[[Periphery], Hints]
    earlier: object

    def run(
        self, kept: Material, held: Material, seed: int, output: Folder, start: StoredModel | None
    ) -> Stages:
        """Learn from ``kept``, watched on ``held``, from ``start``'s weights if it is given."""
        before = {} if start is None else load_refiner(self.refiner, start)
        weights = {name: value.clone() for name, value in self.refiner.state_dict().items()}
        scenes = kept.scenes(self.scenes, self.settings.minutes, self.refiner.sources)
        held_out = held.scenes(self.scenes, DEVELOPMENT_MINUTES, self.refiner.sources)
        material = self.earlier, weights, scenes.material, held_out.material
        course = Course(
            self.refiner,
            lambda: scenes,
            self._prepare,
            refiner_loss,
            material,
            lambda: held_out,
            "refiner",
        )
        train_network(course, self.settings, further_seed(seed, start), output)
        heard = kept.describe()
        if start is None:
            return {"refiner": heard}
        last = before.pop("refiner")
        runs = [*last.get("earlier_runs", []), start.card["settings"]["refiner"]]
        if any(last.get(key) != value for key, value in heard.items()):
            before[f"refiner_{start.card['id']}"] = last
        return before | {"refiner": heard | {"earlier_runs": runs}}

    def _prepare(self, scene: Scene) -> tuple[Tensor, Wanted]:
        periphery = Periphery(self.bank, scene.mixture)
        cues = self.refiner.cues(periphery, self.hints(periphery))
        wanted = Wanted(scene.mixture, scene.talkers)
        return cues.bfloat16() if self.settings.bfloat16 else cues, wanted
