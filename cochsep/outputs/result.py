"""One recording's result, gathered as its pieces come."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from cochsep.formats.audio import FORMATS
from cochsep.inference.separation import Separation
from cochsep.outputs.spool import Spool
from cochsep.runtime.threads import in_threads
from cochsep.store.scratch import THREADS, Block, Scratch

ANALYSIS_FORMAT_VERSION = 1
PLOTTED_S = 60
AUDIO = "audio"
"""The name of the array that an audio file is made of."""

_GATHERED = ("arrays", "center_hz", "channels", "findings", "samples", "ranges", "written")


class Output(NamedTuple):
    """A kind of output, which ``save=`` asks for by its name in ``kinds.OUTPUTS``."""

    files: tuple[str, ...]
    """As they are called in a recording's own folder: ``<name>.<suffix>``."""
    arrays: Callable[[Separation], Mapping[str, Tensor]]
    """Takes what the files need from a stretch: ``(..., time)`` or ``(channels, time, size)``."""
    write: Callable[["Result", str, Path], None]
    """Writes one of the files to a path, from ``result.arrays[file]``."""
    longest_s: float = math.inf
    """How much of a recording's start it shows."""


class Result:
    """A recording's result so far.

    Attributes:
        arrays: For each file, the arrays that its outputs have taken.
        center_hz: The centre frequencies of each mask's channels.
        channels: Each source's number of audio channels.
        samples: How much of the recording it covers.
        ranges: Each source's lowest and highest sample.
        findings: Facts about the whole recording for its row of ``results.jsonl``, such as the
            number of talkers.
        start: The first blocks of the input, for the picture.
        written: The files that are complete in the scratch.
    """

    def __init__(
        self,
        name: str,
        outputs: Sequence[Output],
        model_id: str,
        sample_rate: int,
        audio_format: str = "wav32",
        scratch: Scratch | None = None,
    ) -> None:
        """Keep what ``outputs`` need: in memory, until ``spill`` moves it to ``scratch``."""
        self.name, self.model_id, self.sample_rate = name, model_id, sample_rate
        self.format, self._scratch = FORMATS[audio_format], scratch
        # Of two outputs that share a file, the later one holds all that the earlier one does.
        self._outputs = {file: output for output in outputs for file in output.files}
        self.arrays: dict[str, dict[str, Spool]] = {file: {} for file in self._outputs}
        self.center_hz: dict[str, NDArray[Any]] = {}
        self.channels: dict[str, int] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        self.findings: dict[str, Any] = {}
        self.start: list[Tensor] = []
        self.written: dict[str, Block] = {}
        self.samples = 0

    def add(self, piece: Separation) -> None:
        """Take the next stretch."""
        for file, spools in self.arrays.items():
            output = self._outputs[file]
            wanted = output.arrays(piece) if self.duration_s <= output.longest_s else {}
            for name, tensor in wanted.items():
                spools.setdefault(name, Spool(self._scratch)).append(tensor.numpy(force=True))
        self.samples += piece.samples
        for name, source in piece.sources.items():
            samples, (low, high) = source.numpy(force=True), self.ranges.get(name, (0.0, 0.0))
            self.ranges[name] = float(samples.min(initial=low)), float(samples.max(initial=high))
            self.channels[name] = source.shape[:-1].numel()
        self.center_hz = {name: hz.numpy(force=True) for name, hz in piece.center_hz.items()}
        if piece.findings:
            doubts = [name for name, held in piece.doubts.items() if held]
            self.findings = {n: int(count) for n, count in piece.findings.items()} | {
                "doubts": doubts
            }

    def spill(self) -> None:
        """Move what is in memory to the scratch, several arrays at once."""

        def spill(place: tuple[str, str]) -> None:
            file, name = place
            audio = (self.format, self.sample_rate) if name == AUDIO else None
            self.arrays[file][name].spill(f"{file} {name}", audio)

        places = [(file, name) for file, spools in self.arrays.items() for name in spools]
        list(in_threads(spill, places, THREADS))

    def state(self) -> dict[str, Any]:
        """Give what has been gathered. Set these as attributes of a new result to resume it."""
        return {name: getattr(self, name) for name in _GATHERED}

    @property
    def gain(self) -> float:
        """The one factor for all sources, so that none clips and they still sum to the input."""
        return min(self.format.gain(low, high) for low, high in self.ranges.values())

    def peak(self, sources: Sequence[str]) -> float:
        """Give the largest magnitude in the files of these sources."""
        ends = (abs(end) for name in sources for end in self.ranges.get(name, ()))
        return self.gain * max(ends, default=0.0)

    @property
    def duration_s(self) -> float:
        """How much of the recording it covers."""
        return self.samples / self.sample_rate

    def write(self, file: str, path: Path) -> None:
        """Write one of the outputs' files. After ``spill``, ``path`` must be in the scratch."""
        if file in self.written:
            return
        if self._scratch is None or self._scratch.folder is None:
            self._outputs[file].write(self, file, path)
            return
        with self._scratch.writing(path):
            self._outputs[file].write(self, file, path)
        self.written[file] = self._scratch.finished(path)
        for spool in self.arrays[file].values():
            for block in spool.blocks():
                if block.file != path.name:
                    self._scratch.release(block)
        self.arrays[file] = {}
        self._scratch.free_if_due()

    def close(self) -> None:
        """Free the memory."""
        self.arrays = {file: {} for file in self.arrays}


def overwriting(path: Path) -> BinaryIO:
    """Open a file for writing without truncating it, since a killed run's data may be in it."""
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags & ~os.O_TRUNC, 0o666))
