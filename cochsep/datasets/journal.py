"""What an output folder holds, as several jobs add to it at once and any of them may be killed.

Locks and shared appends are unreliable on network file systems, so there are none. Each run appends
to a journal of its own in ``.cochsep/``, and the visible tables are rebuilt from all the journals.
Before a result's files are written, a ``writing`` row claims their names; after them, an ``ok`` row
vouches for them.
"""

import json
import os
import re
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from cochsep.datasets.layout import Layout
from cochsep.errors import ConfigError

STATE, TABLE, SETTINGS = ".cochsep", "results.jsonl", "settings.json"
_ROW_KEYS = {"id", "path", "segment", "status", "outputs", "input", "saved", "stamp"}

Row = dict[str, Any]


def _rows_in(journal: Path) -> Iterator[Row]:
    # A journal can vanish when another job finds that its results were deleted.
    with suppress(FileNotFoundError), journal.open("rb") as file:
        for line in file:
            with suppress(ValueError):  # A kill or a full disk can tear the last line.
                yield json.loads(line)


def _journals(output: Path) -> list[Path]:
    return sorted((output / STATE).glob("*.jsonl"))


def read_rows(output: Path) -> dict[str, Row]:
    """Give the latest row of each id."""
    rows = {row["id"]: row for journal in _journals(output) for row in _rows_in(journal)}
    return {name: row for name, row in rows.items() if row["status"] != "gone"}


def partial_path(path: Path, run: str) -> Path:
    """Name a file while it is being written. The process id would not do across nodes."""
    return path.with_name(f".{run}.{path.name}")


class Journal:
    """One run's access to an output folder.

    Attributes:
        run: A name for this run.
        rows: The rows that were there when it started.
    """

    def __init__(self, output: Path, layout: Layout, settings: Mapping[str, Any]) -> None:
        """Refuse a folder that cannot be written, or whose results were made in another way."""
        self.output, self.run = output, secrets.token_hex(4)
        self._layout, self._settings = layout, dict(settings)
        self._state, self._lock = output / STATE, threading.Lock()
        self._file: BinaryIO | None = None
        self._claimed = False
        scps = [path for path in map(self._scp, layout.sources) if os.path.lexists(path)]
        if scps and not self._has_settings():
            raise ConfigError(
                f"{scps[0]}: exists, and would be overwritten. Choose another output."
            )
        self._has_settings()
        copied = self._copied_table()
        self._state.mkdir(parents=True, exist_ok=True)
        self._touch()
        if copied:
            self._replace(self._state / "000000.jsonl", copied)
        self.rows = read_rows(output)
        if not self._has_settings():
            self._forget_deleted_results()

    @property
    def reserved(self) -> set[str]:
        """The names of the folder's own files."""
        return {STATE, TABLE, SETTINGS, *(self._scp(name).name for name in self._layout.sources)}

    def _scp(self, source: str) -> Path:
        return self.output / f"{source}.scp"

    def _has_settings(self) -> bool:
        """Say whether the folder is claimed for our settings, and refuse it if for others."""
        path = self.output / SETTINGS
        if not path.exists():
            return False
        try:
            stored = json.loads(path.read_bytes())
            other = [key for key, value in self._settings.items() if stored[key] != value]
        except (ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"{path}: is not cochsep's. Choose another output.") from error
        if not other:
            return True
        changes = (f"{key}={stored[key]}".replace("=None", "=null") for key in other)
        kind = "another model" if "model_id" in other else f"other settings ({', '.join(changes)})"
        raise ConfigError(f"{self.output}: holds the results of {kind}. Choose another output.")

    def _copied_table(self) -> list[str]:
        """Give the table's lines, if the folder was copied without its hidden journals."""
        table = self.output / TABLE
        if not table.exists() or _journals(self.output):
            return []
        with suppress(ValueError, AttributeError, TypeError):
            rows = [json.loads(line) for line in table.read_bytes().splitlines() if line.strip()]
            if all(
                row.keys() >= _ROW_KEYS and all(map(_is_inside, row["outputs"])) for row in rows
            ):
                return [json.dumps(row) for row in rows]
        raise ConfigError(f"{table}: is damaged, or is not cochsep's. Choose another output.")

    def _forget_deleted_results(self) -> None:
        """Start afresh after ``rm -r output/*``, which spares the journals."""
        if any((self.output / f).exists() for row in self.rows.values() for f in row["outputs"]):
            raise ConfigError(
                f"{self.output}: holds results but no {SETTINGS}. Choose another output."
            )
        stale = [j for j in _journals(self.output) if any(row["outputs"] for row in _rows_in(j))]
        if stale and not self._has_settings():  # Or else they are another shard's, just begun.
            for journal in stale:
                journal.unlink(missing_ok=True)
        self.rows = read_rows(self.output)

    def _touch(self) -> None:
        """Change the state folder, which also makes an NFS client drop its cached listing."""
        probe = self._state / f"{self.run}.partial"
        probe.touch()
        probe.unlink()

    def _replace(self, path: Path, lines: Iterable[str], *, keep: bool = False) -> None:
        """Write a file whole. With ``keep``, one that another job wrote first stays."""
        partial = self._state / f"{self.run}.{path.name}.partial"
        try:
            with partial.open("w", encoding="utf-8", errors="surrogateescape") as file:
                file.writelines(f"{line}\n" for line in lines)
            if keep:
                with suppress(OSError):  # It exists, or the file system has no hard links.
                    path.hardlink_to(partial)
            if not (keep and path.exists()):
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def append(self, row: Row, *, sync: bool = False) -> None:
        """Record a row, from any thread. ``sync`` makes it visible to other nodes at once."""
        with self._lock:
            if row["outputs"] and not self._claimed:
                # Not before the first result, so that a run with a wrong key binds nobody.
                text = json.dumps(self._settings, indent=2)
                self._replace(self.output / SETTINGS, [text], keep=True)
                self._claimed = self._has_settings()
            if self._file is None:
                last = max((int(path.name[:6]) for path in _journals(self.output)), default=0)
                self._file = (self._state / f"{last + 1:06}-{self.run}.jsonl").open("ab")
            self._file.write(f"{json.dumps(row)}\n".encode())
            self._file.flush()
            if sync:
                os.fsync(self._file.fileno())

    def _finished_runs(self) -> set[Path]:
        self._touch()
        return set(self._state.glob("*.done"))

    def publish(self) -> None:
        """Rebuild the tables from every run's rows.

        A run that finishes meanwhile could have its tables replaced by our older ones, so we then
        start again. Whoever writes last has thus seen the rows of all finished runs.
        """
        before, after = None, self._finished_runs()
        while before != after:
            self._write_tables(read_rows(self.output))
            before, after = after, self._finished_runs()

    def _write_tables(self, latest: Mapping[str, Row]) -> None:
        rows = [latest[name] for name in sorted(latest) if latest[name]["status"] != "writing"]
        self._replace(self.output / TABLE, map(json.dumps, rows))
        if not self._has_settings():
            return
        root = self.output.resolve()
        for source in self._layout.sources:
            (file,) = self._layout.files([source])
            lines = sorted(
                f"{_kaldi_key(row['id'])} {root}/{self._layout.path(row['id'], file)}"
                for row in rows
                if row["status"] == "ok" and source in row["saved"]
            )
            if lines or self._scp(source).exists():
                self._replace(self._scp(source), lines)

    def close(self) -> None:
        """End this run's journal, and publish."""
        if self._file is not None:
            with self._file:
                os.fsync(self._file.fileno())
            (self._state / f"{self.run}.done").touch()
        self.publish()


def _kaldi_key(name: str) -> str:
    return re.sub(r"\s", lambda space: quote(space[0]), name)


def _is_inside(file: str) -> bool:
    return not file.startswith("/") and ".." not in file.split("/")
