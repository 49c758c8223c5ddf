"""Progress on standard error: a bar in a terminal, plain lines in a log."""

import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")

_LINE_INTERVAL_S = 10.0


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, showing how many are done. Work that ends quickly leaves no line."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, description, total, console=console, transient=True)
        return
    started = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - shown >= _LINE_INTERVAL_S or (done == total and shown > started):
            console.out(f"{description}: {done}/{total} in {now - started:.0f} s", highlight=False)
            shown = now
