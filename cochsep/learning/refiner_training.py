"""Teach any task's last stage, above its frozen auditory stages."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import spectrogram, to_waveform
from cochsep.learning.signal_losses import listening_losses, waveform_loss
from cochsep.learning.trainer import TrainingSpec, copy_weights, train_network
from cochsep.network.refiner import Refiner, RefinerOutput
from cochsep.network.refiner_cues import Cells, Conditioning
from cochsep.scenes.rendering import Scene, SceneSpec, render
from cochsep.scenes.training_data import Split
from cochsep.settings.refiner import SceneSettings
from cochsep.settings.shared import Schedule
from cochsep.store.folder import Folder


class _Aims(NamedTuple):
    best_db: float
    """Where the waveform's error levels off."""
    listening: float
    """The weight of the ``listening_losses``."""
    harm: float
    """The further weight of any error beyond the mixture's own."""


_AGAINST_NOISE = _Aims(42.0, 1.5, 1.0)
# The few easy scenes would otherwise draw most of the effort. And unlike much noise, a rival's
# speech is loud enough for the waveform to notice.
_AGAINST_TALKERS = _Aims(30.0, 0.2, 0.0)
_HARMLESS_DB = 30.0


class Wanted(NamedTuple):
    """A batch of mixtures ``(batch, samples)``, and their talkers ``(batch, talkers, samples)``."""

    mixture: Tensor
    talkers: Tensor


def refiner_loss(output: RefinerOutput, wanted: Wanted) -> dict[str, Tensor]:
    """Compare the waveforms that the masks give with the talkers, in the order that fits best."""
    masks, mixture = output.masks(), wanted.mixture[:, None]
    spectrum = spectrogram(mixture, 2 * (masks.shape[-1] - 1))
    estimates = to_waveform(masks * spectrum, mixture.shape[-1])
    orders = torch.stack(
        [torch.stack(order, 1) for order in permutations(wanted.talkers.unbind(1))]
    )
    best = (orders * estimates.detach()).sum((2, 3), keepdim=True).argmax(0, keepdim=True)
    target = orders.take_along_dim(best, 0)[0]
    aims = _AGAINST_NOISE if len(orders) == 1 else _AGAINST_TALKERS
    heard = listening_losses(estimates, target, mixture)
    error_db = waveform_loss(estimates, target, mixture, aims.best_db)
    # In decibels, the few scenes whose voice is wrongly removed would have the least gradient.
    harm_db = (error_db - waveform_loss(mixture, target, mixture, _HARMLESS_DB)).relu()
    return {
        "waveform": (error_db + aims.harm * harm_db).mean(),
        **{name: aims.listening * term.mean() for name, term in heard.items()},
    }


@dataclass(frozen=True)
class RefinerTraining:
    """The training of a last stage.

    Attributes:
        refiner: The network, which is trained in place.
        settings: Its schedule.
        scenes: How its examples are made.
        bank: The auditory stages' filterbank.
        conditioning: Runs the auditory stages. Its result serves ``settings.uses`` steps.
        earlier: All that ``conditioning`` depends on, in a form that has a ``digest``.
        prefilter: What the model does to ``(batch, 1, samples)`` first, if anything.
    """

    refiner: Refiner
    settings: Schedule
    scenes: SceneSettings
    bank: GammatoneBank
    conditioning: Callable[[Periphery], Conditioning]
    earlier: object
    prefilter: Callable[[Tensor], Tensor] | None = None

    def run(self, split: Split, seed: int, output: Folder) -> None:
        """Go on from the weights that the network has."""
        weights = copy_weights(self.refiner)
        scenes, held_out = split.scenes(self.scenes, self.settings.minutes, self.refiner.sources)
        spec = TrainingSpec(
            self.refiner,
            scenes.loaded,
            self._prepare,
            refiner_loss,
            (self.earlier, weights, scenes.depends_on, held_out.depends_on),
            lambda: held_out,
            "refiner",
        )
        train_network(spec, self.settings, seed, output)

    def _prepare(self, spec: SceneSpec) -> tuple[Cells, Wanted]:
        scene = render(spec)
        if self.prefilter is not None:  # What it would take from clean speech is not wanted either.
            talkers = self.prefilter(scene.talkers)
            scene = Scene(talkers, (self.prefilter(talkers + scene.noise[:, None]) - talkers)[:, 0])
        periphery = Periphery(self.bank, scene.mixture)
        cues = self.refiner.cues(periphery, self.conditioning(periphery))
        if self.settings.bfloat16:
            cues = Cells(*(part.bfloat16() for part in cues))
        return cues, Wanted(scene.mixture, scene.talkers)
