"""Keep the pieces that wait for a second pass on disk, in little more space than their results."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cochsep.formats.audio import FORMATS
from cochsep.inference.separation import Separation
from cochsep.outputs.layout import Layout
from cochsep.outputs.spool import Stored, store_array, store_audio
from cochsep.runtime.threads import in_threads
from cochsep.store.scratch import THREADS, Scratch

_WHOLE = "."  # In place of a name, for a field that is one tensor.
_MASK_STEPS = 2**15  # A power of two, so that masks that sum to 1 still do.

Parked = dict[tuple[str, str], Stored]
"""A piece in the scratch, by the field of ``Separation`` and the name within it."""


def tensors_of(piece: Separation) -> Iterator[tuple[tuple[str, str], Tensor]]:
    """Give each tensor of a piece, with its field and its name within that."""
    for field, value in vars(piece).items():
        named = value if isinstance(value, dict) else {} if value is None else {_WHOLE: value}
        yield from (((field, name), tensor) for name, tensor in named.items())


class Parking(NamedTuple):
    """Stores what the files of ``items`` need of a piece. All else comes back as zeros.

    Masks are stored as their running sum. If they share out every unit, the last sum is all ones,
    which takes no space.
    """

    scratch: Scratch
    layout: Layout
    items: Collection[str]
    sample_rate: int

    def park(self, piece: Separation) -> Parked:
        """Store a piece, several of its tensors at once."""
        arrays = {key: tensor.numpy().T for key, tensor in tensors_of(piece)}
        total: NDArray[Any] = np.zeros((), np.uint16)
        for (field, name), values in arrays.items():
            if field == "masks" and self._is_needed(field, name):
                arrays[field, name] = total = total + np.rint(_MASK_STEPS * values).astype("u2")
        large = [key for key in arrays if key[0] in ("sources", "masks")]
        stored = in_threads(lambda key: self._store(*key, arrays[key]), large, THREADS)
        parked = dict(zip(large, stored, strict=True))
        return {key: parked.get(key) or self._store(*key, arrays[key]) for key in arrays}

    def _store(self, field: str, name: str, values: NDArray[Any]) -> Stored:
        if not self._is_needed(field, name):
            return Stored(None, values.shape, values.dtype.str)
        if field == "sources":
            form = FORMATS[self.layout.format]
            return store_audio(self.scratch, f"{field} {name}", values, form, self.sample_rate)
        if field == "masks":  # A soft mask compresses slowly, and by little.
            is_mostly_binary = 2 * int(np.count_nonzero(values % _MASK_STEPS)) < values.size
            return store_array(self.scratch, f"{field} {name}", values, is_mostly_binary)
        return store_array(self.scratch, "tracks", values, may_shrink=True)

    def _is_needed(self, field: str, name: str) -> bool:
        if field == "sources":  # The second pass may give any track to any talker.
            givers = ["rest"] if name == "rest" else self.layout.all_sources[:-1]
            return any(giver in self.items for giver in givers)
        return field != "masks" or "analysis" in self.items  # Labels and pictures show turns.

    def fetch(self, parked: Separation | Parked) -> Separation:
        """Read a parked piece back. A piece that is still in memory is returned as it is."""
        if isinstance(parked, Separation):
            return parked
        fields: dict[str, Any] = {}
        total: NDArray[Any] = np.zeros((), np.uint16)
        for (field, name), stored in parked.items():
            values = stored.audio(self.scratch) if field == "sources" else stored.read(self.scratch)
            if field == "masks":
                total, values = values, (values - total).astype(np.float32) / _MASK_STEPS
            tensor = torch.from_numpy(values.T).contiguous()
            fields[field] = tensor if name == _WHOLE else fields.get(field, {}) | {name: tensor}
        return Separation(**fields)

    def silence(self, parked: Parked) -> None:
        """Free the stored sources and masks of a piece that has been revised."""
        for (field, name), stored in parked.items():
            if field in ("sources", "masks") and stored.block:
                self.scratch.release(stored.block)
                parked[field, name] = stored._replace(block=None)
