"""A stretch of training audio, with its sources' cochleagrams and pitch."""

from typing import NamedTuple

from torch import Tensor


class Excerpt(NamedTuple):
    """What an auditory network hears, and what it should find. Batches add leading axes."""

    waveform: Tensor
    energy: Tensor
    pitch_hz: Tensor
