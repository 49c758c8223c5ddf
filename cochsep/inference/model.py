"""What every task's model offers to the ``Separator``."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.masks import Resynthesis
from cochsep.inference.chunks import CPU_BATCH_S, Chunking
from cochsep.inference.rates import Conversions
from cochsep.inference.second_pass import SecondPass
from cochsep.inference.separation import Separation
from cochsep.runtime.gpu_server import GpuServer
from cochsep.settings.checks import require

Parts = Mapping[str, Mapping[str, Tensor]]
"""A model's learned state, by file."""


ChunkAligner = Callable[[Separation, slice], Separation]
"""Sees each chunk of one recording in turn, as a batch of one, with the frames that are kept.

It keeps its state in attributes, which it replaces and never changes in place: see ``state_of``.
"""


class Model(nn.Module, ABC):
    """A trained system on one filterbank.

    Attributes:
        choices: What the user has chosen for this run, beside the model's settings.
    """

    source_names: ClassVar[tuple[str, ...]]
    """The signals that it gives."""

    optional_names: ClassVar[tuple[str, ...]] = ()
    """The signals that its second pass may add after those, such as a third talker's.

    They are divided from the others, so ``rest`` stays as it is.
    """

    extracted_names: ClassVar[tuple[str, ...]]
    """Those of ``source_names`` that sum, with ``rest``, to the input."""

    full_band_names: tuple[str, ...] = ()
    """Those of them that get their share of what the input holds above 8 kHz."""

    hears_channels = False
    """Whether ``forward`` takes ``(batch, audio channels, samples)``, in place of their mean.

    Each source may keep that axis. If no extracted one does, they are sources of the mean.
    """

    heavy = False
    """Whether it holds correlograms, which take about 130 MB for each second of audio."""

    cpu_batch_s = CPU_BATCH_S
    """The seconds of audio in a batch on the CPU.

    Less can be faster: tensors of over 32 MB get fresh pages, which the system must first clear.
    """

    has_decisions = False
    """Whether its results have ``decisions``."""

    has_turns = False
    """Whether its results have ``speaking``."""

    differentiable = False
    """Whether gradients are to pass through it, from its results to the waveform."""

    context_frames = 350
    """The overlap on each side of a chunk: whole tracker blocks, past the reach of every stage.

    This is enough for the periphery, the network and the tracker in turn.
    """

    skips_context = False
    """Whether ``forward`` takes a fourth argument: the frames that are kept, as a ``range``."""

    longest_chunk_s = 3600.0
    """A model that compares every pair of a chunk's frames sets a lower limit."""

    serves_on: torch.device | None = None
    """For a worker's proxy, the device on which its calls really run."""

    conversions = Conversions()
    """How its chunks are resampled. A worker's proxy has that done on ``serves_on``."""

    def __init__(self, bank: GammatoneBank, resynthesis: Resynthesis | None = None) -> None:
        super().__init__()
        self.bank = bank
        self.resynthesis = resynthesis or Resynthesis(bank)
        self.choices: dict[str, Any] = {}

    @property
    def device(self) -> torch.device:
        """Where it computes."""
        return self.bank.taps.device

    def chunking(self, chunk_s: float | None = None) -> Chunking:
        """Say how long recordings are cut: by default every 30 s, or 12 s if it is ``heavy``."""
        fits = chunk_s is None or 0 < chunk_s <= self.longest_chunk_s
        expected = f"a positive number of seconds, up to {self.longest_chunk_s:g}"
        require(fits, "chunk_s", chunk_s, expected)
        return Chunking.of(chunk_s or (12.0 if self.heavy else 30.0), self.context_frames)

    @abstractmethod
    def forward(self, waveform: Tensor, lengths: Tensor, pitch_hz: Tensor | None) -> Separation:
        """Separate ``(batch, samples)`` at 16 kHz in one piece.

        The result needs ``sources`` without ``rest``, ``masks`` and ``pitch_hz``; the engine adds
        the masks' axes. Its ``event_times_s`` are ``(batch, frames)``: each frame's event, or NaN.
        """

    def chunk_aligner(self) -> ChunkAligner:
        """Start on a recording. The result makes each chunk agree with those before it."""
        return lambda result, kept: result

    def second_pass(self, sample_rate: int) -> SecondPass | None:
        """Start on a recording, if the model decides anything only when it has seen all of it."""
        return None

    def choose(self, name: str, value: Any) -> bool:
        """Check a user's option and put it in ``choices``. Give False if the model lacks it.

        With ``max_attenuation_db``, the input is mixed back into ``speech`` that far down.
        """
        if name != "max_attenuation_db" or "speech" not in self.extracted_names:
            return False
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        require(is_number and 0 <= value < math.inf, name, value, "0 or more decibels, such as 12")
        self.choices[name] = float(value)
        return True

    def for_workers(
        self, server: GpuServer, keep: Callable[[Separation], Separation] = lambda result: result
    ) -> Self:
        """Give a copy on the CPU whose calls run here. ``keep`` drops what need not travel."""
        double = server.proxy(self, lambda *batch: keep(self(*batch)))
        double.serves_on = self.device
        double.conversions = self.conversions.each(server.remote)
        return double

    @abstractmethod
    def parts(self) -> Parts:
        """Give what must be stored."""
