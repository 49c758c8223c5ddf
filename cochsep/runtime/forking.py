"""Start worker processes, each with a socket to this one, and make sure that they end."""

import atexit
import gc
import multiprocessing.util  # Its exit handler must be registered before ours, to run after it.
import signal
import socket
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.process import BaseProcess

import torch

from cochsep.errors import CochsepError
from cochsep.runtime.ipc import pack, unpack

WORKER_DIED = (
    "A worker process was killed or crashed. If memory ran out, give the job more, or fewer "
    "workers with a lower OMP_NUM_THREADS."
)
Work = Callable[[int, socket.socket], None]
"""What a worker does, given its number and its end of the socket."""


@contextmanager
def forked(count: int, work: Work, patience_s: float = 0.0) -> Iterator[list[socket.socket]]:
    """Fork workers, which share this process's data, and yield a socket to each.

    Afterwards the sockets are closed. A worker that has not ended within ``patience_s`` is killed.
    """
    pairs = [socket.socketpair() for _ in range(count)]
    workers: list[BaseProcess] = []
    with ExitStack() as stack:
        # Python waits for its children as it exits, even if a generator never left this block.
        dismiss = atexit.register(partial(_dismiss, workers, patience_s))
        stack.callback(atexit.unregister, dismiss)
        stack.callback(dismiss)
        for number, (ours, theirs) in enumerate(pairs):
            stack.enter_context(ours)
            others = [end for pair in pairs for end in pair if end is not theirs]
            share = work, number, theirs, others
            worker = multiprocessing.get_context("fork").Process(target=_run, args=share)
            with theirs:
                worker.start()
            workers.append(worker)
        yield [ours for ours, _ in pairs]


def _run(work: Work, number: int, line: socket.socket, others: Sequence[socket.socket]) -> None:
    """Confine a process that was just forked to one core, and leave signals to its parent."""
    from threadpoolctl import threadpool_limits

    # Slurm signals every process of a job that it pre-empts. That must not fail the job.
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(name, signal.SIG_IGN)
    gc.freeze()  # Freeing one of the parent's CUDA tensors would abort it.
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
    for other in others:  # An open copy would hide the parent's exit.
        other.close()
    work(number, line)


def _dismiss(workers: Sequence[BaseProcess], patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    for worker in workers:
        worker.join(max(0.0, deadline - time.monotonic()))
        worker.kill()
        worker.join()


def portable(error: Exception) -> Exception:
    """Give an error that another process can rebuild, with its traceback as a note."""
    text = "".join(traceback.format_exception(error))
    try:
        error = unpack(pack(error))
    except Exception:
        error = RuntimeError(repr(error))
    if not isinstance(error, CochsepError):
        error.add_note(f"In a worker:\n{text}")
    return error
