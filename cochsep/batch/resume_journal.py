"""Record which results an output folder holds, so that a killed run can resume.

Several jobs may add to one folder at once. Locks and shared appends are unreliable on network file
systems, so there are none. Each run appends to a journal of its own in ``.cochsep/``, and the
visible tables are rebuilt from all the journals. A ``writing`` row reserves a result's file names,
and an ``ok`` row follows once the files are complete. ``store.folder`` keeps the user's own files,
and edits, from being replaced.
"""

import copy
import json
import os
import secrets
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, Self

import soundfile

from cochsep.batch.exports import EXPORTS, ExportedAudio, export_names, export_tables
from cochsep.errors import ConfigError
from cochsep.formats.rttm import without_blanks
from cochsep.outputs.layout import Layout
from cochsep.store.folder import STATE, Folder, read_lines

TABLE, SETTINGS = "results.jsonl", "settings.json"
_RESTORED = "000000.jsonl"
_ROW_KEYS = {"id", "path", "segment", "status", "outputs", "input", "saved", "stamp"}

Row = dict[str, Any]


def _journals(output: Path) -> list[Path]:
    return sorted((output / STATE).glob("*.jsonl"))


def read_rows(output: Path) -> dict[str, Row]:
    """Give the latest row of each id."""
    rows = {row["id"]: row for journal in _journals(output) for row in read_lines(journal)}
    return {name: row for name, row in rows.items() if row["status"] != "gone"}


def partial_path(path: Path, run: str) -> Path:
    """Name a file while it is being written. The process id would not do across nodes."""
    return path.with_name(f".{run}.{path.name}")


class Journal:
    """One run's access to an output folder.

    Attributes:
        folder: What puts files into it.
        settings: What all of its results share.
        run: A name for this run.
        rows: The rows that were there when it started.
    """

    def __init__(
        self,
        output: Path,
        layout: Layout,
        settings: Mapping[str, Any],
        *,
        overwrite: bool = False,
        manifests: Collection[str] = (),
    ) -> None:
        """Refuse a folder that cannot be written, or whose results were made in another way."""
        self.output, self.run = output, secrets.token_hex(4)
        self.folder = Folder(output, "separate", overwrite=overwrite)
        self._layout, self.settings, self._manifests = layout, dict(settings), manifests
        self._state, self._lock = output / STATE, threading.Lock()
        self._file: BinaryIO | None = None
        self._claimed = False
        self._has_settings()
        copied = self._copied_table()
        self._state.mkdir(parents=True, exist_ok=True)
        self._touch()
        if copied:
            self._restore(copied)
        self.rows = read_rows(output)
        if not self._has_settings():
            self._forget_deleted_results()
        self._adopt_tables()

    def branch(self) -> Self:
        """Start another run on the same rows, for a worker that was forked from this one."""
        other = copy.copy(self)
        other.run, other._file, other._lock = secrets.token_hex(4), None, threading.Lock()
        other.folder = Folder(self.output, "separate", overwrite=self.folder.overwrite)
        return other

    def protect_tables(self, items: Iterable[str]) -> None:
        """Refuse now if the tables could not be written once these items are saved."""
        saved = {*items, *(item for row in self.rows.values() for item in row["saved"])}
        sources = self._layout.all_sources
        stems = [self._stems(s)[0] for s in self._layout.items_of(saved, sources) if s in sources]
        scps = [f"{stem}.scp" for stem in stems]
        self.folder.protect([TABLE, *scps, *export_names(self._manifests, stems)])

    @property
    def reserved(self) -> set[str]:
        """The names of the folder's own files."""
        stems = [stem for source in self._layout.all_sources for stem in self._stems(source)]
        exports = (name.partition("/")[0] for name in export_names(EXPORTS, stems))
        return {STATE, TABLE, SETTINGS, *(f"{stem}.scp" for stem in stems), *exports}

    def _stems(self, source: str) -> list[str]:
        """Name a source's list files, followed by the names that earlier releases used."""
        return list(dict.fromkeys([self._layout.folder_of(source), source]))

    def _has_settings(self) -> bool:
        """Say whether the folder is claimed for our settings, and refuse it if for others."""
        path = self.output / SETTINGS
        if not path.exists():
            return False
        try:
            stored = json.loads(path.read_bytes())
            keys = self.settings | stored if stored["task"] == self.settings["task"] else ["task"]
            other = [key for key in keys if stored.get(key) != self.settings.get(key)]
        except (ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"{path}: is not cochsep's. Choose another output.") from error
        if not other:
            return True
        changes = (f"{key}={stored.get(key)}".replace("=None", "=null") for key in other)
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
        return []

    def _restore(self, lines: list[str]) -> None:
        """Make a journal of a copied table, with the time at which that was written."""
        self._create(journal := self._state / _RESTORED, lines)
        written_ns = (self.output / TABLE).stat().st_mtime_ns
        with suppress(OSError):  # Another user's shard has made it.
            os.utime(journal, ns=(written_ns, written_ns))

    def vouch(self, row: Row) -> None:
        """Add a row's files to the ledger of cochsep's own files, if they are missing from it.

        They are missing if the folder was copied without the ledger, or is from before there was
        one. If the row has no digests, a file is added only if its size matches and it is no newer
        than its journal.
        """
        written = self.folder.written
        names = [name for name in row["outputs"] if name not in written]
        if names and "output_sha256" in row:
            digests = zip(row["outputs"], row["output_sha256"], strict=True)
            self.folder.note({name: digest for name, digest in digests if digest})
        elif names:
            sizes = dict(zip(row["outputs"], row.get("output_bytes", ()), strict=False))
            for name in names:
                with suppress(OSError):
                    status = (self.output / name).stat()
                    in_time = status.st_mtime_ns <= self._written_ns.get(row["id"], 0)
                    if in_time and status.st_size == sizes.get(name):
                        self.folder.adopt([name])

    @cached_property
    def _written_ns(self) -> dict[str, int]:
        """Give the time at which the run that last wrote each id's files ended."""
        times = {journal: journal.stat().st_mtime_ns for journal in _journals(self.output)}
        return {
            row["id"]: written_ns
            for journal, written_ns in times.items()
            for row in read_lines(journal)
            if row["status"] == "writing" or journal.name == _RESTORED
        }

    def _adopt_tables(self) -> None:
        """Add unlisted tables to the ledger, if they agree with the journals or are older."""
        if not self.rows or TABLE in self.folder.written:
            return
        latest_ns = max(journal.stat().st_mtime_ns for journal in _journals(self.output))
        own = []
        for name, lines in self._tables(self.rows, "", every_stem=True).items():
            if (path := self.output / name).is_file():
                found = path.read_text("utf-8", "surrogateescape").split("\n")[:-1]
                if name != TABLE and found and lines:  # The folder may have been moved.
                    root = found[0].partition(" ")[2].removesuffix(lines[0].partition(" ")[2])
                    lines = [line.replace(" ", f" {root}", 1) for line in lines]
                if found == lines or path.stat().st_mtime_ns < latest_ns:
                    own.append(name)
        self.folder.adopt(own)

    def _forget_deleted_results(self) -> None:
        """Start afresh after ``rm -r output/*``, which spares the journals."""
        if any((self.output / f).exists() for row in self.rows.values() for f in row["outputs"]):
            raise ConfigError(
                f"{self.output}: holds results but no {SETTINGS}. Choose another output."
            )
        stale = [j for j in _journals(self.output) if any(row["outputs"] for row in read_lines(j))]
        if stale and not self._has_settings():  # Otherwise another shard has just begun them.
            for journal in stale:
                journal.unlink(missing_ok=True)
        self.rows = read_rows(self.output)

    def _touch(self) -> None:
        """Change the state folder, which also makes an NFS client drop its cached listing."""
        probe = self._state / f"{self.run}.partial"
        probe.touch()
        probe.unlink()

    @contextmanager
    def _partial(self, name: str, lines: Iterable[str]) -> Iterator[Path]:
        partial = self._state / f"{self.run}.{name}.partial"
        try:
            with partial.open("w", encoding="utf-8", errors="surrogateescape") as file:
                file.writelines(f"{line}\n" for line in lines)
            yield partial
        finally:
            partial.unlink(missing_ok=True)

    def _create(self, path: Path, lines: Iterable[str]) -> None:
        """Write a file whole, unless another job has written it first."""
        with self._partial(path.name, lines) as partial:
            with suppress(OSError):  # It exists, or the file system has no hard links.
                path.hardlink_to(partial)
            if not path.exists():
                partial.replace(path)

    def append(self, row: Row, *, sync: bool = False) -> None:
        """Record a row, from any thread. ``sync`` makes it visible to other nodes at once."""
        with self._lock:
            if row["outputs"] and not self._claimed:
                # Only with the first result, so that a failed run does not fix the settings.
                text = json.dumps(self.settings, indent=2)
                self._create(self.output / SETTINGS, [text])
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

    def _tables(
        self, latest: Mapping[str, Row], root: str, *, every_stem: bool = False
    ) -> dict[str, list[str]]:
        """Give the lines of each table. A list with no rows left becomes empty."""
        rows = [latest[name] for name in sorted(latest) if latest[name]["status"] != "writing"]
        tables = {TABLE: list(map(json.dumps, rows))}
        for source in self._layout.all_sources if self._has_settings() else ():
            (file,), names = self._layout.files([source]), [f"{s}.scp" for s in self._stems(source)]
            lines = sorted(
                f"{without_blanks(row['id'])} {root}/{self._layout.path(row['id'], file)}"
                for row in rows
                if row["status"] == "ok" and source in row["saved"]
            )
            for name in names:
                if (lines and (every_stem or name == names[0])) or self.folder.is_own(name):
                    tables[name] = lines
        return tables

    def _stored(self, latest: Mapping[str, Row], source: str, root: str) -> Iterator[ExportedAudio]:
        for name, row in latest.items():
            if row["status"] == "ok" and source in row["saved"]:
                path = f"{root}/{self._layout.paths(name, [source])[0]}"
                with suppress(
                    soundfile.LibsndfileError
                ):  # It was deleted, and its row has no rate.
                    rate = row.get("sample_rate") or soundfile.info(os.fsencode(path)).samplerate
                    samples = round(rate * row["duration_s"])
                    channels = row.get("channels", {}).get(source, 1)
                    yield ExportedAudio(name, without_blanks(name), path, rate, samples, channels)

    def _exports(self, latest: Mapping[str, Row], root: str) -> dict[str, list[str]]:
        """Give the manifests that are asked for, and bring up to date those written before."""
        tables: dict[str, list[str]] = {}
        lists = [(one, stem) for one in self._layout.all_sources for stem in self._stems(one)]
        for (source, stem), toolkit in product(lists, EXPORTS):
            own = list(filter(self.folder.is_own, export_names([toolkit], [stem])))
            is_asked = toolkit in self._manifests and stem == self._stems(source)[0]
            stored = list(self._stored(latest, source, root)) if own or is_asked else []
            made = export_tables(toolkit, stem, stored)
            tables |= made if is_asked and stored else {name: made[name] for name in own}
        return tables

    def _write_tables(self, latest: Mapping[str, Row]) -> None:
        root = str(self.output.resolve())
        for name, lines in (self._tables(latest, root) | self._exports(latest, root)).items():
            with self._partial(Path(name).name, lines) as partial:
                self.folder.place({name: partial}, sync=True)

    def end(self) -> None:
        """End this run's journal."""
        if self._file is not None:
            with self._file:
                os.fsync(self._file.fileno())
            (self._state / f"{self.run}.done").touch()

    def close(self) -> None:
        """End this run's journal, and rebuild the tables."""
        self.end()
        self.publish()


def _is_inside(file: str) -> bool:
    return not file.startswith("/") and ".." not in file.split("/")
