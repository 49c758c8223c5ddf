"""Forked workers that do a job's host work, while one process keeps the device busy.

A worker runs the same code as a job on the CPU would: it decodes, batches, scores and writes. Only
the functions that were made ``remote`` run in the main process, a batch at a time, on the device.
"""

import copy
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import nn

from cochsep.errors import CochsepError
from cochsep.runtime.compute import true_float32
from cochsep.runtime.devices import out_of_memory
from cochsep.runtime.forking import WORKER_DIED, forked, portable
from cochsep.runtime.ipc import Parcel, hang_up, pack, receive, send, unpack
from cochsep.runtime.prefetch import worker_count

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Made = TypeVar("Made")
Module = TypeVar("Module", bound=nn.Module)

_PATIENCE_S = 5.0  # Time for a worker to remove its half-written files.

_Answer = tuple[Parcel, Callable[[], object]]
"""A result that is being copied to the host, and a function that waits for the copy."""
_Post = SimpleQueue[tuple[Parcel | Exception, SimpleQueue[_Answer | None]]]


class _Dismissed(BaseException):
    """Ends a worker whose main process has stopped, or was killed."""


class _Line:
    """A worker's end of its socket. Several threads may each wait for an answer on it."""

    def __init__(self, line: socket.socket) -> None:
        self._socket, self._sending, self._receiver = line, Lock(), ThreadPoolExecutor(1)

    def ask(self, request: Parcel) -> Parcel:
        """Send a request and wait for its answer. Answers come in the order of the requests."""
        try:
            with self._sending:
                send(self._socket, request, pin=True)
                answer = self._receiver.submit(receive, self._socket)
            return answer.result()
        except OSError as error:
            raise _Dismissed from error

    def end(self, message: Parcel) -> None:
        """Send the last message, which gets no answer."""
        with suppress(OSError), self._sending:
            send(self._socket, message)


class GpuServer:
    """The workers of one stage of a job.

    Attributes:
        size: How many there may be. With none, as on the CPU, do without a server.
    """

    def __init__(self, device: torch.device, size: int | None = None) -> None:
        self.device, self.size = device, worker_count(device) if size is None else size
        self._remote_functions: list[Callable[..., Any]] = []
        self._line: _Line | None = None

    def remote(self, function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
        """Wrap a function of the device's tensors, so that it takes and gives the CPU's.

        Workers may call what was wrapped before they started. So may the main process.
        """
        number = len(self._remote_functions)
        self._remote_functions.append(function)

        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Made:
            request = pack(("call", (number, arguments, keywords)))
            if self._line is None:
                parcel, wait = self._serve(*unpack(self._to_device(request))[1])
                wait()
            else:
                parcel = self._line.ask(request)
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
        """Divide the items among workers, and give what ``work`` yields as it arrives.

        Remote functions run only while the result is iterated. It raises any worker's error.
        """
        count = min(self.size, len(items))
        post: _Post = SimpleQueue()

        def run(number: int, line: socket.socket) -> None:
            self._work(_Line(line), work, items[number::count])

        with forked(count, run, _PATIENCE_S) as lines, ExitStack() as stack:
            for ours in lines:  # After the fork, which would copy locks but not threads.
                answers: SimpleQueue[_Answer | None] = SimpleQueue()
                for carry in (_carry_requests, _carry_answers):
                    relay = Thread(target=carry, args=(ours, post, answers), daemon=True)
                    relay.start()
                    stack.callback(_end_relay, ours, answers, relay)
            yield self._attend(post, count)

    def _attend(self, post: _Post, working: int) -> Iterator[Any]:
        finished: set[object] = set()
        while len(finished) < working:
            parcel, answers = post.get()
            if answers in finished:  # That worker's socket has closed, as it should.
                continue
            if isinstance(parcel, ConnectionError):
                raise CochsepError(WORKER_DIED)
            if isinstance(parcel, Exception):
                raise parcel
            kind, value = unpack(parcel)
            if kind == "call":
                answers.put(self._serve(*unpack(self._to_device(parcel))[1]))
                continue
            if kind == "error":
                raise value
            if kind == "done":
                finished.add(answers)
                continue
            answers.put((pack(None), lambda: None))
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
        if is_full:  # The traceback is gone. Return torch's cached memory to CUDA's libraries.
            torch.cuda.empty_cache()
        if self.device.type != "cuda":
            return parcel, lambda: None
        arrived = torch.cuda.Event(blocking=True)
        arrived.record(torch.cuda.current_stream(self.device))
        return parcel, arrived.synchronize

    def _work(
        self,
        line: _Line,
        work: Callable[[Item], Iterable[object]],
        items: Sequence[Item],
    ) -> None:
        self._line = line
        with suppress(_Dismissed):
            try:
                for item in items:
                    self._report(line, iter(work(item)))
                last = pack(("done", None))
            except Exception as error:
                last = pack(("error", portable(error)))
            line.end(last)

    def _report(self, line: _Line, results: Iterator[object]) -> None:
        try:
            for made in results:
                line.ask(pack(("made", made)))
        finally:
            getattr(results, "close", lambda: None)()


def _carry_requests(line: socket.socket, post: _Post, answers: SimpleQueue[_Answer | None]) -> None:
    """Receive one worker's messages, so that the device's thread never waits for a socket."""
    try:
        while True:
            post.put((receive(line), answers))
    except Exception as error:
        post.put((error, answers))


def _carry_answers(line: socket.socket, post: _Post, answers: SimpleQueue[_Answer | None]) -> None:
    """Send one worker each of its answers, as soon as that has left the device."""
    try:
        for parcel, wait in iter(answers.get, None):
            wait()
            send(line, parcel)
            del parcel  # Its pinned memory can serve the next batch.
    except Exception as error:
        post.put((error, answers))


def _end_relay(line: socket.socket, answers: SimpleQueue[_Answer | None], relay: Thread) -> None:
    answers.put(None)
    hang_up(line)
    relay.join()
