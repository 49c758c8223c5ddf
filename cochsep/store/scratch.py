"""The unfinished work on one long recording, in a folder from which a later run can go on.

Data is only ever appended to files. A snapshot names the blocks that are still needed, and each
file is deleted once the latest snapshot names none of its blocks. So a kill at any moment leaves
a snapshot whose blocks are all there, and space is given back as the work uses them up.
"""

import os
import shutil
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from secrets import token_hex
from typing import Any, BinaryIO, NamedTuple

from cochsep.errors import CochsepError
from cochsep.runtime.threads import in_threads
from cochsep.store.locks import locked
from cochsep.store.snapshots import read_snapshot, write_snapshot

SUFFIX = ".unfinished"
_SNAPSHOT, _LOCK = "snapshot", "lock"
# Disk space is freed a whole file at a time, and only at a snapshot. These shares of the total size
# limit both the wasted space, and the number of files and snapshots.
_FILE_SHARE, _WASTE_SHARE, _LEAST_BYTES = 1 / 128, 1 / 16, 2**20
_TIME_SHARE = 0.05  # The most time, as a share of the work, for snapshots that free no space.
THREADS = 6
"""How many blocks are best stored or read at once: a conversation has about as many lanes."""


class ScratchError(CochsepError):
    """Unfinished work is not as it was stored."""


class Block(NamedTuple):
    """The place of some bytes, and their checksum."""

    file: str
    offset: int
    size: int
    crc32: int


class Scratch:
    """One recording's folder in ``home``. It is made only when something is put there.

    Several threads may ``get`` blocks at once, or ``put`` them in different lanes.

    Attributes:
        folder: Where it is, once it has been made or resumed.
        state: Gives all that a later run would need, with every ``Block`` that is still of use.
    """

    def __init__(self, home: Path, name: str, state: Callable[[], object]) -> None:
        self._home, self._name, self.state = home, name, state
        self.folder: Path | None = None
        self._lock, self._counting = ExitStack(), threading.Lock()
        self._lanes: dict[str, tuple[str, int]] = {}
        self._unsynced: set[str] = set()
        self._writing: str | None = None
        self._bytes = self._waste_bytes = 0
        self._file_bytes: float = _LEAST_BYTES
        self._next_snapshot_s = 0.0

    def _claim(self) -> Path:
        """Take the folder, or one beside it if another job is at work on the same recording."""
        folders = (self._home / f"{self._name}-{number}{SUFFIX}" for number in count())
        while self.folder is None:
            (folder := next(folders)).mkdir(exist_ok=True)
            if self._lock.enter_context(locked(folder / _LOCK, wait=False)):
                self.folder = folder
        return self.folder

    def resume(self, fits: Callable[[Any], bool]) -> Any:
        """Give the state that an earlier run left, if it ``fits`` and is whole."""
        if not (self._home / f"{self._name}-0{SUFFIX}").is_dir():
            return None
        records: list[object] = []
        state = read_snapshot(self._claim() / _SNAPSHOT, self, records.append)
        blocks = [record for record in records if isinstance(record, Block)]
        with suppress(ScratchError):
            if state is not None and fits(state):
                self._bytes = sum(len(self.get(block)) for block in blocks)
                self._keep_only({block.file for block in blocks} | {_SNAPSHOT})
                return state
        self.discard()
        return None

    def put(self, lane: str, data: bytes | memoryview) -> Block:
        """Store bytes. Blocks of one ``lane`` share files, so release them in order."""
        file, offset = self._lanes.get(lane, ("", 0))
        if not file or offset >= self._file_bytes:
            file, offset = token_hex(8), 0
        with self._counting:
            folder = self._claim()
            self._bytes += len(data)
        with (folder / file).open("ab") as target:
            size = target.write(data)
        self._lanes[lane] = file, offset + size
        self._unsynced.add(file)
        return Block(file, offset, size, zlib.crc32(data))

    def get(self, block: Block) -> bytearray:
        """Read what was stored."""
        data, folder = bytearray(block.size), self.folder
        assert folder is not None
        with suppress(FileNotFoundError), (folder / block.file).open("rb") as file:
            file.seek(block.offset)
            is_long = os.fstat(file.fileno()).st_size >= block.offset + block.size
            if is_long and file.readinto(data) == block.size and zlib.crc32(data) == block.crc32:
                return data
        raise ScratchError(f"{self.folder}: was changed during the run. Run the command again.")

    @contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """Protect a file from deletion while the caller writes it, before it has any block."""
        self._writing = path.name
        yield
        self._writing = None

    def copied(self, target: BinaryIO, data: memoryview) -> Block:
        """Give the block of bytes that were just written to ``target``, a file in the folder."""
        target.flush()
        self._unsynced.add(file := Path(target.name).name)
        return Block(file, target.tell() - data.nbytes, data.nbytes, zlib.crc32(data))

    def finished(self, path: Path) -> Block:
        """Give an empty block at a file's end, which keeps the file and detects truncation."""
        self._unsynced.add(path.name)
        return Block(path.name, path.stat().st_size, 0, 0)

    def release(self, block: Block) -> None:
        """Note that ``state`` no longer names a block."""
        self._waste_bytes += block.size

    def save_if_due(self) -> None:
        """Take a snapshot if the last one was long enough ago."""
        if self.folder is not None and time.monotonic() >= self._next_snapshot_s:
            self._save(self.folder)

    def free_if_due(self) -> None:
        """Take a snapshot if enough space has been released, so that its files can go."""
        if self.folder and self._waste_bytes >= max(_LEAST_BYTES, _WASTE_SHARE * self._bytes):
            self._save(self.folder)

    def _save(self, folder: Path) -> None:
        started_s = time.monotonic()
        # Without this, a node's crash could keep the snapshot and lose its blocks.
        list(in_threads(_sync, [folder / file for file in self._unsynced], THREADS))
        self._unsynced.clear()
        records: list[object] = []
        write_snapshot(folder / _SNAPSHOT, self.state(), self, records.append)
        blocks = [record for record in records if isinstance(record, Block)]
        self._keep_only({block.file for block in blocks} | {_SNAPSHOT})
        self._bytes, self._waste_bytes = sum(block.size for block in blocks), 0
        self._file_bytes = max(_LEAST_BYTES, _FILE_SHARE * self._bytes)
        self._next_snapshot_s = started_s + (time.monotonic() - started_s) / _TIME_SHARE

    def _keep_only(self, files: set[str]) -> None:
        for path in self._claim().iterdir():
            if path.name not in files and path.name not in (_LOCK, self._writing):
                path.unlink()
        self._lanes = {lane: end for lane, end in self._lanes.items() if end[0] in files}

    def close(self) -> None:
        """Leave the folder to a later run."""
        self._lock.close()

    def discard(self) -> None:
        """Delete the folder."""
        self.close()
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.folder, self._bytes = None, 0


def _sync(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())
