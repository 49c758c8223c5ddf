"""Locks between jobs, which the system releases when their holder is killed."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_TAKEN = (errno.EACCES, errno.EAGAIN)
_RETRY_S = 0.1


def _lock(descriptor: int, wait: bool) -> None:
    """Lock an open file until it is closed, or raise ``OSError``."""
    if sys.platform != "win32":
        os.lockf(descriptor, os.F_LOCK if wait else os.F_TLOCK, 0)
    else:
        import msvcrt

        while True:  # Its own way of waiting gives up after ten seconds.
            try:
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                return
            except PermissionError:
                if not wait:
                    raise
            time.sleep(_RETRY_S)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold ``path`` against other processes. Without ``wait``, yield false if one has it.

    Locks only save repeated work: every file is still written atomically. So where there are none,
    as on some cluster file systems, the caller goes ahead.
    """
    with ExitStack() as stack:
        free = True
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("ab"))
        except OSError:
            pass
        else:
            try:
                _lock(file.fileno(), wait)
            except OSError as error:
                free = wait or error.errno not in _TAKEN
        yield free
