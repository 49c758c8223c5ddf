"""Scenes of labelled speech and noise, for the network's training."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.corpora.corpus import Clip
from cochsep.formats.labels import STOPS, Phone, stops_of
from cochsep.runtime.nested import stacked
from cochsep.scenes.excerpt import Excerpt
from cochsep.scenes.generator import Scenes
from cochsep.scenes.rendering import SceneSpec
from cochsep.tasks.speech.manners import MANNERS

_MANNER_OF = {name: kind for kind, names in enumerate(MANNERS) for name in names}
_LABELS_HELD = 20_000


class NoisyBatch(NamedTuple):
    """Mixtures with the cochleagrams of speech and noise, and two labels ``(batch, frames)``."""

    audio: Excerpt
    manner: Tensor
    onset: Tensor
    """Near 1 at the start of a stop."""


def _frame_labels(times_s: Tensor, phones: Sequence[Phone]) -> tuple[Tensor, Tensor]:
    """Give the manner class and the onset target at these times of a recording."""
    # Releases override other labels and start half a frame early, so that even the shortest gets a
    # frame.
    ordered = [Phone(-math.inf, math.inf, ""), *sorted(phones, key=lambda one: one.name in STOPS)]
    starts_s, ends_s = torch.tensor(
        [(one.start_s - 0.5 / FRAME_RATE * (one.name in STOPS), one.end_s) for one in ordered]
    ).T[..., None]
    kinds = torch.tensor([_MANNER_OF.get(one.name, len(MANNERS) - 1) for one in ordered])
    latest = ((times_s >= starts_s) & (times_s < ends_s)) * torch.arange(len(kinds))[:, None]
    stops_s = torch.tensor([math.inf, *(stop.start_s for stop in stops_of(phones))])
    nearest_s = (times_s - stops_s[:, None]).abs().amin(0)
    return kinds[latest.amax(0)], torch.exp(-0.5 * (nearest_s * FRAME_RATE).square()).float()


class LabelledScene(NamedTuple):
    """A scene, with the frame labels that ``NoisyBatch`` describes."""

    spec: SceneSpec
    manner: Tensor
    onset: Tensor


class LabelledScenes:
    """Scenes of one talker, with the phones of the recordings that they were cut from."""

    def __init__(self, scenes: Scenes, phones: Callable[[Clip], Sequence[Phone]]) -> None:
        self._scenes = scenes
        self._phones = lru_cache(_LABELS_HELD)(phones)

    def draw(self, size: int, rng: Random) -> LabelledScene:
        """Make a batch."""
        return stacked([self._scene(rng) for _ in range(size)])

    def _scene(self, rng: Random) -> LabelledScene:
        spec, (origin,) = self._scenes.spec(rng)
        phones = self._phones(origin.recording) if spec.turns.any() else []
        return LabelledScene(spec, *_frame_labels(origin.times_s, phones))
