"""Put results into the output folder, behind the model."""

import errno
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self

from cochsep.batch.plan import describe
from cochsep.batch.reading import FileRecording
from cochsep.batch.resume_journal import Journal, Row, partial_path, read_rows
from cochsep.errors import AudioError, ConfigError, OwnershipError
from cochsep.inference.separation import Separation
from cochsep.outputs.layout import Layout
from cochsep.outputs.result import Result
from cochsep.store.folder import STATE

_THREADS = 4
_MOST_WAITING = 2 * _THREADS  # More would only take memory, and leave the cache before their turn.
_BAD_NAMES = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EILSEQ)
"""Errors that one id is to blame for. Any other would strike every file, and stops the run."""
_OF_THE_FILES = (
    *("path", "segment", "stamp", "saved", "duration_s", "sample_rate", "gain"),
    *("output_bytes", "output_sha256", "edited", "talkers", "doubts", "channels"),
)
"""What a row must keep for its files to count again when their input comes back."""


class Writer:
    """Gather each recording's pieces, and write the finished ones in other threads."""

    def __init__(
        self, model_id: str, journal: Journal, layout: Layout, source: str, shared: bool
    ) -> None:
        """``source`` names what listed the inputs. ``shared`` says that other jobs write here."""
        self._journal, self._layout, self._source, self._shared = journal, layout, source, shared
        self._model_id = model_id
        self._open: dict[FileRecording, Result] = {}
        self._waiting: deque[Future[Row]] = deque()
        self._threads = ThreadPoolExecutor(_THREADS)
        self._has_twin = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        for result in self._open.values():
            with suppress(OSError):
                result.close()

    def add(self, recording: FileRecording, piece: Separation, final: bool) -> None:
        """Take the next stretch of a result."""
        if recording not in self._open:
            items = self._layout.items_of(recording.job.items, piece.sources)
            self._open[recording] = Result(
                recording.job.id,
                self._layout.outputs(items, len(piece.pitch_hz)),
                self._model_id,
                recording.sample_rate,
                self._layout.format,
                self._journal.output / STATE,
            )
        self._open[recording].add(piece)
        if final:
            result = self._open.pop(recording)
            result.start = recording.start
            self._waiting.append(self._threads.submit(self._finish, recording, result))

    def fail(self, recording: FileRecording, cause: str) -> None:
        """Give up on a recording."""
        if result := self._open.pop(recording, None):
            result.close()
        self._waiting.append(self._threads.submit(self._record_failure, recording, cause))

    def rows(self, *, wait: bool = False) -> Iterator[Row]:
        """Give the rows of what is written by now, waiting if too much is not. Errors rise here."""
        most = 0 if wait else _MOST_WAITING
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > most):
            yield self._waiting.popleft().result()

    def _row(self, recording: FileRecording, status: str, outputs: list[str]) -> Row:
        job = recording.job
        return describe(job.id, job.entry, self._source) | {
            "status": status,
            "cause": None,
            "duration_s": None,
            "outputs": outputs,
            "model_id": self._model_id,
            "saved": job.items,
            "stamp": recording.stamp,
        }

    def _remove(self, paths: list[Path]) -> None:
        for path in paths:
            with suppress(OSError):
                path.unlink()

    def _clear_partials(self, earlier: Row | None) -> None:
        if earlier and earlier["status"] == "writing":
            paths = (self._journal.output / file for file in earlier["outputs"])
            self._remove([partial_path(path, earlier["run"]) for path in paths])

    def _record_failure(self, recording: FileRecording, cause: str) -> Row:
        """Delete the results of audio that has changed, and keep those of a file that is away."""
        job = recording.job
        self._clear_partials(job.earlier)
        kept = job.earlier["outputs"] if job.earlier else []
        if job.changed:
            self._journal.folder.remove(kept)
        row = self._row(recording, "error", [] if job.changed else kept) | {"cause": cause}
        if not row["outputs"]:
            row["saved"] = []
        elif job.earlier:
            row |= {key: job.earlier[key] for key in _OF_THE_FILES if key in job.earlier}
        self._journal.append(row)
        return row

    def _finish(self, recording: FileRecording, result: Result) -> Row:
        try:
            return self._write(recording, result)
        except AudioError as error:
            return self._record_failure(recording, f"{recording.job.entry.path}: {error}")
        except OwnershipError as error:  # The file came, or was changed, during this run.
            return self._record_failure(recording, str(error))
        except OSError as error:
            if error.errno not in _BAD_NAMES:
                raise
            cause = f"The id {recording.job.id!r} cannot name a result ({error.strerror})."
            return self._record_failure(recording, cause)
        finally:
            result.close()

    def _check_unclaimed(self, row: Row, earlier: Row | None) -> None:
        """Stop if another run has taken the id since we planned, unless it does the same work."""
        output = self._journal.output
        new = set(row["outputs"]).difference(earlier["outputs"] if earlier else ())
        if self._has_twin or not any(map(os.path.isfile, (f"{output}/{f}" for f in new))):
            return
        other = read_rows(output).get(row["id"], {})
        if any(other.get(key) != row[key] for key in ("path", "segment")):
            raise ConfigError(
                f"{output}: another job has written other audio under the id {row['id']}. "
                "Give each dataset an output of its own."
            )
        self._has_twin = True

    def _write(self, recording: FileRecording, result: Result) -> Row:
        job, journal = recording.job, self._journal
        names = [self._layout.path(job.id, file) for file in result.arrays]
        partials = {name: partial_path(journal.output / name, journal.run) for name in names}
        self._clear_partials(job.earlier)
        row = self._row(recording, "writing", names)
        row["saved"] = self._layout.items_of(job.items, result.channels)
        self._check_unclaimed(row, job.earlier)
        if job.earlier:  # It may have had more talkers.
            journal.folder.remove(set(job.earlier["outputs"]).difference(names))
        journal.append(row | {"run": journal.run}, sync=self._shared)
        try:
            for home in {partial.parent for partial in partials.values()}:
                home.mkdir(parents=True, exist_ok=True)
            for file, partial in zip(result.arrays, partials.values(), strict=True):
                result.write(file, partial)
            sizes = [partial.stat().st_size for partial in partials.values()]
            edited = self._edited(job.optional, partials)
            digests = journal.folder.place({n: p for n, p in partials.items() if n not in edited})
            partials = {name: partials[name] for name in edited}
        finally:
            self._remove(list(partials.values()))
        row |= {"status": "ok", "duration_s": result.duration_s, "gain": result.gain}
        row |= {"sample_rate": recording.sample_rate} | result.findings
        if recording.channels:
            row["channels"] = {"input": recording.channels} | result.channels
        row |= {"output_bytes": sizes, "output_sha256": [digests.get(name) for name in names]}
        row |= {"edited": edited} if edited else {}
        journal.append(row)
        return row

    def _edited(self, names: list[str], partials: dict[str, Path]) -> list[str]:
        """List the files that the user has changed. One that was only cut short is not."""
        folder, edited = self._journal.folder, []
        for name in folder.in_the_way(names):
            if _begins_with(partials[name], folder.path / name):
                folder.adopt([name])
            else:
                edited.append(name)
        return edited


def _begins_with(whole: Path, start: Path) -> bool:
    if start.is_symlink() or not start.is_file():
        return False
    with whole.open("rb") as file, start.open("rb") as part:
        return all(file.read(len(block)) == block for block in iter(lambda: part.read(2**20), b""))
