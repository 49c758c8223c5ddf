"""A stretch of training audio, with its sources' cochleagrams and pitch."""

from typing import NamedTuple

from torch import Tensor


class Excerpt(NamedTuple):
    """An auditory network's input and targets. Batches add leading axes."""

    waveform: Tensor
    energy: Tensor
    pitch_hz: Tensor
