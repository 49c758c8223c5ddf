"""Progress on standard error: a bar in a terminal, plain lines in a log."""

import time
from collections.abc import Iterable, Iterator, Sized
from typing import Self, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, track

Item = TypeVar("Item")

_LINE_INTERVAL_S = 10.0
_LONGEST_LINE_INTERVAL_S = 300.0


def _console() -> Console:
    """Bind to the present standard error, which a running bar replaces with a wrapper."""
    return Console(file=Console(stderr=True).file)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, showing how many are done. Work that ends quickly leaves no line."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    console = _console()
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


class Meter:
    """Show how many files are done, the speed against real time, and the time left."""

    def __init__(self, description: str, files: int, work: float) -> None:
        """``work`` is the whole of it, in any unit."""
        self._description, self._files, self._work = description, files, work
        self._files_done, self._work_done, self._audio_s = 0, 0.0, 0.0
        self._started = self._shown = time.monotonic()
        self._console = _console()
        columns = (BarColumn(20), TextColumn("{task.description}"))
        self._bar = Progress(*columns, console=self._console, transient=True)
        self._task = self._bar.add_task(description, total=work or None)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def advance(self, audio_s: float, work: float, files: int, failed: int) -> None:
        """Count a stretch of audio, and the ``files`` that ended. ``failed`` is all so far."""
        self._audio_s += audio_s
        self._work_done += work
        self._files_done += files
        now = time.monotonic()
        elapsed_s = max(now - self._started, 1e-9)
        # Lines thin out, so that a run of days leaves a log that can be read.
        interval_s = min(max(_LINE_INTERVAL_S, elapsed_s / 10), _LONGEST_LINE_INTERVAL_S)
        if self._console.is_terminal:
            line = self._line(elapsed_s, failed)
            self._bar.update(self._task, completed=self._work_done, description=line)
        elif now - self._shown >= interval_s:
            self._console.out(self._line(elapsed_s, failed), highlight=False)
            self._shown = now

    def _line(self, elapsed_s: float, failed: int) -> str:
        parts = [f"{self._description}: {self._files_done}/{self._files} files"]
        parts += [f"{failed} failed"] if failed else []
        parts.append(f"{self._audio_s / elapsed_s:.1f}x real time")
        if self._work_done:
            left_s = round(elapsed_s * max(0.0, self._work / self._work_done - 1))
            parts.append(f"{left_s // 3600}:{left_s // 60 % 60:02}:{left_s % 60:02} left")
        return ", ".join(parts)
