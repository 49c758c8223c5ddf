"""Train any task's refiner. The auditory stages before it stay frozen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import Periphery
from cochsep.auditory.spectrogram import power_of, spectrogram, to_waveform
from cochsep.learning.choice import DevelopmentScore
from cochsep.learning.learner import Learner, Lesson
from cochsep.learning.losses import OwnLoss
from cochsep.learning.signal_losses import listening_losses, waveform_loss
from cochsep.network.layers import Stack
from cochsep.network.refiner import Refiner, RefinerOutput
from cochsep.network.refiner_cues import Cells, Conditioning, to_bins
from cochsep.scenes.generator import SCENE_SAMPLES
from cochsep.scenes.rendering import Scene, SceneSpec, render
from cochsep.scenes.training_data import Split
from cochsep.settings.refiner import SceneSettings
from cochsep.settings.shared import Schedule


class _Aims(NamedTuple):
    best_db: float
    """Where the waveform's error levels off."""
    listening: float
    """The weight of the ``listening_losses``."""
    harm: float
    """The extra weight on error beyond that of the unprocessed mixture."""


_AGAINST_NOISE = _Aims(42.0, 1.5, 1.0)
# The loss levels off sooner, or the few easy scenes would dominate it. The perceptual terms weigh
# less, since a competing talker, unlike faint noise, already shows in the waveform's error.
_AGAINST_TALKERS = _Aims(30.0, 0.2, 0.0)
_HARMLESS_DB = 30.0
_DROPPED_WEIGHT, _CLEAR_LEAD = 8.0, 10.0


class Wanted(NamedTuple):
    """A batch of mixtures ``(batch, samples)``, and their talkers ``(batch, talkers, samples)``."""

    mixture: Tensor
    talkers: Tensor


def refiner_loss(
    output: RefinerOutput, wanted: Wanted, own: OwnLoss | None = None
) -> dict[str, Tensor]:
    """Give the ``separation_loss`` of the masked waveforms, and for a denoiser ``dropped``."""
    masks, mixture = output.masks(), wanted.mixture[:, None]
    window_samples = 2 * (masks.shape[-1] - 1)
    spectrum = spectrogram(mixture, window_samples)
    terms = separation_loss(to_waveform(masks * spectrum, mixture.shape[-1]), wanted, own)
    if masks.shape[1] == 1 and not own:
        speech = spectrogram(wanted.talkers, window_samples)
        terms["dropped"] = _DROPPED_WEIGHT * _dropped(output.log_odds, speech, spectrum).mean()
    return terms


def _dropped(log_odds: Tensor, speech: Tensor, mixture: Tensor) -> Tensor:
    """Give how far the log odds are below 0 where speech clearly leads, weighted by its energy.

    A mask near 0 passes almost no gradient from the waveform. Without this term, a voice that is
    confidently removed would stay so.
    """
    power = power_of(speech)
    clear = power * (power > _CLEAR_LEAD * power_of(mixture - speech))
    whole = power_of(mixture).sum((-2, -1)) + 1e-20
    return (clear * to_bins((-log_odds).relu())).sum((-2, -1)) / whole


def separation_loss(
    estimates: Tensor, wanted: Wanted, own: OwnLoss | None = None
) -> dict[str, Tensor]:
    """Compare ``(batch, talkers, samples)`` with the talkers, in the order that fits best."""
    mixture, found = wanted.mixture[:, None], estimates.detach()
    orders = torch.stack(
        [torch.stack(order, 1) for order in permutations(wanted.talkers.unbind(1))]
    )
    # The user's loss may leave an estimate's scale and sign free.
    fit = (
        torch.cosine_similarity(orders, found[None], 3).square() if own else (orders * found).sum(3)
    )
    target = orders.take_along_dim(fit.sum(2).argmax(0)[None, :, None, None], 0)[0]
    if own:
        return own(estimates, target)
    aims = _AGAINST_NOISE if len(orders) == 1 else _AGAINST_TALKERS
    perceptual = listening_losses(estimates, target, mixture)
    error_db = waveform_loss(estimates, target, mixture, aims.best_db)
    # With a loss in decibels, the few scenes whose voice is wrongly removed would have the smallest
    # gradients. This term adds weight to them.
    harm_db = (error_db - waveform_loss(mixture, target, mixture, _HARMLESS_DB)).relu()
    return {
        "waveform": (error_db + aims.harm * harm_db).mean(),
        **{name: aims.listening * term.mean() for name, term in perceptual.items()},
    }


@dataclass(frozen=True)
class RefinerTraining:
    """The training of a refiner.

    Attributes:
        refiner: The network, which is trained in place.
        schedule: Its schedule.
        scenes: How its examples are made.
        bank: The auditory stages' filterbank.
        conditioning: Runs the auditory stages. Its result is reused for ``schedule.uses`` steps.
        earlier: All that ``conditioning`` depends on, in a form that has a ``digest``.
        prefilter: What the model does to ``(batch, 1, samples)`` first, if anything.
        samples: The length of a scene.
    """

    refiner: Refiner
    schedule: Schedule
    scenes: SceneSettings
    bank: GammatoneBank
    conditioning: Callable[[Periphery], Conditioning]
    earlier: object
    prefilter: Callable[[Tensor], Tensor] | None = None
    samples: int = SCENE_SAMPLES

    def run(self, learner: Learner, split: Split, score: DevelopmentScore) -> None:
        """Train the refiner, starting from its current weights."""
        # With a batch's own statistics, a denoiser learns to know a held vowel by how it shifts
        # them. That cue is missing at inference, so adapting uses the stored statistics.
        if self.refiner.sources == 1 and learner.was_given(self.refiner):
            for stack in self.refiner.modules():
                if isinstance(stack, Stack):
                    stack.keeps_statistics = True
        lesson = Lesson(
            *split.scenes(self.scenes, self.schedule.minutes, self.refiner.sources, self.samples),
            self._prepare,
            partial(refiner_loss, own=learner.own_loss),
            self.earlier,
        )
        learner.train("refiner", self.refiner, self.schedule, lesson, score)

    def _prepare(self, spec: SceneSpec) -> tuple[Cells, Wanted]:
        scene = render(spec)
        # The targets are filtered too, since the model removes that part anyway.
        if self.prefilter is not None:
            talkers = self.prefilter(scene.talkers)
            scene = Scene(talkers, (self.prefilter(talkers + scene.noise[:, None]) - talkers)[:, 0])
        periphery = Periphery(self.bank, scene.mixture)
        cues = self.refiner.cues(periphery, self.conditioning(periphery))
        if self.schedule.bfloat16:
            cues = Cells(*(part.bfloat16() for part in cues))
        return cues, Wanted(scene.mixture, scene.talkers)
