"""Count each bundled model's memory traffic on a GPU: python -m experiments.gpu_check.traffic.

It needs Triton, but no GPU and no data: a batch of 3 s recordings takes the GPU's branches on
tensors that have shapes and no values. Each launch is taken to read its inputs and write its
outputs once, with nothing left in a cache for the next. A count is no measurement of speed.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch
from weakref import WeakSet

import torch
import triton
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import cochsep
from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.inference.chunks import batch_samples
from cochsep.runtime.compute import Compiled, Fused

META = torch.device("meta")
_PACKAGE = str(Path(cochsep.__file__).parent)
_SAMPLES = 3 * SAMPLE_RATE
_NO_WORK = {"empty", "new_empty", "empty_like", "empty_strided", "lift_fresh", "detach"}
_NO_WORK |= {"_unsafe_view", "_reshape_alias", "unsafe_split", "unsafe_chunk"}


def _bytes(*values: object) -> int:
    """Add up the tensors' sizes. Values that a view repeats count once."""
    total = 0
    for one in (leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)):
        sizes = [size for size, stride in zip(one.shape, one.stride(), strict=True) if stride]
        total += min(torch.Size(sizes).numel() * one.itemsize, one.untyped_storage().nbytes())
    return total


def _moved(name: str, given: object, result: object) -> int:
    """Count the bytes that one of torch's operations reads and writes."""
    inputs = [leaf for leaf in tree_leaves(given) if isinstance(leaf, Tensor)]
    if name in ("copy_", "fill_", "zero_"):
        return _bytes(inputs)
    if name.startswith("new_") or name.endswith("_like"):
        return _bytes(result)
    if name in ("index", "index_select", "gather", "embedding"):
        return 2 * _bytes(result)
    if name in ("index_add_", "index_put_"):
        return 3 * _bytes(inputs[-1])
    copied_first = 2 * _bytes(inputs[0]) if name == "_fft_c2r" else 0
    return _bytes(inputs, result) + copied_first


class Traffic(TorchDispatchMode):
    """Counts launches, the bytes that each line of cochsep moves, and the most held at once."""

    def __init__(self) -> None:
        super().__init__()
        self.launches, self.lines, self._inside_kernel = 0, Counter[str](), False
        self.peak, self._storages = 0, WeakSet[torch.UntypedStorage]()

    def add(self, size: int) -> None:
        """Count a launch for the line that asked for it."""
        frame = sys._getframe()
        while frame.f_back and not frame.f_code.co_filename.startswith(_PACKAGE):
            frame = frame.f_back
        self.lines[f"{frame.f_code.co_filename.removeprefix(_PACKAGE)[1:]}:{frame.f_lineno}"] += (
            size
        )
        self.launches += 1

    def as_one_launch(self, step: Callable, *arguments: object) -> object:
        """Count a step that ``torch.compile`` makes one kernel."""
        self._inside_kernel = True
        result = step(*arguments)
        self._inside_kernel = False
        self.add(_bytes(arguments, result))
        return result

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        there = any(getattr(leaf, "is_meta", False) for leaf in tree_leaves((args, result)))
        if there and not (self._inside_kernel or func.is_view or name in _NO_WORK):
            self.add(_moved(name, (args, kwargs), result))
        self._storages |= {t.untyped_storage() for t in tree_leaves(result) if torch.is_tensor(t)}
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self._storages))
        return result


def count(work: Callable[[], object]) -> Traffic:
    """Count one run. A Triton kernel's launch moves each of its arguments once."""
    traffic = Traffic()
    with (
        patch.object(Fused, "__call__", Fused.launch),
        patch.object(triton.JITFunction, "run", lambda _, *args, **__: traffic.add(_bytes(args))),
        patch.object(Compiled, "wanted", lambda *_: True),
        patch.object(Compiled, "__call__", lambda c, *args: traffic.as_one_launch(c.plain, *args)),
        torch.no_grad(),
        traffic,
    ):
        work()
    return traffic


def main() -> None:
    """Print a row for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="folders' names in cochsep/pretrained")
    parser.add_argument("--lines", type=int, default=0, help="show the lines that move most")
    args = parser.parse_args()
    bundled = Path(_PACKAGE, "pretrained")
    for name in args.models or sorted(card.parent.name for card in bundled.glob("*/model.json")):
        model = cochsep.Separator.load(model=bundled / name, device="cpu").model.to(META)
        rows = batch_samples(META, model.heavy) // _SAMPLES
        audio = torch.empty(rows, *[1] * model.hears_channels, _SAMPLES, device=META)
        lengths = torch.empty(rows, dtype=torch.long, device=META)
        try:
            traffic = count(lambda model=model, batch=(audio, lengths): model(*batch, None))
        except (NotImplementedError, RuntimeError) as error:
            if args.models:
                raise
            print(f"{name}: cannot be counted without values ({error})")
            continue
        per_s = 1e-6 * SAMPLE_RATE / audio.numel()
        print(
            f"{name}: {per_s * traffic.lines.total():.0f} MB for each second of audio; "
            f"{traffic.launches} launches and {traffic.peak / 1e9:.1f} GB for {3 * rows} s"
        )
        for line, size in traffic.lines.most_common(args.lines):
            print(f"{per_s * size:9.1f}  {line}")


if __name__ == "__main__":
    main()
