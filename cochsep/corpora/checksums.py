"""Fingerprint a job's recordings and labels by their content, wherever they are kept."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from cochsep.corpora.common_voice import client_tables
from cochsep.corpora.corpus import audio_files
from cochsep.corpora.premixed import clean_twin
from cochsep.errors import CacheError
from cochsep.formats.folders import MEDIA_SUFFIXES
from cochsep.formats.labels import LABEL_SUFFIXES
from cochsep.runtime.progress import progress
from cochsep.settings.data import folders_of
from cochsep.store.cache import Cache
from cochsep.store.digests import digest
from cochsep.store.sha256 import file_sha256
from cochsep.store.stamps import Stamp, file_stamp, stamp_if_there

_DATA_SUFFIXES = MEDIA_SUFFIXES | {*LABEL_SUFFIXES, ".npz"}
_SPEAKERS = "speakers.tsv"  # Its column `corpus` sets how often training draws each speaker.
_KIND = "file-digests"
_READERS = 8  # A network file system serves several files at once.
_SETTLED_NS = 3 * 10**9  # FAT's clock ticks every 2 s, so a later change could keep a file's times.
_LEAST_REMEMBERED_BYTES = 2**24  # Smaller sets are quick to hash again.
_SAMPLED_BYTES = 2**30


def _places(key: str, root: Path) -> list[Path]:
    """Give a folder, and if it is one kind of mixture, the sources that lie beside it."""
    inside = chain(root.glob("[sS]1"), root.glob("[sS]1_*"))
    if key != "mixtures" or not root.is_dir() or any(map(Path.is_dir, inside)):
        return [root]
    if twin := clean_twin(root):
        return [root, twin]
    root = root if root.name else root.absolute()  # It may be the working directory.
    beside = root.parent.glob
    sources = sorted(beside("[sS][12]")) or sorted([*beside("[sS][12]*"), *beside("noise")])
    if root.name.lower() == "mix_single":
        sources += beside("noise")
    return [root, *filter(Path.is_dir, sources)]


def _trees(data: Mapping[str, object]) -> Iterator[tuple[Path, dict[Path, str]]]:
    """Give each folder that the keys name, with its files and their names in a fingerprint."""
    for key, roots in data.items():
        for place in (place for root in folders_of(roots) for place in _places(key, root)):
            paths = sorted(audio_files(place, _DATA_SUFFIXES))
            names = {path: f"{key}/{path.relative_to(place).as_posix()}" for path in paths}
            yield place, names | {table: f"{key}/{table.name}" for table in client_tables(place)}


def _row_key(path: Path, stamp: Stamp) -> bytes:
    """Name the cache's row for one state of a file."""
    state = str(path), stamp.inode, stamp.bytes, (stamp.mtime_ns, stamp.ctime_ns)
    return hashlib.sha256(ascii(state).encode()).digest()


def _contents(
    place: Path, paths: Sequence[Path], cache: Cache | None
) -> dict[Path, tuple[int, str]]:
    """Give the size and SHA-256 of each file, reading only those that the cache does not know.

    A file that cannot be read is left out, and is reported if it is ever used.
    """
    key = digest(str(place.absolute()))
    entry = cache.read(_KIND, key) if cache else None
    rows = [row.tobytes() for row in entry["rows"].numpy()] if entry else []
    known, remembered = {row[:32]: row[32:].hex() for row in rows}, {}
    found, unknown = {}, []
    for path in paths:
        if stamp := stamp_if_there(path):
            if (row := _row_key(path, stamp)) in known:
                found[path], remembered[row] = (stamp.bytes, known[row]), known[row]
            else:
                unknown.append(path)

    def read(path: Path) -> None:
        with suppress(OSError):
            started_ns, stamp = time.time_ns(), file_stamp(path)
            found[path] = stamp.bytes, file_sha256(path)
            # If the file changed while it was read, its stamp has changed too, and this row is
            # never used.
            if stamp.ctime_ns < started_ns - _SETTLED_NS:
                remembered[_row_key(path, stamp)] = found[path][1]

    with ThreadPoolExecutor(_READERS) as readers:
        for _ in progress(readers.map(read, unknown), "Reading the data", len(unknown)):
            pass
    large = sum(size for size, _ in found.values()) >= _LEAST_REMEMBERED_BYTES
    if cache and large and remembered != known:
        joined = bytearray(b"".join(s + bytes.fromhex(sha) for s, sha in remembered.items()))
        table = torch.from_numpy(np.frombuffer(joined, np.uint8).reshape(-1, 64))
        with suppress(CacheError):  # It only saves time.
            cache.write(_KIND, key, {"rows": table})
    return found


def _speaker_tables(data: Mapping[str, object]) -> list[Path]:
    tables = (root / _SPEAKERS for roots in data.values() for root in folders_of(roots))
    return list(filter(Path.is_file, tables))


def data_fingerprint(
    data: Mapping[str, object], cache: Path | None = None, *, training: bool = False
) -> str:
    """Hash the name and every byte of each file. ``cache`` remembers those of untouched files.

    For ``training``, a corpus's ``speakers.tsv`` counts too.
    """
    parts: list[object] = [(_SPEAKERS, table) for table in _speaker_tables(data) if training]
    for place, names in _trees(data):
        found = _contents(place, list(names), None if cache is None else Cache(cache))
        parts += [(name, *found[path]) for path, name in names.items() if path in found]
    return digest(parts)[:16]


def _changed_alone(table: Path, since_s: float) -> bool:
    """Say whether a table is newer than a time, and not just because its corpus was copied."""
    files = [table, next(audio_files(table.parent), table)]
    table_s, audio_s = (file_stamp(path).ctime_ns / 1e9 for path in files)
    return audio_s <= since_s < table_s


def is_earlier_fingerprint(
    stored: str, data: Mapping[str, object], cache: Path | None, taken_s: float, *, training: bool
) -> bool:
    """Say whether an earlier version would have stored this fingerprint for the same data.

    ``taken_s`` is when it was stored. Earlier versions did not hash ``speakers.tsv``, so only that
    file's time can show whether it has changed since.
    """
    tables = _speaker_tables(data) if training else []
    if any(_changed_alone(table, taken_s) for table in tables):
        return False
    if tables and stored == data_fingerprint(data, cache):
        return True
    return stored == sampled_fingerprint(data, taken_s)


def sampled_fingerprint(data: Mapping[str, object], taken_s: float) -> str | None:
    """Give version 0.1.0's fingerprint: a hash of 1 GB, taken from the middles of the files.

    That misses most changes to a large set. So the result is None if any file was modified after
    ``taken_s``.
    """
    files = [(name, path) for _, names in _trees(data) for path, name in names.items()]
    share, parts = max(4096, _SAMPLED_BYTES // max(1, len(files))), []
    for name, path in files:
        with suppress(OSError), path.open("rb") as file:
            if (status := os.fstat(file.fileno())).st_mtime > taken_s:
                return None
            file.seek(max(0, (status.st_size - share) // 2))
            parts.append((name, status.st_size, hashlib.sha256(file.read(share)).hexdigest()))
    return digest(parts)[:16]
