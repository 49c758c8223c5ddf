"""Where tensors live, how precisely they are multiplied, and how large a block may be."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor

from cochsep.errors import ConfigError

# glibc hands every large freed block back to the system, and faults it in again for the next
# tensor, which doubles the time of some stages. Freeing one such block raises its limit for good.
torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def resolve_device(name: str | torch.device) -> torch.device:
    """Turn ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` into a device that exists."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise ConfigError(f"device={name} is not one of auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ConfigError(
            f"device={name}, but torch sees {torch.cuda.device_count()} GPUs. Use device=cpu."
        )
    return torch.device(kind, int(index)) if index else torch.device(kind)


def block_size(elements_per_item: int, device: torch.device) -> int:
    """Count the items to process at once: a few megabytes on the CPU, far more on a GPU."""
    budget = 2**21 if device.type == "cpu" else 2**27
    return max(1, budget // max(1, elements_per_item))


def cache_size(elements_per_item: int, device: torch.device) -> int:
    """Count the items for work that passes over them many times: on the CPU, a megabyte."""
    return block_size(elements_per_item * (8 if device.type == "cpu" else 1), device)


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
    if torch.amp.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


@contextmanager
def true_float32(device: torch.device) -> Iterator[None]:
    """Suspend autocast and TF32, whose 10-bit mantissas would move decisions."""
    backends = (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    try:
        for backend in backends:
            backend.fp32_precision = "ieee"
        with no_autocast(device):
            yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision
