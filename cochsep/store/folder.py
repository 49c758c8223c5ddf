"""Who owns the files of an output folder.

A verb may replace or delete a file only if it wrote those very bytes under that name. So each run
notes a file's digest in a ledger of its own, in ``.cochsep/``, before it moves the file into place.
Ledgers only grow, so they need no lock, and a kill at any moment leaves every file accounted for.
"""

import errno
import json
import logging
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import Any

from cochsep.errors import OwnershipError
from cochsep.runtime.threads import in_threads
from cochsep.store.atomic import replacing
from cochsep.store.sha256 import file_sha256

_log = logging.getLogger(__name__)

STATE = ".cochsep"
_COPYING_S = 0.5  # Slack in comparing times, since a copy gives files new times in any order.


def read_lines(path: Path) -> Iterator[Any]:
    """Read JSON lines. The file may be missing, or its last line cut short by a kill."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)


class Folder:
    """One verb's files in an output folder. Names are relative to it, with ``/``."""

    def __init__(self, path: Path, verb: str, *, overwrite: bool = False) -> None:
        self.path, self.overwrite, self._verb = path, overwrite, verb
        self._ledger = path / STATE / f"{verb}-{token_hex(4)}.ledger"
        self._digests: dict[str, set[str]] = {}
        self._read_bytes: dict[Path, int] | None = None
        self._spared: set[str] = set()
        self._lock = threading.Lock()

    @property
    def written(self) -> Mapping[str, set[str]]:
        """Every name that the verb has written here, with the digests that it has had."""
        if self._read_bytes is None:
            self._read()
        return self._digests

    def _read(self) -> None:
        """Catch up with the other runs' ledgers."""
        with self._lock:
            known = self._read_bytes or {}
            ledgers = set(self._ledger.parent.glob(f"{self._verb}-*.ledger")) - {self._ledger}
            self._read_bytes = {ledger: ledger.stat().st_size for ledger in ledgers}
            for ledger, _ in self._read_bytes.items() - known.items():
                for digests in read_lines(ledger):
                    self._remember(digests)

    def _remember(self, digests: Mapping[str, str]) -> None:
        for name, digest in digests.items():
            self._digests.setdefault(name, set()).add(digest)

    def note(self, digests: Mapping[str, str], *, sync: bool = False) -> None:
        """Record files as the verb's own. ``sync`` makes that visible to other nodes at once."""
        with self._lock:
            self._remember(digests)
        self._ledger.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, self._ledger.open("ab", buffering=0) as file:
            file.write(f"{json.dumps(digests)}\n".encode())
            if sync:
                os.fsync(file.fileno())

    def adopt(self, names: Iterable[str]) -> None:
        """Record files as they are, which the verb is known to have written without a ledger."""
        if digests := {name: file_sha256(self.path / name) for name in names}:
            self.note(digests, sync=True)

    def recognise(self, last: str, patterns: Iterable[str]) -> None:
        """Make a ledger for a result that has none, as after a copy without the hidden files.

        The verb writes ``last`` after its other files. So a matching file that is no newer than
        ``last`` counts as the verb's own.
        """
        if self.written:
            return
        ended_s = (self.path / last).stat().st_mtime + _COPYING_S
        names = self.matching([last, *patterns])
        with suppress(OSError):  # A finished result may be a colleague's, or read-only.
            self.adopt(name for name in names if (self.path / name).stat().st_mtime <= ended_s)

    def matching(self, patterns: Iterable[str]) -> list[str]:
        """Name the files that match any of these glob patterns."""
        paths = {path for pattern in patterns for path in self.path.glob(pattern) if path.is_file()}
        return sorted(path.relative_to(self.path).as_posix() for path in paths)

    def is_own(self, name: str) -> bool:
        """Say whether a file holds what the verb wrote there. A link is always the user's."""
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return False
        if (digest := file_sha256(path)) not in self._digests.get(name, ()):
            self._read()
        return digest in self._digests.get(name, ())

    def in_the_way(self, names: Iterable[str]) -> list[str]:
        """List the names that are taken by files which must not be replaced."""
        if self.overwrite:
            return []
        return [n for n in names if os.path.lexists(self.path / n) and not self.is_own(n)]

    def protect(self, names: Iterable[str]) -> None:
        """Refuse to go on if writing these would lose anything."""
        if taken := self.in_the_way(names):
            more = f" (and {len(taken) - 1} more)" if taken[1:] else ""
            raise OwnershipError(
                f"{self.path / taken[0]}{more}: would be lost, as `cochsep {self._verb}` did not "
                "write it, or it was changed since. Move it away, choose another output, or add "
                "overwrite=true."
            )

    def place(
        self, files: Mapping[str, Path], *, sync: bool = False, threads: int = 0
    ) -> dict[str, str]:
        """Move finished files to their names in order, or refuse them all. Give their digests.

        ``threads`` compute the digests side by side, which pays for large files.
        """
        digests = dict(zip(files, in_threads(file_sha256, files.values(), threads), strict=True))
        # Noted first, so that an existing file with the same bytes may be replaced.
        self.note(digests, sync=sync)
        self.protect(files)
        for name, partial in files.items():
            if (path := self.path / name).parent != partial.parent:
                path.parent.mkdir(parents=True, exist_ok=True)
            _move(partial, path)
        return digests

    @contextmanager
    def writing(self, *, last: str | None = None, optional: bool = False) -> Iterator[Path]:
        """Yield an empty folder. What the block writes there takes the same names in this one.

        If the block fails, or a file of the user's is in the way, nothing is put in place.

        Args:
            last: A name to put in place after all the others.
            optional: Skip a file, with a warning, if a user's file has its name.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> with TemporaryDirectory() as output:
            ...     with Folder(Path(output), "train").writing() as new:
            ...         _ = (new / "notes.txt").write_text("Any writer will do.")
            ...     Path(output, "notes.txt").read_text()
            'Any writer will do.'
        """
        new = self.path / STATE / f"{token_hex(4)}.partial"
        new.mkdir(parents=True)
        try:
            yield new
            paths = sorted(filter(Path.is_file, new.rglob("*")))
            paths.sort(key=lambda path: path == new / (last or ""))
            files = {path.relative_to(new).as_posix(): path for path in paths}
            for name in self.in_the_way(files) if optional else ():
                del files[name]
                if name not in self._spared:
                    self._spared.add(name)
                    _log.warning("%s: is not as cochsep wrote it, so it stays.", self.path / name)
            self.place(files)
        finally:
            shutil.rmtree(new, ignore_errors=True)

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of the files that are as the verb wrote them."""
        for name in names:
            if self.is_own(name):
                (self.path / name).unlink()


def _move(partial: Path, path: Path) -> None:
    try:
        partial.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with replacing(path) as copy:  # A subfolder is a link to another disk.
            shutil.copyfile(partial, copy)
