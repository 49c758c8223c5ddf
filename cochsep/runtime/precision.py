"""Give the same results whatever torch settings the caller has, and restore those afterwards."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.utils.deterministic
from torch import Tensor
from torch.overrides import TorchFunctionMode

from cochsep.errors import ConfigError


class _Flag(NamedTuple):
    """One of torch's choices of arithmetic, which hold for the whole process."""

    device_type: str
    read: Callable[[], object]
    write: Callable[[Any], object]
    exact: tuple[object, ...]
    """The values that give full and repeatable float32 results. We set the first."""


def _attribute(device_type: str, owner: object, name: str, *exact: object) -> _Flag:
    return _Flag(
        device_type, lambda: getattr(owner, name), lambda to: setattr(owner, name, to), exact
    )


_BACKENDS: Any = torch.backends
_OPERATIONS = {
    "cuda": (_BACKENDS.cuda.matmul, _BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn),
    "cpu": (_BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv, _BACKENDS.mkldnn.rnn),
}
# torch has an older and a newer set of flags, and reading an older one raises while they disagree.
# Writing an older one writes its newer ones too, so those come first.
_FLAGS = (
    _Flag(
        "cuda", torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, ("highest",)
    ),
    _attribute("cuda", _BACKENDS.cudnn, "allow_tf32", False),
    *(
        _attribute(device_type, operation, "fp32_precision", "ieee", "none")
        for device_type, operations in _OPERATIONS.items()
        for operation in operations
    ),
    # Some of CUDA's fastest sums add in another order each time.
    _attribute("cuda", _BACKENDS.cudnn, "benchmark", False),
    _attribute("cuda", _BACKENDS.cudnn, "deterministic", True),
    _Flag("cuda", torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode, (1, 2)),
    _attribute("cuda", torch.utils.deterministic, "fill_uninitialized_memory", False),
)


def _read_flags() -> dict[_Flag, object]:
    values = {}
    for flag in _FLAGS:
        with suppress(RuntimeError):  # The caller uses the newer flags.
            values[flag] = flag.read()
    return values


class _Precision:
    """Keeps the flags exact for as long as any thread needs that."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._hosts: dict[_Flag, object] = {}
        self._left: dict[_Flag, object] = {}

    def _note_hosts(self) -> dict[_Flag, object]:
        """Read the flags. Any that has changed since we set it is the calling program's choice."""
        now = _read_flags()
        self._hosts.update(now.items() - self._left.items())
        return now

    @contextmanager
    def exact(self, device: torch.device) -> Iterator[None]:
        """Suspend TF32, bfloat16 and sums in a changing order on one kind of device."""
        with self._lock:
            self._users += 1
            for flag in self._note_hosts():
                if flag.device_type == device.type and flag.read() not in flag.exact:
                    flag.write(flag.exact[0])
            self._left = _read_flags()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def _restore(self) -> None:
        self._note_hosts()
        for flag in (flag for flag in _FLAGS if flag in self._hosts):
            if _read_flags().get(flag) != self._hosts[flag]:
                flag.write(self._hosts[flag])
        self._hosts, self._left = {}, {}


exact_arithmetic = _Precision().exact


def compiled_repeatably(network: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a network for fixed shapes, without choosing between kernels by timing them.

    The faster kernel may differ from run to run, and round differently.
    """
    return torch.compile(network, dynamic=False, options={"deterministic": True})


def _decides_type(value: object) -> bool:
    """Say whether an argument fixes a result's floating-point type, or leaves it to the default."""
    if isinstance(value, Tensor):
        return value.is_floating_point() or value.is_complex()
    if isinstance(value, Mapping):
        return _decides_type(list(value.values()))
    if isinstance(value, list | tuple):
        return any(map(_decides_type, value))
    return isinstance(value, torch.dtype | np.ndarray | np.floating)


class _Float32ByDefault(TorchFunctionMode):
    """Makes float32 the default type in one thread. torch's own default is for all threads."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        wide = isinstance(result, Tensor) and result.dtype in (torch.float64, torch.complex128)
        if not wide or func is Tensor.double or _decides_type([args, kwargs]):
            return result
        return result.to(torch.complex64 if result.is_complex() else torch.float32)


@contextmanager
def usual_defaults() -> Iterator[None]:
    """Make this thread's new tensors float32 and on the CPU, unless asked for otherwise."""
    with ExitStack() as stack:
        if (dtype := torch.get_default_dtype()) == torch.float64:
            stack.enter_context(_Float32ByDefault())
        elif dtype != torch.float32:
            raise ConfigError(
                f"torch's default dtype is {dtype}, which is too coarse for cochsep. Call "
                "torch.set_default_dtype(torch.float32) first."
            )
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield
