"""A stretch of training speech, with its cochleagram and its pitch."""

from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES

CROP_HOPS = 200


class Excerpt(NamedTuple):
    """Speech with the labels that are slow to compute. Batches add leading axes."""

    waveform: Tensor
    energy: Tensor
    pitch_hz: Tensor

    def crop(self, rng: Random) -> "Excerpt":
        """Take two seconds at random, in either polarity."""
        first = rng.randint(0, len(self.waveform) // HOP_SAMPLES - CROP_HOPS)
        frames = slice(first, first + CROP_HOPS + 1)
        waveform = self.waveform[first * HOP_SAMPLES : (first + CROP_HOPS) * HOP_SAMPLES]
        return Excerpt(
            waveform * rng.choice((-1, 1)), self.energy[:, frames], self.pitch_hz[frames]
        )

    def to(self, device: torch.device) -> "Excerpt":
        """Move every part."""
        return Excerpt(*(part.to(device) for part in self))
