"""Train a user's own network that separates waveforms."""

from dataclasses import dataclass
from functools import partial
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.learning.choice import DevelopmentScore
from cochsep.learning.learner import Learner, Lesson
from cochsep.learning.refiner_training import Wanted, separation_loss
from cochsep.scenes.generator import Scenes
from cochsep.scenes.rendering import SceneSpec, render
from cochsep.settings.shared import Schedule

# Our networks normalise their input's level. A user's network gets recordings as they are, so it is
# trained on the usual range of levels.
_LEVELS_DB = (-40.0, -15.0)


class _Drawn(NamedTuple):
    spec: SceneSpec
    level_db: Tensor


@dataclass(frozen=True)
class _AtRandomLevels:
    scenes: Scenes

    def draw(self, size: int, rng: Random) -> _Drawn:
        spec = self.scenes.draw(size, rng)
        return _Drawn(spec, torch.tensor([rng.uniform(*_LEVELS_DB) for _ in range(size)]))


def _prepare(drawn: _Drawn) -> tuple[Tensor, Wanted]:
    scene = render(drawn.spec)
    gain = 10 ** (drawn.level_db / 20) / scene.mixture.square().mean(1).sqrt().clamp_min(1e-6)
    mixture = scene.mixture * gain[:, None]
    return mixture, Wanted(mixture, scene.talkers * gain[:, None, None])


def train_custom(
    learner: Learner,
    network: nn.Module,
    schedule: Schedule,
    scenes: tuple[Scenes, Scenes],
    score: DevelopmentScore,
) -> None:
    """Train on ``scenes[0]``, with ``scenes[1]`` held out.

    The network may come with pretrained weights, so its starting weights are scored too.
    """
    loss = partial(separation_loss, own=learner.own_loss)
    lesson = Lesson(*scenes, _prepare, loss, examples=_AtRandomLevels)
    learner.train("network", network, schedule, lesson, score, adapts=True)
