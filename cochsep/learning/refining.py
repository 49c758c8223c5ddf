"""Teach the last stage of any task, above auditory stages that stay as they are."""

from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import spectrogram, to_waveform
from cochsep.learning.scenes import Scene, Scenes
from cochsep.learning.signal_losses import signal_losses
from cochsep.learning.trainer import Course
from cochsep.network.refiner import Refiner, RefinerOutput
from cochsep.network.refiner_cues import Hints
from cochsep.settings.refiner import RefinerSettings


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


def refiner_course(
    refiner: Refiner,
    settings: RefinerSettings,
    bank: GammatoneBank,
    hints: Callable[[Periphery], Hints],
    scenes: tuple[Scenes, Scenes],
    earlier: object,
) -> Course[Scene, Wanted]:
    """Describe the last stage's training.

    Args:
        refiner: The network, with the weights to start from.
        settings: Its own.
        bank: The auditory stages' filterbank.
        hints: Runs the auditory stages. Its result is reused for ``settings.uses`` steps.
        scenes: To learn from, and held out.
        earlier: All that ``hints`` depends on, in a form that has a ``digest``.
    """

    def prepare(scene: Scene) -> tuple[Tensor, Wanted]:
        periphery = Periphery(bank, scene.mixture)
        cues = refiner.cues(periphery, hints(periphery))
        return cues.bfloat16() if settings.bfloat16 else cues, Wanted(scene.mixture, scene.talkers)

    start = {name: value.clone() for name, value in refiner.state_dict().items()}
    material = earlier, start, scenes[0].material, scenes[1].material
    return Course(
        refiner, lambda: scenes[0], prepare, refiner_loss, material, lambda: scenes[1], "refiner"
    )
