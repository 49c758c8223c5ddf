"""Forked workers that do a job's host work, while one process keeps the device busy.

A worker runs the same code as a job on the CPU would: it decodes, batches, scores and writes. Only
the functions that were made ``remote`` run in the first process, a batch at a time, on the device.
"""

import copy
import multiprocessing
import signal
import socket
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import nn

from cochsep.errors import CochsepError
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.ipc import Parcel, pack, receive, send, unpack
from cochsep.runtime.prefetch import become_worker, worker_count

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Made = TypeVar("Made")
Module = TypeVar("Module", bound=nn.Module)

_PATIENCE_S = 5.0  # For a dismissed worker to put away its half-written files.

_Answer = tuple[Parcel, Callable[[], object]]
"""A result on its way to the host, and what waits for it to arrive."""
_Post = SimpleQueue[tuple[Parcel | Exception, SimpleQueue[_Answer | None]]]


class _Dismissed(BaseException):
    """Unwinds a worker whose first process has stopped, or was killed."""


class GpuServer:
    """The workers of one stage of a job.

    Attributes:
        size: How many there may be. With none, as on the CPU, do without a server.
    """

    def __init__(self, device: torch.device, size: int | None = None) -> None:
        self.device, self.size = device, worker_count(device) if size is None else size
        self._remote_functions: list[Callable[..., Any]] = []
        self._line: socket.socket | None = None

    def remote(self, function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
        """Wrap a function of the device's tensors, so that it takes and gives the CPU's.

        Workers may call what was wrapped before they started. So may the first process.
        """
        number = len(self._remote_functions)
        self._remote_functions.append(function)

        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Made:
            request = pack(("call", (number, arguments, keywords)))
            if self._line is None:
                parcel, wait = self._serve(*unpack(self._to_device(request))[1])
                wait()
            else:
                with self._still_wanted():
                    send(self._line, request, pin=True)
                    parcel = receive(self._line)
            if isinstance(answer := unpack(parcel), torch.OutOfMemoryError):
                raise answer
            return cast(Made, answer)

        return call

    def proxy(self, module: Module, forward: Callable[..., Any] | None = None) -> Module:
        """Copy a module to the CPU, as a proxy whose calls run the original, or ``forward``."""
        double = copy.deepcopy(module).cpu()
        double.forward = self.remote(forward or module)
        return double

    @contextmanager
    def at_work(
        self, work: Callable[[Item], Iterable[Made]], items: Sequence[Item]
    ) -> Iterator[Iterator[Made]]:
        """Deal the items to workers, and give what ``work`` yields, in the order that it comes.

        Remote functions run only while the result is iterated. A worker's error rises from it.
        """
        count = min(self.size, len(items))
        pairs = [socket.socketpair() for _ in range(count)]
        post: _Post = SimpleQueue()
        with ExitStack() as stack:
            workers: list[multiprocessing.process.BaseProcess] = []
            stack.callback(_dismiss, workers)
            for number, (ours, theirs) in enumerate(pairs):
                stack.enter_context(ours)
                others = [end for pair in pairs for end in pair if end is not theirs]
                share = theirs, others, work, items[number::count]
                worker = multiprocessing.get_context("fork").Process(target=self._work, args=share)
                with theirs:
                    worker.start()
                workers.append(worker)
            for ours, _ in pairs:  # Not before, as a fork copies a thread's locks but not itself.
                answers: SimpleQueue[_Answer | None] = SimpleQueue()
                relay = Thread(target=_relay, args=(ours, post, answers), daemon=True)
                relay.start()
                stack.callback(_hang_up, ours, answers, relay)
            yield self._attend(post, count)

    def _attend(self, post: _Post, working: int) -> Iterator[Any]:
        while working:
            parcel, answers = post.get()
            if isinstance(parcel, ConnectionError):
                raise CochsepError(
                    "A worker process was killed or crashed. If memory ran out, give the job more, "
                    "or fewer workers with a lower OMP_NUM_THREADS."
                )
            if isinstance(parcel, Exception):
                raise parcel
            kind, value = unpack(parcel)
            if kind == "call":
                answers.put(self._serve(*unpack(self._to_device(parcel))[1]))
                continue
            if kind == "error":
                raise value
            answers.put((pack(None), lambda: None) if kind == "made" else None)
            working -= kind == "done"
            if kind == "made":
                yield value

    def _to_device(self, parcel: Parcel) -> Parcel:
        return parcel.map(lambda tensor: tensor.to(self.device, non_blocking=True))

    def _serve(self, number: int, arguments: Any, keywords: Any) -> _Answer:
        """Queue a call and its result's copy on the device, without waiting for either."""
        is_full = False
        try:
            with torch.no_grad(), true_float32(self.device):
                parcel = pack(self._remote_functions[number](*arguments, **keywords))
                parcel = parcel.map(lambda tensor: tensor.to("cpu", non_blocking=True))
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            parcel = pack(torch.OutOfMemoryError(str(error)))
            is_full = True
        if is_full:  # The traceback has now let go. CUDA's libraries cannot use what torch keeps.
            torch.cuda.empty_cache()
        if self.device.type != "cuda":
            return parcel, lambda: None
        arrived = torch.cuda.Event(blocking=True)
        arrived.record(torch.cuda.current_stream(self.device))
        return parcel, arrived.synchronize

    @contextmanager
    def _still_wanted(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise _Dismissed from error

    def _work(
        self,
        line: socket.socket,
        others: Sequence[socket.socket],
        work: Callable[[Item], Iterable[object]],
        items: Sequence[Item],
    ) -> None:
        become_worker()
        # Slurm sends this to every process of a job that it pre-empts. That must not fail the job.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for other in others:  # Or else their owners would not see the first process go.
            other.close()
        self._line = line
        with suppress(_Dismissed):
            try:
                for item in items:
                    self._report(line, iter(work(item)))
                last = pack(("done", None))
            except Exception as error:
                last = pack(("error", _portable(error)))
            with self._still_wanted():
                send(line, last)

    def _report(self, line: socket.socket, results: Iterator[object]) -> None:
        try:
            for made in results:
                with self._still_wanted():
                    send(line, pack(("made", made)))
                    receive(line)
        finally:
            getattr(results, "close", lambda: None)()


def _portable(error: Exception) -> Exception:
    """Give an error that another process can rebuild, with its traceback as a note."""
    text = "".join(traceback.format_exception(error))
    try:
        error = unpack(pack(error))
    except Exception:
        error = RuntimeError(repr(error))
    if not isinstance(error, CochsepError):
        error.add_note(f"In a worker:\n{text}")
    return error


def _relay(line: socket.socket, post: _Post, answers: SimpleQueue[_Answer | None]) -> None:
    """Carry one worker's messages and their answers, so that the device's thread never waits."""
    try:
        while True:
            post.put((receive(line), answers))
            if (answer := answers.get()) is None:
                return
            answer[1]()
            send(line, answer[0])
    except Exception as error:
        post.put((error, answers))


def _hang_up(line: socket.socket, answers: SimpleQueue[_Answer | None], relay: Thread) -> None:
    answers.put(None)
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)
    relay.join()


def _dismiss(workers: Sequence[multiprocessing.process.BaseProcess]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    for worker in workers:
        worker.join(max(0.0, deadline - time.monotonic()))
        worker.kill()
        worker.join()
