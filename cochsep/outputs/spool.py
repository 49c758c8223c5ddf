"""Arrays that grow in time: in memory while a recording is short, and in its ``Scratch`` after.

On disk they take about as much space as the output files will. Each part is freed as soon as it has
been written to its output file.
"""

import io
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cochsep.formats.audio import Format, encode_audio
from cochsep.runtime.threads import in_threads
from cochsep.store.scratch import THREADS, Block, Scratch

_PART_BYTES = 2**21
_SAMPLING_STEP = 8
_FULL_SCALE = 32768


class Stored(NamedTuple):
    """An array in a ``Scratch``, coded as ``raw``, ``zlib`` or ``FLAC``. Zeros have no block.

    Audio of 16 bits was multiplied by ``gain`` before it was rounded.
    """

    block: Block | None
    shape: tuple[int, ...]
    dtype: str
    coding: str = "raw"
    gain: float = 1.0

    def read(self, scratch: Scratch) -> NDArray[Any]:
        """Give the array as it was stored."""
        if self.block is None:
            return np.zeros(self.shape, self.dtype)
        data = scratch.get(self.block)
        if self.coding == "FLAC":
            import soundfile  # A separator must load without it.

            return np.reshape(soundfile.read(io.BytesIO(data), dtype="int16")[0], self.shape)
        data = bytearray(zlib.decompress(data)) if self.coding == "zlib" else data
        return np.frombuffer(data, self.dtype).reshape(self.shape)

    def audio(self, scratch: Scratch) -> NDArray[np.float32]:
        """Give audio at its own level again."""
        values = self.read(scratch)
        return values / np.float32(_FULL_SCALE * self.gain) if values.dtype == np.int16 else values


def _bytes(values: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8).data


def _fractions(values: NDArray[Any]) -> int:
    """Estimate how many values of ``(time, ...)`` are neither whole numbers nor NaN."""
    sample = values[::_SAMPLING_STEP]
    return _SAMPLING_STEP * int(np.count_nonzero(sample > np.floor(sample)))


def store_array(scratch: Scratch, lane: str, values: NDArray[Any], may_shrink: bool) -> Stored:
    """Store ``(time, ...)``, compressed if it ``may_shrink`` and has few fractions."""
    if may_shrink and 2 * _fractions(values) < values.size:
        block = scratch.put(lane, zlib.compress(_bytes(values), 1))
        return Stored(block, values.shape, values.dtype.str, "zlib")
    return Stored(scratch.put(lane, _bytes(values)), values.shape, values.dtype.str)


def store_audio(
    scratch: Scratch, lane: str, values: NDArray[np.float32], form: Format, sample_rate: int
) -> Stored:
    """Store ``(samples,)`` or ``(samples, channels)`` in as many bytes as ``form`` takes."""
    if form.bits == 32 or not values.size:
        return store_array(scratch, lane, values, may_shrink=False)
    gain = form.gain(float(values.min()), float(values.max()))
    if form.container != "FLAC":
        return store_array(scratch, lane, _rounded(values, gain), False)._replace(gain=gain)
    file, channels = io.BytesIO(), values[0].size
    encode_audio(file, [values], len(values), sample_rate, form, gain, channels)
    return Stored(scratch.put(lane, file.getvalue()), values.shape, "<i2", "FLAC", gain)


def _rounded(values: NDArray[Any], gain: float) -> NDArray[np.int16]:
    steps = np.rint(_FULL_SCALE * gain * values).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    return np.asarray(steps, np.int16)


Part = NDArray[Any] | Stored


@dataclass
class Spool:
    """Values ``(..., time)`` or ``(channels, time, size)``, which come a stretch at a time.

    Attributes:
        rows: The sizes of the axes other than time.
        runs: The parts, each with time as its first axis, in the order of NumPy's file. Values of
            three axes have a run for each channel, and others have one run.
    """

    scratch: Scratch | None
    rows: tuple[int, ...] = ()
    dtype: str = ""
    length: int = 0
    fractions: int = 0
    runs: list[list[Part]] = field(default_factory=list)

    @property
    def _has_units(self) -> bool:
        return len(self.rows) == 2

    def append(self, values: NDArray[Any]) -> None:
        """Add values at the end. They are not copied."""
        values = values.swapaxes(1, 2) if values.ndim == 3 else values
        self.rows, self.dtype = values.shape[:-1], values.dtype.str
        self.length += values.shape[-1]
        runs = list(values) if self._has_units else [values]
        self.runs = self.runs or [[] for _ in runs]
        step = max(1, _PART_BYTES // max(1, math.prod(runs[0].shape[:-1]) * values.itemsize))
        for run, own in zip(self.runs, runs, strict=True):
            run += [own.T[first : first + step] for first in range(0, values.shape[-1], step)]
        if values.ndim == 2:
            self.fractions += _fractions(values.T)

    def is_plain(self) -> bool:
        """Say whether it is worth compressing: a single row, or mostly whole numbers and NaN."""
        return not self._has_units and 2 * self.fractions < self.length * math.prod(self.rows)

    def spill(self, lane: str, audio: tuple[Format, int] | None = None) -> None:
        """Move what is in memory to the scratch. ``audio`` has the format and the rate of audio."""
        assert self.scratch is not None
        for number, run in enumerate(self.runs):
            for place, part in enumerate(run):
                if isinstance(part, Stored):
                    continue
                own = self.scratch, f"{lane} {number}", part
                run[place] = (
                    store_audio(*own, *audio) if audio else store_array(*own, not self._has_units)
                )

    def _read(self, part: Part) -> NDArray[Any]:
        if not isinstance(part, Stored):
            return part
        assert self.scratch is not None
        return part.read(self.scratch)

    def head(self, length: int | None = None) -> NDArray[Any]:
        """Read the start of ``(..., time)``, or all of it."""
        parts = [np.empty((0, *self.rows), self.dtype), *map(self._read, self.runs[0])]
        return np.concatenate(parts)[:length].T

    def blocks(self) -> list[Block]:
        """List what it holds in the scratch."""
        stored = (part for run in self.runs for part in run if isinstance(part, Stored))
        return [part.block for part in stored if part.block]

    def drain(self, target: BinaryIO | None, gain: float | None = None) -> Iterator[NDArray[Any]]:
        """Yield the parts in order. With ``gain``, they are audio that is rounded to 16 bits.

        If ``target`` is a file in the scratch, the caller writes each part to it before taking the
        next. The part's own copy is then freed, and its place in ``target`` is recorded instead.
        After a kill, the file is written again from its start, with the same bytes in the same
        places.
        """
        places = [(run, place) for run in self.runs for place in range(len(run))]
        parts = (run[place] for run, place in places)
        threads = THREADS if self.scratch and self.scratch.folder else 0
        prepared = in_threads(partial(self._prepared, gain), parts, threads)
        for (run, place), values in zip(places, prepared, strict=True):
            yield values
            if target and self.scratch and isinstance(part := run[place], Stored) and part.block:
                block = self.scratch.copied(target, _bytes(values))
                run[place] = Stored(block, values.shape, values.dtype.str, gain=gain or 1.0)
                if block != part.block:
                    self.scratch.release(part.block)
                    self.scratch.free_if_due()

    def _prepared(self, gain: float | None, part: Part) -> NDArray[Any]:
        """Give a part as it goes into the file."""
        values = self._read(part)
        if gain is not None and not isinstance(part, Stored):
            values = _rounded(values, gain)
        elif gain is not None and isinstance(part, Stored) and part.gain != gain:
            values = _rounded(values / _FULL_SCALE, gain / part.gain)
        return np.ascontiguousarray(values)

    def write_audio(self, file: BinaryIO, sample_rate: int, form: Format, gain: float) -> None:
        """Write ``(samples,)`` or ``(audio channels, samples)``. ``gain`` is ``form.gain``."""
        target = file if form.container == "WAV" else None
        if form.bits == 32:
            parts = self.drain(target)
        else:
            parts = (steps / np.float32(_FULL_SCALE) for steps in self.drain(target, gain))
        encode_audio(file, parts, self.length, sample_rate, form, channels=math.prod(self.rows))

    def write_npy(self, member: IO[bytes], target: BinaryIO | None) -> None:
        """Write NumPy's format. ``target`` is the file to which ``member`` passes it unchanged."""
        shape = (
            (self.rows[0], self.length, self.rows[1])
            if self._has_units
            else (*self.rows, self.length)
        )
        header = {"descr": self.dtype, "fortran_order": len(shape) == 2, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        for values in self.drain(target):
            member.write(_bytes(values))
