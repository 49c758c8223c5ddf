"""Time a function, and count what it asks of the machine."""

import math
import time
import tracemalloc
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from cochsep.runtime.compute import Compiled, Fused

_NO_WORK = ("empty", "new_empty", "empty_like", "empty_strided", "_unsafe_view")


def seconds(work: Callable[[], object], device: torch.device, repeats: int) -> float:
    """Give the median CPU time, or a GPU's wall time. More than one repeat adds a warm-up."""
    on_gpu, times = device.type == "cuda", []
    clock = time.perf_counter if on_gpu else time.process_time
    for _ in range(repeats + (repeats > 1)):
        started = clock()
        work()
        if on_gpu:
            torch.cuda.synchronize(device)
        times.append(clock() - started)
    return median(times[-repeats:])


def compiled(wanted: bool) -> AbstractContextManager:
    """Run the steps that can be compiled in that form, or in their plain one, whatever the size."""
    return patch.object(Compiled, "wanted", lambda *_: wanted)


def numpy_peak_bytes(work: Callable[[], object]) -> int:
    """Give the most memory that NumPy's arrays hold at once."""
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


class Ceilings(NamedTuple):
    """The best rates that torch reaches here."""

    operations_per_s: float
    bytes_per_s: float


def ceilings(device: torch.device) -> Ceilings:
    """Measure a large matrix product, and a sum of tensors that fit the CPU's cache."""
    size, length = (768, 2**15) if device.type == "cpu" else (8192, 2**26)
    matrix, vector = torch.rand(size, size, device=device), torch.rand(2, length, device=device)
    image, kernel = (
        matrix.view(1, -1, 32, 64).permute(0, 3, 1, 2),
        matrix.view(-1)[: 64 * 64 * 9].view(64, 64, 3, 3),
    )
    products = [
        (2 * size**3, lambda: matrix @ matrix),
        (2 * 9 * 64 * size**2, lambda: torch.conv2d(image, kernel, None, 1, 1)),
    ]
    first, second = vector
    summing_s = min(
        seconds(lambda: [first.add_(second) for _ in range(200)], device, 1) for _ in range(9)
    )
    return Ceilings(
        max(count / seconds(work, device, 1) for count, work in products * 9),
        200 * 3 * 4 * length / summing_s,
    )


def _stored_bytes(tensor: torch.Tensor) -> int:
    return min(tensor.nbytes, tensor.untyped_storage().nbytes())


class Tally(TorchDispatchMode):
    """Count torch's calls, their arithmetic, the bytes that they move, and peak memory."""

    def __init__(self) -> None:
        super().__init__()
        self.costs: list[tuple[float, int]] = []
        self.launches = self.peak_bytes = self._live_bytes = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        inputs, outputs = (
            [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
            for tree in ((args, kwargs), result)
        )
        for output in outputs:
            storage = output.untyped_storage()
            if not any(storage is given.untyped_storage() for given in inputs):
                self._hold(storage.nbytes())
                weakref.finalize(storage, self._hold, -storage.nbytes())
        if not (func.is_view or name in _NO_WORK or not outputs):
            operations = max(tensor.numel() for tensor in inputs[:1] + outputs)
            if name.startswith("_fft"):
                size = max(tensor.shape[-1] for tensor in inputs + outputs)
                operations *= math.log2(size) * (5 if name.endswith("c2c") else 2.5)
            elif func.overloadpacket in flop_registry:
                operations = flop_registry[func.overloadpacket](
                    *args, **(kwargs or {}), out_val=result
                )
            self.costs.append((operations, sum(map(_stored_bytes, inputs + outputs))))
            self.launches += 1
        return result

    def _hold(self, size: int) -> None:
        self._live_bytes += size
        self.peak_bytes = max(self.peak_bytes, self._live_bytes)

    def least_seconds(self, best: Ceilings) -> float:
        """Give the time if every call ran at whichever ceiling binds it."""
        return sum(max(n / best.operations_per_s, b / best.bytes_per_s) for n, b in self.costs)


def tally(work: Callable[[], object]) -> Tally:
    """Count one run. A kernel counts as its plain form."""
    counted = Tally()

    # Or NumPy would hold large results, and large products would have no known count.
    by_torch = patch.multiple("cochsep.runtime.compute", _REUSED_BYTES=math.inf, _HAS_ONEDNN=False)
    with patch.object(Fused, "suits", lambda *_: False), compiled(False), by_torch, counted:
        work()
    return counted
