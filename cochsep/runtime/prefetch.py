"""Prepare data in CPU workers while the model runs, so that a GPU need not wait for it."""

import multiprocessing
import os
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TypeVar

import torch

from cochsep.errors import CochsepError
from cochsep.runtime.forking import WORKER_DIED, forked, portable
from cochsep.runtime.ipc import hang_up, pack, receive, send, unpack

Item = TypeVar("Item")
Made = TypeVar("Made")

_MOST_WORKERS = 12
_MOST_MODELS = 4  # Each takes up to half a gigabyte to run.


def worker_count(device: torch.device) -> int:
    """Give a GPU's job its spare threads as workers. On the CPU, the model needs them all."""
    if device.type == "cpu" or not _can_fork():
        return 0
    return min(_MOST_WORKERS, max(1, _own_cores() - 1))


def _own_cores() -> int:
    """Count this process's cores. ``torchrun`` limits each to one thread, whatever it could use."""
    threads = torch.get_num_threads()
    if threads > 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        return threads
    from joblib import cpu_count  # It knows about affinity and containers' quotas.

    return int(cpu_count()) // int(os.environ["LOCAL_WORLD_SIZE"])


def model_count() -> int:
    """Count the single-threaded processes that can replace the model's threads on the CPU.

    Processes are faster: torch's threads wait for one another, and do not share small operations.
    """
    threads = torch.get_num_threads()
    is_safe = sys.platform == "linux" and _can_fork()  # macOS's BLAS does not survive a fork.
    return threads if threads <= _MOST_MODELS and is_safe else 1


def _can_fork() -> bool:
    is_offered = "fork" in multiprocessing.get_all_start_methods()
    return is_offered and not multiprocessing.current_process().daemon


def in_workers(
    function: Callable[[Item], Made], items: Sequence[Item], device: torch.device
) -> Iterator[Made]:
    """Yield ``function(item)`` for each item in order, made ahead of time for ``device``.

    ``function`` must work on the CPU alone, and what it changes in its own process is lost.
    For a GPU, tensors in the results are pinned, so that ``moved`` need not wait.
    """
    if not (count := min(worker_count(device), len(items))):
        yield from map(function, items)
        return

    def work(number: int, line: socket.socket) -> None:
        with suppress(OSError):  # The main process has stopped reading.
            for item in items[number::count]:
                try:
                    parcel = pack((function(item), None))
                except Exception as error:
                    parcel = pack((None, portable(error)))
                send(line, parcel, pin=device.type == "cuda")

    with forked(count, work) as lines, ThreadPoolExecutor(count) as readers, ExitStack() as stack:
        for line in lines:
            stack.callback(hang_up, line)
        coming = deque(readers.submit(receive, line) for line in lines)
        for index in range(len(items)):
            try:
                made, error = unpack(coming.popleft().result())
            except ConnectionError:
                raise CochsepError(WORKER_DIED) from None
            if error is not None:
                raise error
            if index + count < len(items):
                coming.append(readers.submit(receive, lines[index % count]))
            yield made
