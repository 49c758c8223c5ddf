"""Write results into the output folder, in threads that run while the model goes on."""

import errno
import logging
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary, WeakSet

import torch

from cochsep.batch.gathering import Gathering, Recipe
from cochsep.batch.parking import tensors_of
from cochsep.batch.plan import describe
from cochsep.batch.reading import FileRecording
from cochsep.batch.resume_journal import Journal, Row, partial_path, read_rows
from cochsep.errors import AudioError, CochsepError, ConfigError, ModelError, OwnershipError
from cochsep.inference.joining import Seam
from cochsep.inference.streaming import ResultPiece
from cochsep.outputs.result import Result
from cochsep.store.scratch import THREADS, ScratchError

_log = logging.getLogger(__name__)
_THREADS = 4
_MOST_WAITING = 2 * _THREADS  # A longer queue would only take more memory.
_MOST_WAITING_BYTES = 2**27
_ROUNDING = 2**-15  # Audio of 16 bits cannot show a smaller excess.
_BAD_NAMES = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EILSEQ)
"""Errors caused by one recording's id. Any other would affect every file, and stops the run."""
_OF_THE_FILES = (
    *("path", "segment", "stamp", "saved", "duration_s", "sample_rate", "gain"),
    *(
        "output_bytes",
        "output_sha256",
        "edited",
        "talkers",
        "doubts",
        "channel",
        "channels",
        "peak",
    ),
)
"""What an error row keeps, so that its old results are reused when a missing input returns."""


class Writer:
    """Gather each recording's pieces, and write the finished ones, in other threads."""

    def __init__(self, recipe: Recipe, journal: Journal, source: str, shared: bool) -> None:
        """``source`` names what listed the inputs. ``shared`` says that other jobs write here."""
        self._recipe, self._journal, self._source, self._shared = recipe, journal, source, shared
        self._layout, self._model_id = recipe.layout, recipe.settings["model_id"]
        self._open: dict[FileRecording, Gathering] = {}
        self._latest: WeakKeyDictionary[FileRecording, Future[Row | None]] = WeakKeyDictionary()
        self._ended: WeakSet[FileRecording] = WeakSet()
        self._waiting: deque[tuple[Future[Row | None], int]] = deque()
        self._threads = ThreadPoolExecutor(_THREADS)
        self._has_twin = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        for gathering in self._open.values():
            gathering.close(discard=False)

    def start(self, recording: FileRecording) -> Seam | None:
        """Expect a recording. If a killed run did a part of it, say where to go on."""
        gathering = self._open[recording] = Gathering(recording, self._recipe)
        gathering.resume()
        if gathering.resumed_s:
            _log.info("%s: going on from %.0f s.", recording.job.id, gathering.resumed_s)
        return gathering.seam

    def add(self, recording: FileRecording, piece: ResultPiece) -> None:
        """Take the next stretch of a result."""
        size = sum(tensor.nbytes for _, tensor in tensors_of(piece.result))
        if piece.final and recording not in self._latest:
            # A short recording's second pass is many small steps, which threads would only slow.
            failure = self._attempt(recording, partial(self._gather, recording, piece))
            self._then(recording, lambda: failure or self._finish(recording), size)
            return
        self._then(recording, partial(self._gather, recording, piece), size)
        if piece.final:
            self._then(recording, partial(self._finish, recording))

    def fail(self, recording: FileRecording, error: CochsepError) -> None:
        """Give up on a recording."""
        self._then(recording, partial(self._give_up, recording, error))

    def rows(self, *, wait: bool = False) -> Iterator[Row]:
        """Give the finished rows, and raise any thread's error. Wait if the queue is long."""
        while self._waiting and (wait or self._waiting[0][0].done() or self._is_behind()):
            if row := self._waiting.popleft()[0].result():
                yield row

    def _is_behind(self) -> bool:
        earlier_bytes = sum(size for _, size in self._waiting) - self._waiting[-1][1]
        return len(self._waiting) > _MOST_WAITING or earlier_bytes > _MOST_WAITING_BYTES

    def _then(
        self, recording: FileRecording, step: Callable[[], Row | None], size: int = 0
    ) -> None:
        """Queue a step after the recording's earlier ones. It is skipped if one of them fails."""
        earlier = self._latest.get(recording)

        def in_turn() -> Row | None:
            if earlier is not None:
                earlier.result()
            if recording in self._ended:
                return None
            if row := self._attempt(recording, step):
                self._ended.add(recording)
            return row

        self._latest[recording] = self._threads.submit(in_turn)
        self._waiting.append((self._latest[recording], size))

    def _attempt(self, recording: FileRecording, step: Callable[[], Row | None]) -> Row | None:
        """Run a step. An error that concerns only this recording becomes its error row."""
        try:
            return step()
        except AudioError as error:
            return self._give_up(recording, AudioError(f"{recording.job.entry.path}: {error}"))
        except (ModelError, OwnershipError, ScratchError) as error:
            return self._give_up(recording, error)
        except OSError as error:
            if error.errno not in _BAD_NAMES:
                raise
            cause = f"The id {recording.job.id!r} cannot name a result ({error.strerror})."
            return self._give_up(recording, AudioError(cause))

    def _gather(self, recording: FileRecording, piece: ResultPiece) -> None:
        with torch.no_grad():
            self._open[recording].add(piece)

    def _give_up(self, recording: FileRecording, error: CochsepError) -> Row:
        """Keep the unfinished work only if the same command may yet complete it."""
        if gathering := self._open.pop(recording, None):
            gathering.close(discard=isinstance(error, AudioError | ModelError | ScratchError))
        return self._record_failure(recording, str(error))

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
        """Add an error row. Old results are deleted if the input changed, and kept otherwise."""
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

    def _finish(self, recording: FileRecording) -> Row:
        gathering = self._open[recording]
        assert gathering.result is not None
        gathering.result.start = recording.start
        row = self._write(recording, gathering.result, gathering.scratch.folder)
        self._open.pop(recording).close(discard=True)
        return row | {"resumed_s": gathering.resumed_s}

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

    def _write(self, recording: FileRecording, result: Result, scratch: Path | None) -> Row:
        """Write a result's files: beside their places or, for a long one, in its ``scratch``."""
        job, journal = recording.job, self._journal
        names = [self._layout.path(job.id, file) for file in result.arrays]
        partials = {name: partial_path(journal.output / name, journal.run) for name in names}
        if scratch:
            partials = {
                name: scratch / file for name, file in zip(names, result.arrays, strict=True)
            }
        self._clear_partials(job.earlier)
        row = self._row(recording, "writing", names)
        row["saved"] = self._layout.items_of(job.items, result.channels)
        self._check_unclaimed(row, job.earlier)
        if job.earlier:  # It may have had more talkers.
            journal.folder.remove(set(job.earlier["outputs"]).difference(names))
        journal.append(row | {"run": journal.run}, sync=self._shared)
        try:
            for home in {path.parent for path in partials.values()}:
                home.mkdir(parents=True, exist_ok=True)
            for file, path in zip(list(result.arrays), partials.values(), strict=True):
                result.write(file, path)
            sizes = [path.stat().st_size for path in partials.values()]
            edited = self._edited(job.optional, partials)
            new = {name: path for name, path in partials.items() if name not in edited}
            digests = journal.folder.place(new, threads=THREADS if scratch else 0)
            partials = {name: partials[name] for name in edited}
        finally:
            self._remove([] if scratch else list(partials.values()))
        row |= {"status": "ok", "duration_s": result.duration_s, "gain": result.gain}
        row |= {"sample_rate": recording.sample_rate} | result.findings
        if (peak := result.peak(row["saved"])) > 1 + _ROUNDING:
            row["peak"] = peak
        if recording.only_channel is not None:
            row["channel"] = recording.only_channel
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
