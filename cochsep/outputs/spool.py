"""An array that grows in time, in memory while it is small and in a nameless file after that."""

import math
import shutil
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_IN_MEMORY_BYTES = 2**22
_BLOCK_BYTES = 2**20
_SAMPLING_STEP = 8


class Spool:
    """Values ``(..., time)``, stored time after time. A killed process leaves nothing of them."""

    def __init__(self, like: NDArray[Any], folder: Path | None) -> None:
        self.rows, self._dtype, self.length = like.shape[:-1], like.dtype, 0
        place = None if folder is None else str(folder)
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=place)  # noqa: SIM115
        self._fractions = 0
        self._step_bytes = math.prod(self.rows) * self._dtype.itemsize

    def append(self, values: NDArray[Any]) -> None:
        """Add ``(..., time)`` at the end."""
        self._file.write(np.ascontiguousarray(values.T).data)
        self.length += values.shape[-1]
        if values.ndim > 1:
            sample = values[..., ::_SAMPLING_STEP]
            self._fractions += _SAMPLING_STEP * int(np.count_nonzero(sample > np.floor(sample)))

    def is_plain(self) -> bool:
        """Say whether it is a row, or mostly whole numbers and NaN, and so worth compressing."""
        return 2 * self._fractions < self.length * math.prod(self.rows)

    def _read(self, length: int) -> NDArray[Any]:
        left = self.length - self._file.tell() // self._step_bytes
        values = np.empty((*self.rows, min(length, left)), self._dtype, order="F")
        self._file.readinto(values.T.data)
        return values

    def head(self, length: int | None = None) -> NDArray[Any]:
        """Read the start, or all of it."""
        self._file.seek(0)
        return self._read(self.length if length is None else length)

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Read all of it, a little at a time."""
        self._file.seek(0)
        size = max(1, _BLOCK_BYTES // self._step_bytes)
        return (self._read(size) for _ in range(0, self.length, size))

    def write_npy(self, file: IO[bytes]) -> None:
        """Write NumPy's format, whose Fortran order is the one that the values came in."""
        shape, kind = (*self.rows, self.length), self._dtype.str
        header = {"descr": kind, "fortran_order": len(shape) > 1, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._file.seek(0)
        shutil.copyfileobj(self._file, file, _BLOCK_BYTES)

    def close(self) -> None:
        """Free the space."""
        self._file.close()


class UnitSpool(Spool):
    """Values ``(channels, time, size)``, stored as they come and written channel by channel."""

    def __init__(self, like: NDArray[Any], folder: Path | None) -> None:
        super().__init__(like.swapaxes(1, 2), folder)
        self._lengths: list[int] = []

    def append(self, values: NDArray[Any]) -> None:
        """Add ``(channels, time, size)`` at the end."""
        self._file.writelines(np.ascontiguousarray(channel).data for channel in values)
        self._lengths.append(values.shape[1])
        self.length += values.shape[1]

    def is_plain(self) -> bool:
        """Features hardly shrink."""
        return False

    def write_npy(self, file: IO[bytes]) -> None:
        """Write NumPy's format, in C order."""
        channels, size = self.rows
        shape, frame_bytes = (channels, self.length, size), self._step_bytes // channels
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for channel in range(channels):
            for first, length in zip(
                accumulate(self._lengths, initial=0), self._lengths, strict=False
            ):
                self._file.seek((first * channels + channel * length) * frame_bytes)
                file.write(self._file.read(length * frame_bytes))
