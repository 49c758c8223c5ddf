"""One recording's result, gathered as its pieces come."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from cochsep.formats.audio import FORMATS
from cochsep.inference.separation import Separation
from cochsep.outputs.spool import Spool, UnitSpool

ANALYSIS_FORMAT_VERSION = 1
PLOTTED_S = 60


class Output(NamedTuple):
    """A kind of output, which ``save=`` asks for by its name in ``kinds.OUTPUTS``."""

    files: tuple[str, ...]
    """As they are called in a recording's own folder: ``<name>.<suffix>``."""
    arrays: Callable[[Separation], Mapping[str, Tensor]]
    """Takes what the files need from a stretch: ``(..., time)`` or ``(channels, time, size)``."""
    write: Callable[["Result", str, Path], None]
    """Writes one of the files to a path, from ``result.arrays[file]``."""


class Result:
    """A recording's result so far, of which little is in memory.

    Attributes:
        arrays: For each file, the arrays that its outputs have taken.
        center_hz: Of each mask's channels.
        channels: Each source's number of audio channels.
        samples: How much of the recording it covers.
        findings: What a recording's row says of its talkers, if the model follows voices.
        start: The first blocks of the input, for the picture.
    """

    def __init__(
        self,
        name: str,
        outputs: Sequence[Output],
        model_id: str,
        sample_rate: int,
        audio_format: str = "wav32",
        scratch: Path | None = None,
    ) -> None:
        """Keep what ``outputs`` need. Long results spill into nameless files in ``scratch``."""
        self.name, self.model_id, self.sample_rate = name, model_id, sample_rate
        self.format, self._scratch = FORMATS[audio_format], scratch
        # Of two outputs that share a file, the later one holds all that the earlier one does.
        self._outputs = {file: output for output in outputs for file in output.files}
        self.arrays: dict[str, dict[str, Spool]] = {file: {} for file in self._outputs}
        self.center_hz: dict[str, NDArray[Any]] = {}
        self.channels: dict[str, int] = {}
        self.findings: dict[str, Any] = {}
        self.start: list[Tensor] = []
        self.samples, self._low, self._high = 0, 0.0, 0.0

    def add(self, piece: Separation) -> None:
        """Take the next stretch."""
        self.samples += piece.samples
        self.channels = {name: one.shape[:-1].numel() for name, one in piece.sources.items()}
        for source in piece.sources.values() if self.format.bits < 32 else ():  # Floats never clip.
            samples = source.numpy(force=True)
            self._low = min(self._low, float(samples.min(initial=0)))
            self._high = max(self._high, float(samples.max(initial=0)))
        for file, spools in self.arrays.items():
            for name, tensor in self._outputs[file].arrays(piece).items():
                values = tensor.numpy(force=True)
                if name not in spools:
                    spools[name] = (UnitSpool if values.ndim == 3 else Spool)(values, self._scratch)
                spools[name].append(values)
        self.center_hz = {name: hz.numpy(force=True) for name, hz in piece.center_hz.items()}
        if piece.talkers is not None:
            doubts = [name for name, held in piece.doubts.items() if held]
            self.findings = {"talkers": int(piece.talkers), "doubts": doubts}

    @property
    def gain(self) -> float:
        """The one factor for all sources, so that none clips and they still sum to the input."""
        return self.format.gain(self._low, self._high)

    @property
    def duration_s(self) -> float:
        """How much of the recording it covers."""
        return self.samples / self.sample_rate

    def write(self, file: str, path: Path) -> None:
        """Write one of the outputs' files."""
        self._outputs[file].write(self, file, path)

    def close(self) -> None:
        """Free the space."""
        for spools in self.arrays.values():
            for spool in spools.values():
                spool.close()
