"""How precisely tensors are multiplied, how large a block may be, and compiled steps."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pkgutil import resolve_name
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch.utils._pytree import tree_leaves

from cochsep.runtime.compile_cache import mend_compile_cache
from cochsep.runtime.precision import exact_arithmetic, usual_defaults

_log = logging.getLogger(__name__)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_COMPILER_OPTIONS: dict[str, Any] = {
    # An unrolled recurrence must stay one loop, with its state in registers.
    "max_fusion_size": 4096,
    "cpp.max_horizontal_fusion_size": 4096,
    "cpp.enable_floating_point_contract_flag": "fast",
    "size_asserts": False,
    "compile_threads": 1,
}

# glibc hands every large freed block back to the system, and faults it in again for the next
# tensor, which doubles the time of some stages. Freeing one such block raises its limit for good.
_REUSED_BYTES = 31 << 20
torch.empty(_REUSED_BYTES, dtype=torch.uint8, device="cpu")

_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_TILE_PRODUCTS = 2**24  # With smaller tiles, the calls' overhead cancels the gain.
_CHECKED_ROWS = 16


def is_traced() -> bool:
    """Say whether torch is recording a graph, which must have no loop over the input's length."""
    tracing: bool = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    return tracing or torch.compiler.is_compiling()


def block_size(elements_per_item: int, device: torch.device) -> int:
    """Count the items to process at once: a few megabytes on the CPU, far more on a GPU."""
    budget = 2**21 if device.type == "cpu" else 2**27
    return max(1, budget // max(1, elements_per_item))


def cache_size(elements_per_item: int, device: torch.device) -> int:
    """Count the items in a block that is read many times. On the CPU it is a megabyte."""
    return block_size(elements_per_item * (8 if device.type == "cpu" else 1), device)


def large_empty(like: Tensor, *shape: int) -> Tensor:
    """Equal ``like.new_empty``. NumPy asks Linux for huge pages, which fill far faster."""
    size = math.prod(shape) * like.itemsize
    if type(like) is not Tensor or like.device.type != "cpu" or size < _REUSED_BYTES:
        return like.new_empty(shape)
    raw = np.empty(size + 64, np.uint8)
    return torch.from_numpy(raw[-raw.ctypes.data % 64 :][:size]).view(like.dtype).view(shape)


def large_pad(values: Tensor, before: int, after: int) -> Tensor:
    """Put zeros around the last axis, in memory from ``large_empty``."""
    end = before + values.shape[-1]
    padded = large_empty(values, *values.shape[:-1], end + after)
    padded[..., :before], padded[..., before:end], padded[..., end:] = 0, values, 0
    return padded


def _tile_height(matrix: Tensor) -> int:
    return max(128, _TILE_PRODUCTS // max(1, matrix.numel()) // 64 * 64) * torch.get_num_threads()


def product(values: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """Equal ``values @ matrix + bias``, for ``(..., inputs)`` and ``(inputs, outputs)``.

    torch multiplies with MKL, which leaves AMD's AVX-512 unused. oneDNN is twice as fast there,
    but has no gradient, and generates and keeps half a megabyte of code for each shape. So it gets
    tiles of one height, and MKL the rows that are left.
    """
    given = [values, matrix] if bias is None else [values, matrix, bias]
    if not (
        _HAS_ONEDNN
        and values.device.type == "cpu"
        and not is_traced()
        and values.shape[:-1].numel() >= (height := _tile_height(matrix))
        and all(type(one) in (Tensor, Parameter) and one.dtype == torch.float32 for one in given)
        and not (torch.is_grad_enabled() and any(one.requires_grad for one in given))
        and not torch.is_autocast_enabled("cpu")
    ):
        return F.linear(values, matrix.T, bias)
    weight = matrix.T.contiguous()  # With gaps between its rows, it would take far longer.
    rows = values.reshape(-1, len(matrix))
    result = rows.new_empty(len(rows), len(weight))
    for tile, place in zip(rows.split(height), result.split(height), strict=True):
        if len(tile) == height:
            place.copy_(torch.ops.mkldnn._linear_pointwise(tile, weight, bias, "none", [], ""))
        else:
            place.copy_(F.linear(tile, weight, bias))
    return result.view(*values.shape[:-1], len(weight))


def at_least_float32(values: Tensor) -> Tensor:
    """Widen integers and half precision to float32, and leave float64 alone."""
    return values if values.dtype == torch.float64 else values.float()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw initial weights from ``seed``, and leave the caller's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def no_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Suspend a caller's autocast region."""
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """Suspend autocast, TF32 and other defaults that would move decisions, from any thread."""
    with exact_arithmetic(device), no_autocast(device), usual_defaults():
        yield


class Compiled(Generic[_Arguments, _Result]):
    """A step of elementwise operations, which ``torch.compile`` makes one kernel once that pays.

    Compiling takes half a minute, and some seconds in each later process. So callers run the plain
    step until ``wanted`` says otherwise, and then always pass the same shapes. No result may depend
    on what a process did before, so both must give the same bits. They do if the step joins every
    inexact product to an addition of its own, by ``addcmul`` or ``alpha``: each rounds that once.
    """

    def __init__(self, plain: Callable[_Arguments, _Result], worth: int = 0) -> None:
        """``worth`` is the number of elements after which it pays to compile."""
        self.plain, self.worth = plain, worth
        self._seen = 0
        self._kernel: Callable[_Arguments, _Result] | None = None

    def expect(self, work: Tensor) -> None:
        """Look ahead at input that will come in parts, so that its first parts are not slow."""
        if self._seen + work.numel() > self.worth:
            self._seen += work.numel()

    def wanted(self, work: Tensor) -> bool:
        """Count a job's input, and say whether to run it through the kernel."""
        real = type(work) is Tensor and work.device.type in ("cpu", "cuda")
        if not real or work.requires_grad or work.dtype != torch.float32:
            return False
        self._seen += work.numel()
        return self._seen > self.worth and self._kernel is not self.plain

    def __call__(self, *arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        """Run the compiled step, or the plain one on a machine that cannot compile."""
        try:
            if self._kernel is None:
                _log.info("Compiling %s. Later runs find it cached.", self.plain.__module__)
                mend_compile_cache()
                self._kernel = torch.compile(
                    self.plain, fullgraph=True, dynamic=False, options=_COMPILER_OPTIONS
                )
            with torch.no_grad():
                return self._kernel(*arguments, **keywords)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            result = self.plain(*arguments, **keywords)  # Bad input raises its own error here.
            inner = getattr(error, "inner_exception", error)  # The outer error is vague.
            cause = f"{type(inner).__name__}: {inner}".strip().partition("\n")[0]
            _log.warning("%s runs uncompiled, and slower (%s).", self.plain.__module__, cause)
            self._kernel = self.plain
            return result


class Fused(Generic[_Result]):
    """A function that runs as a Triton kernel on CUDA, and in plain torch elsewhere.

    Triton is missing on some platforms and needs a C compiler. So on its first call the kernel is
    checked against the plain function, which takes over if it fails or disagrees.
    """

    def __init__(
        self, plain: Callable[..., _Result], kernel: str, batched: int = 0, strided: bool = False
    ) -> None:
        """Pair the two.

        Args:
            plain: Takes tensors, and any other arguments whose ``repr`` says what the kernel does.
                Gives a tensor, or a tuple of them.
            kernel: The dotted name of the function that launches the kernel.
            batched: How many of the first arguments have a row for each row of the result. If any
                do, the check needs the plain function for a few rows only.
            strided: Whether that function accepts any strides, and so needs no contiguous copies.
        """
        self.plain, self._kernel, self._batched, self._strided = plain, kernel, batched, strided
        self._works: dict[tuple[object, ...], bool] = {}

    def __call__(self, *arguments: Any) -> _Result:
        """Run the kernel if it can be used, and otherwise the plain function."""
        tensors = [one for one in arguments if isinstance(one, Tensor)]
        if is_traced() or not all(map(self.suits, tensors)):
            return self.plain(*arguments)
        # A kernel may be compiled anew for each of these.
        variant = tuple(
            one.shape[1:] if isinstance(one, Tensor) else repr(one)
            for one in arguments[self._batched :]
        )
        if variant in self._works:
            return self.launch(*arguments) if self._works[variant] else self.plain(*arguments)
        try:
            found = self.launch(*arguments)
            if self._agrees(found, arguments):
                self._works[variant] = True
                return found
            cause = "its result differs"
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            cause = repr(error)
        expected = self.plain(*arguments)  # Bad input raises its own error here.
        _log.warning("%s cannot be used (%s), so that stage is slower.", self._kernel, cause)
        self._works[variant] = False
        return expected

    @staticmethod
    def suits(tensor: Tensor) -> bool:
        """Whether a kernel can take this: float32 or integers on a GPU, with no gradient."""
        plain = type(tensor) is Tensor and not tensor.requires_grad
        return plain and tensor.is_cuda and tensor.dtype in (torch.float32, torch.int64)

    def launch(self, *arguments: Any) -> _Result:
        """Run the kernel, unchecked."""
        if not self._strided:
            arguments = tuple(a.contiguous() if isinstance(a, Tensor) else a for a in arguments)
        with torch.cuda.device_of(arguments[0]):
            result: _Result = resolve_name(self._kernel)(*arguments)
        return result

    def _agrees(self, found: _Result, arguments: tuple[Any, ...]) -> bool:
        first = arguments[0]
        rows = slice(None, None, 1 + len(first) // _CHECKED_ROWS if self._batched else 1)
        some = [one if one is None else one[rows] for one in arguments[: self._batched]]
        with true_float32(first.device):
            expected = self.plain(*some, *arguments[self._batched :])
        pairs = zip(tree_leaves(found), tree_leaves(expected), strict=True)
        return all(_nearly_equal(one[rows], other.float()) for one, other in pairs)


def _nearly_equal(found: Tensor, expected: Tensor) -> bool:
    """Allow for rounding, which also tips a few hard decisions, such as between equal paths."""
    size = expected.abs()
    close = (found - expected).abs() <= 1e-2 * size + 1e-4 * size.nanmean()
    return bool((close | expected.isnan()).float().mean() > 0.999)
