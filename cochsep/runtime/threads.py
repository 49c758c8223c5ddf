"""Do a loop's work in other threads, and give its results in the loop's own order.

This pays for steps that release Python's global lock: reading, writing, compressing, checksums, and
arithmetic on large arrays.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item in another thread, while the caller is busy with the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = reader.submit(lambda: next(items, None))
            yield item


def in_threads(
    function: Callable[[Item], Made], items: Iterable[Item], threads: int
) -> Iterator[Made]:
    """Equal ``map``, but work on up to ``threads`` items ahead of the one that the caller has."""
    if not threads:
        yield from map(function, items)
        return
    coming: deque[Future[Made]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
