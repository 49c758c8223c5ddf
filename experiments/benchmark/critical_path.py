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
        free_at = vars(pool).setdefault("free_at", [0.0] * pool._max_workers)

        def timed() -> object:
            free_at.remove(earliest := min(free_at))
            _set(max(submitted, earliest))
            try:
                return task(*arguments)
            finally:
                ended[0] = now()
                free_at.append(ended[0])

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
