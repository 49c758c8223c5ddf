"""Choose a job's device, make sure that it works, and recognise out-of-memory errors."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from cochsep.errors import CochsepError, ConfigError
from cochsep.runtime.compute import true_float32

_log = logging.getLogger(__name__)
_SLURM_GPUS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")
_SIGNS_OF_NO_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "ALLOC_FAILED",
    "ALLOCATION_FAILED",
    "CUFFT_INTERNAL_ERROR",  # What cuFFT says when it cannot allocate a plan.
)


def _holds_a_gpu() -> bool:
    """Say whether the job has a GPU, usable or not. ``is_available`` is false for an old driver."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    is_booked = any(map(os.environ.get, _SLURM_GPUS)) and not is_hidden
    return is_booked or torch.cuda.device_count() > 0


def _try_out(device: torch.device, name: object) -> None:
    """Run one kernel, which fails for a driver or a card that is too old for this torch."""
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:  # A torch without CUDA asserts.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ConfigError(
            f"device={name}, but torch {torch.__version__} cannot use this job's GPU ({cause}). "
            "Install a build of torch that suits the card and its driver, or use device=cpu."
        ) from error


def resolve_device(name: str | torch.device) -> torch.device:
    """Turn ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` into a device that works.

    ``auto`` is the CPU only where there is no GPU. One that cannot be used is an error.
    """
    kind, _, index = str(name).partition(":")
    if name == "auto":
        kind = "cuda" if _holds_a_gpu() else "cpu"
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise ConfigError(f"device={name} is not one of auto, cpu, cuda or cuda:N.")
    device = torch.device(kind, int(index)) if index else torch.device(kind)
    if kind == "cuda":
        count = torch.cuda.device_count()
        if int(index or 0) >= count and (count or not _holds_a_gpu()):
            raise ConfigError(f"device={name}, but torch sees {count} GPUs. Use device=cpu.")
        _try_out(device, name)
    return device


def describe_device(device: torch.device) -> str:
    """Name a GPU's model, or count the CPU's threads."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    threads = torch.get_num_threads()
    return f"cpu ({threads} thread{'s' * (threads > 1)})"


def out_of_memory(error: BaseException) -> bool:
    """Recognise torch's own error, its CPU allocator's, and those of the CUDA libraries."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(s in str(error) for s in _SIGNS_OF_NO_MEMORY)


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Wrap a job: log its device, compute repeatably, and explain an out-of-memory error."""
    _log.info("Running on %s.", describe_device(device))
    current = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
    try:
        with current, true_float32(device):
            yield
    except (RuntimeError, MemoryError) as error:
        if not out_of_memory(error):
            raise
        cause = str(error).strip().partition(". ")[0] or type(error).__name__
        raise CochsepError(
            f"Memory ran out on {device} ({cause}). Free some, and the same command will go on "
            "from the work that is finished."
        ) from error
