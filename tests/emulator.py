"""A make-believe GPU: real values on the CPU, under CUDA's rules for where they may be.

It knows nothing of CUDA's kernels, rounding or speed. Other threads see its tensors as the CPU's.
"""

import os
import warnings
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from cochsep.runtime.compute import Compiled, Fused

GPU = torch.device("cuda", 0)
_NO_VALUES = {"__set__", "__hash__", "__len__", "size", "dim", "numel", "untyped_storage", "device"}
_NO_VALUES |= {"_parse_to", "_has_compatible_shallow_copy_type", "is_floating_point"}
_BY_THE_FIRST = {"copy_", "expand_as", "view_as", "reshape_as"}
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "nonzero"}
_READS |= {"unique", "bincount", "masked_select", "allclose", "numpy"}
_IN_ANY_ORDER = {"conv1d", "conv2d", "index_add", "index_add_", "scatter_add", "scatter_add_"}


class CudaError(RuntimeError):
    """What CUDA would refuse, or would not repeat exactly."""


def _tensors(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in _tensors(part)]
    return []


def _is_there(tensor):
    return "on_gpu" in vars(tensor.untyped_storage())


def _put_there(value):
    for tensor in _tensors(value):
        tensor.untyped_storage().on_gpu = True
    return value


def _names_it(device):
    return torch.device(device).type == "cuda"


class Emulator(TorchFunctionMode):
    """Marks the storages that are on the GPU, and follows them through every call.

    Attributes:
        faults: Every error, even one that the caller has caught.
        waits: The calls for which the host would have waited.
        fetched_bytes: How much was copied to the host.
    """

    def __init__(self):
        super().__init__()
        self.faults, self.waits, self.fetched_bytes = [], [], 0
        self._owner, self._under_way = os.getpid(), []

    def _require(self, holds, fault):
        if not holds:
            self.faults.append(fault)
            raise CudaError(fault)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in _NO_VALUES or name.startswith("_group"):
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, *args, **kwargs)
        if kwargs.get("device") is not None:
            return self._make(func, args, kwargs)
        tensors = _tensors([args, kwargs])
        if not any(map(_is_there, tensors[:1] if name == "__deepcopy__" else tensors)):
            return func(*args, **kwargs)
        there = self._check(name, args, kwargs, tensors)
        result = func(*args, **kwargs)
        return _put_there(result) if there else result

    def _attribute(self, func, tensor):
        name, value = func.__self__.__name__, func(tensor)
        if name not in ("device", "is_cuda", "is_cpu", "grad") or not _is_there(tensor):
            return value
        return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, _put_there(value))

    def _make(self, func, args, kwargs):
        if not _names_it(kwargs["device"]):
            return func(*args, **kwargs)
        self._require(os.getpid() == self._owner, "A forked process cannot use CUDA.")
        self._require(kwargs.get("generator") is None, "The generator is the CPU's.")
        return _put_there(func(*args, **kwargs | {"device": "cpu"}).clone())

    def _move(self, name, tensor, *args, **kwargs):
        was_there = _is_there(tensor)
        if name in ("cpu", "cuda"):
            there, result = name == "cuda", tensor
        else:
            places = [a for a in (*args, kwargs.get("device")) if isinstance(a, str | torch.device)]
            there = [*map(_names_it, places), *map(_is_there, _tensors(args)), was_there][0]
            dtypes = [getattr(a, "dtype", a) for a in args if isinstance(a, Tensor | torch.dtype)]
            result = tensor.to(*dtypes, **{k: v for k, v in kwargs.items() if k != "device"})
        if there or was_there:
            self._require(os.getpid() == self._owner, "A forked process cannot use CUDA.")
        result = result if there == was_there else result.clone()
        if was_there and not there:
            self.fetched_bytes += result.nbytes
            if kwargs.get("non_blocking"):  # It holds nonsense until an event says otherwise.
                self._under_way.append((late := torch.full_like(result, 77), result))
                return late
            self.waits.append(name)
        return _put_there(result) if there else result

    def _check(self, name, args, kwargs, tensors):
        """Apply the rules to a call with a GPU's tensor, and say whether its result is one."""
        self._require(os.getpid() == self._owner, "A forked process cannot use CUDA.")
        if name in ("numpy", "__array__"):
            self._require(kwargs.get("force"), "NumPy cannot read a GPU's tensor.")
        if name in _READS:
            self.waits.append(name)
        if name in _IN_ANY_ORDER and tensors[0].is_floating_point():
            fixed = torch.are_deterministic_algorithms_enabled()
            is_plain = name.startswith("conv") and not any(t.requires_grad for t in tensors[:1])
            self._require(fixed or is_plain, f"{name} adds in any order.")
        if name in ("nll_loss", "cross_entropy"):
            self._require(args[0].ndim <= 2, f"{name} adds frames in any order.")
        first = _is_there(tensors[0])
        if name in ("__getitem__", "__setitem__"):
            indices = [index for index in _tensors(args[1]) if index.ndim]
            self._require(first or not any(map(_is_there, indices)), "A GPU's index on the CPU.")
            self.waits += [name for index in indices if index.dtype == torch.bool]
            for value in _tensors(args[2:]) if indices else ():
                self._require(not value.ndim or _is_there(value) == first, "Mixed devices in [].")
            return first
        if name in _BY_THE_FIRST:
            return first
        # A number on the CPU may take part in arithmetic, but is neither joined nor changed.
        whole = name in ("stack", "cat") or (name.endswith("_") and not name.endswith("__"))
        strict = tensors if name in ("stack", "cat") else tensors[: int(whole)]
        mixed = [t for t in [*strict, *(t for t in tensors if t.ndim)] if not _is_there(t)]
        self._require(name == "__deepcopy__" or not mixed, f"Mixed devices in {name}.")
        return True

    def event(self, **_):
        """Stand for ``torch.cuda.Event``."""
        copies, under_way = [], self._under_way

        class Event:
            def record(self, stream):
                copies.extend(under_way)
                under_way.clear()

            def synchronize(self):
                for late, values in copies:
                    with torch._C.DisableTorchFunction():
                        late.copy_(values)

        return Event()


def _as_one_kernel(step, *tensors):
    """Run a compiled step's plain form out of the emulator's sight, which is much faster."""
    with torch._C.DisableTorchFunction():
        places = {_is_there(tensor) for tensor in _tensors(tensors)}
        if len(places) > 1:
            raise CudaError("Mixed devices in a kernel.")
        result = step.plain(*tensors)
        return _put_there(result) if True in places else result


@contextmanager
def emulated_gpu(workers=2):
    """Give this thread one GPU, and fail at the end if any of its rules was broken."""
    emulator = Emulator()
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(pin_memory|CUDA is not available|multi-threaded)")
        stand_ins = {
            "device_count": lambda: 1,
            "get_device_name": lambda device=None: "emulated",
            "current_stream": lambda device=None: None,
            "device": lambda device: nullcontext(),
            "device_of": lambda tensor: nullcontext(),
            "Event": emulator.event,
            "get_rng_state": lambda device: None,
            "set_rng_state": lambda state, device: None,
            "manual_seed": lambda seed: None,
        }
        for name, value in stand_ins.items():
            patch.setattr(torch.cuda, name, value)
        patch.setattr(torch, "get_num_threads", lambda: workers + 1)
        patch.setattr(Fused, "__call__", _as_one_kernel)
        patch.setattr(Compiled, "__call__", _as_one_kernel)
        patch.setattr(Compiled, "wanted", lambda self, work: False)
        with emulator:
            yield emulator
    assert not emulator.faults
