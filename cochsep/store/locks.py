"""Locks between jobs, which the system releases when their holder is killed."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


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
                os.lockf(file.fileno(), os.F_LOCK if wait else os.F_TLOCK, 0)
            except (OSError, AttributeError) as error:
                free = wait or getattr(error, "errno", 0) not in (errno.EACCES, errno.EAGAIN)
        yield free
