"""Tell that a file has not changed, without reading it."""

from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    """What the file system records of a file."""

    bytes: int
    mtime_ns: int
    ctime_ns: int
    """The change time. A program can restore the modification time, but not this."""
    inode: int


def file_stamp(path: Path) -> Stamp:
    """Stamp a file, or raise ``OSError``."""
    status = path.stat()
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def stamp_if_there(path: Path) -> Stamp | None:
    """Stamp a file that may be missing or out of reach."""
    try:
        return file_stamp(path)
    except OSError:
        return None
