"""Tensors kept on disk under a digest of everything that they depend on."""

import logging
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from cochsep.errors import CacheError
from cochsep.store.files import write_tensors
from cochsep.store.locks import locked

_log = logging.getLogger(__name__)
_NOTABLE_BYTES = 10**8

Entry = Mapping[str, Tensor]

# Backup programs pass over a folder that holds this (https://bford.info/cachedir/).
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
# Entries, those that a kill left half written, and locks.
_OWN_FILE = re.compile(r"(\.[0-9a-f]{8}\.)?[0-9a-f]{32}\.(safetensors|lock)")


class Cache:
    """A folder of entries, ``<kind>/<key>.safetensors``, which any number of jobs may share.

    An entry appears whole or not at all. One that is missing or damaged is computed again, so
    entries may be deleted at any time.

    Attributes:
        computed: How many entries of each kind this object has had to compute.
        added_bytes: Their size.
        seconds: The time spent inside ``timed``.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "entries"
        self.computed = Counter[str]()
        self.seconds = 0.0
        self.added_bytes = 0
        self._timing = False

    def fetch(
        self,
        kind: str,
        key: str,
        compute: Callable[[], Entry],
        rows: Sequence[int] | None = None,
    ) -> dict[str, Tensor]:
        """Give an entry on the CPU. With ``rows``, read only those of each tensor's first axis."""
        path = self.folder / kind / f"{key}.safetensors"
        with self.timed():
            with suppress(OSError, SafetensorError):
                return _read(path, rows)
            entry = {name: value.cpu() for name, value in compute().items()}
            self._write(path, entry)
            self.computed[kind] += 1
            self.added_bytes += sum(value.nbytes for value in entry.values())
        return entry if rows is None else {name: value[list(rows)] for name, value in entry.items()}

    def claim(self, key: str, *, wait: bool) -> AbstractContextManager[bool]:
        """Tell other jobs that this one is working on ``key``. See ``locked``."""
        return locked(self.folder / "locks" / f"{key}.lock", wait=wait)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Add the time of a block to ``seconds``, once if blocks are nested."""
        nested, self._timing, started = self._timing, True, time.perf_counter()
        try:
            yield
        finally:
            self._timing = nested
            self.seconds += 0.0 if nested else time.perf_counter() - started

    def usage(self) -> dict[str, tuple[int, int]]:
        """Give the number of entries of each kind, and their bytes."""
        usage: dict[str, tuple[int, int]] = {}
        for path, status in self._files():
            if path.suffix != ".lock":
                count, size = usage.get(path.parent.name, (0, 0))
                usage[path.parent.name] = count + 1, size + status.st_size
        return usage

    def clear(self, unused_s: float = 0.0) -> int:
        """Delete the entries that were not used for this long, and give their bytes."""
        freed, now = 0, time.time()
        for path, status in self._files():
            if not unused_s or now - status.st_mtime >= unused_s:
                path.unlink(missing_ok=True)
                freed += status.st_size
        return freed

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        """List the cache's own files, and nothing else that someone keeps in its folder."""
        for path in sorted(self.folder.glob("*/*")):
            if _OWN_FILE.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    yield path, path.stat()

    def _write(self, path: Path, entry: Entry) -> None:
        try:
            with suppress(FileNotFoundError):  # The cache was cleared meanwhile.
                write_tensors(path, entry)
            if not (tag := self.folder / "CACHEDIR.TAG").exists():
                tag.write_text(_TAG, encoding="ascii")
        except OSError as error:
            raise CacheError(
                f"{self.folder.parent}: the cache cannot be written ({error.strerror}). Give "
                "another folder as cache=, or make room with `cochsep cache clear=true`."
            ) from error


def _read(path: Path, rows: Sequence[int] | None) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        names = file.keys()
        if rows is None:
            entry = {name: file.get_tensor(name).clone() for name in names}
        else:
            parts = {name: file.get_slice(name) for name in names}
            entry = {
                name: torch.stack([part[row] for row in rows]) if rows else torch.empty(0)
                for name, part in parts.items()
            }
    with suppress(OSError):  # Marks it as in use, which a colleague's entry may not allow.
        os.utime(path)
    return entry


@contextmanager
def open_cache(folder: Path | None) -> Iterator[Cache]:
    """Yield the cache in ``folder``, or with ``None`` one that is deleted afterwards."""
    if folder is not None:
        yield (cache := Cache(folder))
        if cache.added_bytes >= _NOTABLE_BYTES:
            size = cache.added_bytes / 1e9
            _log.info("Added %.1f GB to %s. `cochsep cache` shows or clears it.", size, folder)
        return
    with TemporaryDirectory(prefix="cochsep-") as temporary:
        yield Cache(Path(temporary))
