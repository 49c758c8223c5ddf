"""The processes that train one network together, under ``torchrun`` or the Slurm preset.

The first one leads: it alone writes files, and it does whatever follows the network's training.
"""

import gc
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn

from cochsep.errors import ConfigError
from cochsep.runtime.devices import resolve_device

Value = TypeVar("Value")

_PATIENCE = timedelta(hours=4)  # The others wait while the leader reads a large corpus.


def size() -> int:
    """Count the processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    """Give this process's number, from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def leads() -> bool:
    """Whether this process is the first, or alone."""
    return rank() == 0


def from_leader(value: Value) -> Value:
    """Give every process the leader's value."""
    box = [value]
    if size() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def total(values: Tensor) -> Tensor:
    """Sum a tensor over the processes, in place."""
    if size() > 1:
        dist.all_reduce(values)
    return values


def synchronised(network: nn.Module, *, may_skip_layers: bool = False) -> nn.Module:
    """Average a network's gradients over the processes. Each keeps its own running statistics."""
    if size() == 1:
        return network
    wrapper: Any = nn.parallel.DistributedDataParallel
    is_renamed = "forward_sync_buffers" in inspect.signature(wrapper).parameters  # In newer torch.
    option = "forward_sync_buffers" if is_renamed else "broadcast_buffers"
    return cast(
        nn.Module, wrapper(network, find_unused_parameters=may_skip_layers, **{option: False})
    )


def _own_device(name: str) -> torch.device:
    """Give each process of a node another GPU, since NCCL refuses two on one."""
    if name.partition(":")[0] in ("auto", "cuda") and (gpus := torch.cuda.device_count()):
        processes = int(os.environ["LOCAL_WORLD_SIZE"])
        if processes > gpus and "TORCHELASTIC_RUN_ID" in os.environ:
            raise ConfigError(
                f"{processes} processes need a GPU each, and torch sees {gpus}. Lower "
                "--nproc-per-node."
            )
        name = f"cuda:{int(os.environ['LOCAL_RANK']) % gpus}"  # Slurm may hide the others' GPUs.
    return resolve_device(name)


@contextmanager
def joined(name: str) -> Iterator[torch.device]:
    """Join the job's other processes, if it has any, and yield this one's own device."""
    if os.environ.get("SUBMITIT_EXECUTOR") == "slurm" and os.environ.get("SLURM_NTASKS") != "1":
        from submitit.helpers import TorchDistributedEnvironment

        TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield resolve_device(name)
        return
    if (device := _own_device(name)).type == "cuda":
        torch.cuda.set_device(device)
    # The group's threads abort the process if they are still there when Python exits, so nothing
    # may refer to the group. Imported later, these modules would hold it in default arguments.
    for module in ("torch._dynamo", "torch.distributed.nn"):
        import_module(module)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        yield device
    finally:
        gc.collect()  # An unused DDP wrapper refers to it too.
        dist.destroy_process_group()
