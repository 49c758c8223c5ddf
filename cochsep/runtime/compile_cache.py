"""Mend torch's cache of compiled kernels, in which a kill or a full disk can leave half a file.

torch never builds a library again while a file has its name, and loading one that was cut short
ends the process with SIGBUS.
"""

import logging
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

_log = logging.getLogger(__name__)
# The start of a 64-bit ELF file, and the place, entry size and count of the table that ends it.
_HEADER = struct.Struct("=5s35xQ10xHH")
_MAGIC = b"\x7fELF\x02"
_LINKING_S = 1.0  # Another job's linker needs less than this to finish a file.


def _is_damaged(library: Path) -> bool:
    with suppress(OSError), library.open("rb") as file:
        magic, start, entry_bytes, entries = _HEADER.unpack(
            file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        )
        return bool(magic != _MAGIC or library.stat().st_size < start + entry_bytes * entries)
    return False


def mend_compile_cache() -> None:
    """Delete the libraries that are not whole, so that torch compiles them again."""
    from torch._inductor.runtime.cache_dir_utils import cache_dir  # It is slow to import.

    libraries = Path(cache_dir()).rglob("*.so") if sys.platform == "linux" else ()
    if damaged := [library for library in libraries if _is_damaged(library)]:
        time.sleep(_LINKING_S)
    for library in filter(_is_damaged, damaged):
        _log.warning("%s: is damaged, and will be compiled again.", library)
        library.unlink(missing_ok=True)
