"""How long threads would take if each had a core, found from their CPU times on any machine.

Each thread has a clock that runs with its own CPU time. Starting a task, or waiting for one, sets
the clock forward to that of the thread which it waited for. Waits for Python's lock and for the
disk are not counted, so the result is a lower bound.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import PriorityQueue
from unittest.mock import patch

_thread = threading.local()


def now() -> float:
    """Read this thread's clock."""
    return time.thread_time() + getattr(_thread, "offset", 0.0)


def _set(seconds: float) -> None:
    _thread.offset = seconds - time.thread_time()


@contextmanager
def following_tasks() -> Iterator[None]:
    """Pass the clocks on through every ``ThreadPoolExecutor``."""
    submit, result = ThreadPoolExecutor.submit, Future.result

    def timed_submit(pool: ThreadPoolExecutor, task: Callable, *arguments: object) -> Future:
        submitted, ended = now(), [0.0]
        if not hasattr(pool, "free_at"):  # When each of its threads can take another task.
            pool.free_at = PriorityQueue()
            for _ in range(pool._max_workers):
                pool.free_at.put(0.0)

        def timed() -> object:
            _set(max(submitted, pool.free_at.get()))
            try:
                return task(*arguments)
            finally:
                ended[0] = now()
                pool.free_at.put(ended[0])

        future = submit(pool, timed)
        future.ended = ended
        return future

    def timed_result(future: Future, timeout: float | None = None) -> object:
        value = result(future, timeout)
        _set(max(now(), *future.ended))
        return value

    with (
        patch.object(ThreadPoolExecutor, "submit", timed_submit),
        patch.object(Future, "result", timed_result),
    ):
        yield
