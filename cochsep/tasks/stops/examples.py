"""Scenes of labelled speech and noise, for the network's training."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, frame_times_s
from cochsep.corpora.corpus import Clip
from cochsep.corpora.noisy import Utterance
from cochsep.formats.labels import STOPS, Phone, stops_of
from cochsep.learning.scenes import Scenes
from cochsep.learning.voices import (
    Excerpt,
)
from cochsep.pitch.praat import reference_pitch
from cochsep.tasks.stops.target import MANNERS

_SILENCE = len(MANNERS) - 2
_LABELS_HELD = 20_000


class NoisyBatch(NamedTuple):
    """Mixtures with the cochleagrams of speech and noise, and two labels ``(batch, frames)``."""

    audio: Excerpt
    manner: Tensor
    onset: Tensor
    """Near 1 at the start of a stop."""


def _frame_labels(times_s: Tensor, phones: Sequence[Phone]) -> tuple[Tensor, Tensor]:
    """Give the manner and the onset at these times of a recording."""
    manner, onset = torch.full(times_s.shape, _SILENCE), torch.zeros_like(times_s)
    # Releases come last and reach half a frame further, so that the shortest still has a frame.
    for phone in sorted(phones, key=lambda phone: phone.name in STOPS):
        reach_s = 0.5 / FRAME_RATE * (phone.name in STOPS)
        kind = next((i for i, names in enumerate(MANNERS) if phone.name in names), len(MANNERS) - 1)
        manner[(times_s >= phone.start_s - reach_s) & (times_s < phone.end_s)] = kind
    for stop in stops_of(phones):
        onset = onset.maximum(torch.exp(-0.5 * ((times_s - stop.start_s) * FRAME_RATE).square()))
    return manner, onset.float()


class LabelledScene(NamedTuple):
    """Speech and noise ``(2, samples)``, the dry speech's pitch, and ``NoisyBatch``'s labels."""

    sources: Tensor
    pitch_hz: Tensor
    manner: Tensor
    onset: Tensor


class LabelledScenes:
    """Scenes of one talker, with the phones of the recordings that they were cut from."""

    def __init__(self, scenes: Scenes, utterances: Mapping[Clip, Utterance]) -> None:
        self._scenes = scenes
        self._phones = lru_cache(_LABELS_HELD)(lambda clip: utterances[clip].read()[1])

    def draw(self, size: int, rng: Random) -> LabelledScene:
        """Make a batch."""
        scenes = [self._scene(rng) for _ in range(size)]
        return LabelledScene(*(torch.stack(parts) for parts in zip(*scenes, strict=True)))

    def _scene(self, rng: Random) -> LabelledScene:
        scene, (origin,) = self._scenes.scene(rng)
        pitch_hz = reference_pitch(scene.dry[0])
        times_s = origin.start_s + origin.speed * frame_times_s(len(pitch_hz))
        phones = self._phones(origin.recording) if scene.dry.any() else []
        sources = torch.stack([scene.talkers[0], scene.noise])
        return LabelledScene(sources, pitch_hz[None], *_frame_labels(times_s, phones))
