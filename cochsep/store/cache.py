"""Tensors kept on disk under a digest of everything that they depend on."""

import logging
import math
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from torch import Tensor

from cochsep.errors import CacheError, ConfigError
from cochsep.store.checked import read_checked, write_checked
from cochsep.store.locks import locked

_log = logging.getLogger(__name__)
_NOTABLE_BYTES = 10**8
LIMIT_VARIABLE = "COCHSEP_CACHE_GB"
_DEFAULT_LIMIT_GB = "15"  # Room for the 2012 paper's study, which needs about 12.
_RESUMED_WITHIN_S = 86_400
_JOBS = "jobs"
# A trim lists the whole cache, so a job trims only after adding 1/20 of the limit.
_TRIMS_PER_LIMIT = 20
_OWN_JOBS: set[str] = set()  # Testing a lock that this process holds would release it.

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
        dropped_bytes: The size of the entries that it has trimmed away.
        seconds: The time spent inside ``timed``.
    """

    def __init__(self, folder: Path, limit_bytes: float = math.inf) -> None:
        """As entries are added, others are dropped to stay near the limit. See ``trim``."""
        self.folder, self._limit_bytes = folder / "entries", limit_bytes
        self.computed = Counter[str]()
        self.seconds = 0.0
        self.added_bytes = self.dropped_bytes = self._trimmed_at_bytes = 0
        self._timing = False

    def fetch(
        self,
        kind: str,
        key: str,
        compute: Callable[[], Entry],
        rows: Sequence[int] | None = None,
    ) -> dict[str, Tensor]:
        """Give an entry on the CPU. With ``rows``, read only those of each tensor's first axis."""
        with self.timed():
            if (entry := self.read(kind, key, rows)) is not None:
                return dict(entry)
            entry = {name: value.cpu() for name, value in compute().items()}
            self.write(kind, key, entry)
            self.computed[kind] += 1
            self.added_bytes += sum(value.nbytes for value in entry.values())
            if self.added_bytes - self._trimmed_at_bytes > self._limit_bytes / _TRIMS_PER_LIMIT:
                self.trim()
        return entry if rows is None else {name: value[list(rows)] for name, value in entry.items()}

    def read(self, kind: str, key: str, rows: Sequence[int] | None = None) -> Entry | None:
        """Give an entry and mark it as used, or give None if it is missing or damaged."""
        path = self._path(kind, key)
        if (entry := read_checked(path, rows)) is not None:
            with suppress(OSError):  # It may be a colleague's.
                os.utime(path)
        return entry

    def write(self, kind: str, key: str, entry: Entry) -> None:
        """Store an entry, in place of any other of that key."""
        try:
            with suppress(FileNotFoundError):  # The cache was cleared meanwhile.
                write_checked(self._path(kind, key), entry)
            if not (tag := self.folder / "CACHEDIR.TAG").exists():
                tag.write_text(_TAG, encoding="ascii")
        except OSError as error:
            raise CacheError(
                f"{self.folder.parent}: the cache cannot be written ({error.strerror}). Give "
                "another folder as cache=, or make room with `cochsep cache clear=true`."
            ) from error

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / kind / f"{key}.safetensors"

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

    def trim(self, unused_s: float = 0.0) -> None:
        """Delete the least recently used entries, until the rest fit the limit.

        An entry stays if it was used within ``unused_s``. It also stays if it was used since a
        running job began (see ``in_use``), or that job would have to compute it again and again.
        """
        self._trimmed_at_bytes = self.added_bytes
        spared_from = min([time.time() - unused_s, *self._job_starts()])
        files = sorted(self._files(), key=lambda file: file[1].st_mtime)
        excess = sum(status.st_size for _, status in files) - self._limit_bytes
        for path, status in files:
            if excess <= 0 or status.st_mtime >= spared_from:
                break
            with suppress(OSError):  # Another job was faster, or it is a colleague's.
                path.unlink()
                self.dropped_bytes += status.st_size
            excess -= status.st_size

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Show other processes that a job runs, by a lock whose time is the job's start."""
        mark = self.folder / _JOBS / f"{token_hex(16)}.lock"
        _OWN_JOBS.add(mark.name)
        try:
            with locked(mark):
                yield
        finally:
            _OWN_JOBS.discard(mark.name)
            with suppress(OSError):
                mark.unlink()

    def _job_starts(self) -> Iterator[float]:
        for mark in (self.folder / _JOBS).glob("*.lock"):
            with suppress(OSError):
                started = mark.stat().st_mtime
                own = mark.name in _OWN_JOBS
                with nullcontext(False) if own else locked(mark, wait=False) as free:
                    if not free:
                        yield started
                    elif started < time.time() - _RESUMED_WITHIN_S:  # Its job was killed.
                        mark.unlink()

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        """List the cache's own files, and nothing else that someone keeps in its folder."""
        for path in sorted(self.folder.glob("*/*"), key=str):
            if _OWN_FILE.fullmatch(path.name) and path.parent.name != _JOBS:
                with suppress(FileNotFoundError):
                    yield path, path.stat()


def cache_limit_bytes() -> float:
    """Give the size to which jobs trim the cache."""
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise ConfigError(f"{LIMIT_VARIABLE}={text} must be a number of gigabytes, or inf.")


@contextmanager
def open_cache(folder: Path | None, *, rereads: bool = True) -> Iterator[Cache]:
    """Yield the cache in ``folder`` for one job, or with ``None`` one that is deleted afterwards.

    Args:
        folder: The cache.
        rereads: Whether the job comes back to its entries, as training does. They then stay until
            it ends, even beyond the limit.
    """
    with ExitStack() as stack:
        place = folder or Path(stack.enter_context(TemporaryDirectory(prefix="cochsep-")))
        cache = Cache(place, limit := cache_limit_bytes())
        cache.trim(_RESUMED_WITHIN_S)  # This job may be about to resume one that was killed.
        if rereads:
            stack.enter_context(cache.in_use())
        yield cache
    if folder is None:
        return
    cache.trim()
    if cache.added_bytes >= _NOTABLE_BYTES:
        size = cache.added_bytes / 1e9
        _log.info("Added %.1f GB to %s. `cochsep cache` shows or clears it.", size, folder)
    if cache.dropped_bytes >= _NOTABLE_BYTES:
        _log.info(
            "Dropped the %.1f GB that were used longest ago, to keep the cache within %s=%g.",
            *(cache.dropped_bytes / 1e9, LIMIT_VARIABLE, limit / 1e9),
        )
