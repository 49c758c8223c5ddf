"""Host work that runs beside the model, so that a GPU need not wait for it."""

import gc
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from cochsep.errors import CochsepError

Item = TypeVar("Item")
Made = TypeVar("Made")

_MOST_WORKERS = 12
_MOST_MODELS = 4  # Each takes up to half a gigabyte to run.


def worker_count(device: torch.device) -> int:
    """Give a GPU's job its spare threads as workers. On the CPU, the model needs them all."""
    if device.type == "cpu" or not _can_fork():
        return 0
    return min(_MOST_WORKERS, max(1, torch.get_num_threads() - 1))


def model_count() -> int:
    """Count the processes that may each run a model on the CPU, in place of one of its threads.

    Threads wait for one another after every operation, and leave small ones to the first.
    """
    threads = torch.get_num_threads()
    is_safe = sys.platform == "linux" and _can_fork()  # macOS's BLAS does not survive a fork.
    return threads if threads <= _MOST_MODELS and is_safe else 1


def _can_fork() -> bool:
    is_offered = "fork" in multiprocessing.get_all_start_methods()
    return is_offered and not multiprocessing.current_process().daemon


def become_worker(*_: object) -> None:
    """Confine a process that was just forked to one core, and leave signals to its parent."""
    from threadpoolctl import threadpool_limits

    gc.freeze()  # Freeing one of the parent's CUDA tensors would abort it.
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):  # Slurm requeues on the last.
        signal.signal(number, signal.SIG_IGN)


class _Work(Dataset[Any], Generic[Item, Made]):
    def __init__(self, function: Callable[[Item], Made], items: Sequence[Item]) -> None:
        self._function, self._items = function, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Made | CochsepError:
        try:
            return self._function(self._items[index])
        except CochsepError as error:  # The loader would bury its message in a traceback.
            return error


def in_workers(
    function: Callable[[Item], Made], items: Sequence[Item], device: torch.device
) -> Iterator[Made]:
    """Yield ``function(item)`` for each item in order, made ahead of time for ``device``.

    ``function`` must work on the CPU alone, and what it changes in its own process is lost.
    For a GPU, tensors in the results are pinned, so that ``moved`` need not wait.
    """
    workers = min(worker_count(device), len(items))
    loader = DataLoader(
        _Work(function, items),
        batch_size=None,
        collate_fn=lambda made: made,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        # A forked worker shares the function's data, which may be gigabytes of speech.
        multiprocessing_context="fork" if workers else None,
        worker_init_fn=become_worker,
        generator=torch.Generator(),  # Otherwise it draws from the caller's.
    )
    for made in loader:
        if isinstance(made, CochsepError):
            raise made
        yield made
