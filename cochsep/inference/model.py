"""What every task's model offers to the ``Separator``."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis

Parts = Mapping[str, Mapping[str, Tensor]]
"""A model's learned state, by file."""


class Estimate(NamedTuple):
    """A model's output for a batch at 16 kHz."""

    sources: dict[str, Tensor]
    """``(batch, samples)``."""
    masks: dict[str, Tensor]
    """``(batch, channels, frames)``."""
    pitch_hz: Tensor
    """``(batch, 2, frames)``."""
    events: dict[str, Tensor]
    """``(batch, frames)``: seconds from the frame's centre to its event, or NaN for none."""
    decisions: Mapping[str, Tensor] = {}
    """SVM outputs less their thresholds, shaped like masks; NaN in frames not classified."""
    voices: Tensor | None = None
    """For the ``follower``, ``(batch, 2, size)``: each talker's summed traits, and their count."""


Follower = Callable[[Estimate, slice], Estimate]
"""Sees each chunk of one recording in turn, as a batch of one, with the frames that are kept."""


class Model(nn.Module, ABC):
    """A trained system on one filterbank."""

    source_names: ClassVar[tuple[str, ...]]
    """The signals that it gives."""

    extracted_names: ClassVar[tuple[str, ...]]
    """Those of them that sum, with ``rest``, to the input."""

    heavy = False
    """Whether it holds correlograms, which take about 130 MB for each second of audio."""

    longest_chunk_s = 3600.0
    """A model that compares every pair of a chunk's frames sets a lower limit."""

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.bank = bank
        self.resynthesis = Resynthesis(bank)

    @abstractmethod
    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Estimate:
        """Separate ``(batch, samples)`` at 16 kHz in one piece."""

    def follower(self) -> Follower:
        """Start on a recording. The result makes each chunk agree with those before it."""
        return lambda estimate, kept: estimate

    @abstractmethod
    def parts(self) -> Parts:
        """Give what must be stored."""
