"""Collect one recording's pieces into its result, and save progress so that a kill loses little.

After about every minute of audio, the results so far are moved to the recording's scratch files,
with the state needed to resume. Pieces that wait for a second pass are stored there too, and are
replaced one by one as they are revised.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cochsep.auditory.frames import FRAME_RATE
from cochsep.batch.parking import Parked, Parking, tensors_of
from cochsep.batch.reading import FileRecording
from cochsep.inference.joining import Seam
from cochsep.inference.model import Model
from cochsep.inference.second_pass import revised, state_of, without_notes
from cochsep.inference.separation import Separation, require_finite
from cochsep.inference.streaming import ResultPiece
from cochsep.outputs.layout import Layout
from cochsep.outputs.result import Result
from cochsep.runtime.threads import ahead, in_threads
from cochsep.store.digests import digest, package_digest
from cochsep.store.folder import STATE
from cochsep.store.scratch import Scratch

_MOST_HELD_S = 60.0
_MOST_HELD_BYTES = 2**25
_PIECES_FETCHED_AHEAD = 2
_PROGRESS = ("seam", "_form", "_has_all", "_backlog", "_revised")


class Recipe(NamedTuple):
    """How a run makes its results: All results in ``output`` must share ``settings``."""

    model: Model
    layout: Layout
    settings: Mapping[str, Any]
    output: Path


class Gathering:
    """Takes a recording's pieces in order, and ends with its ``result``.

    Attributes:
        seam: Where the pieces received so far end, not counting the recording's final piece.
        resumed_s: The seconds of audio that an earlier run had done.
    """

    def __init__(self, recording: FileRecording, recipe: Recipe) -> None:
        self._recording, self._recipe = recording, recipe
        self.scratch = Scratch(recipe.output / STATE, digest(recording.job.id), self._state)
        self._second_pass = recipe.model.second_pass(recording.sample_rate)
        self._parking = Parking(
            self.scratch, recipe.layout, recording.job.items, recording.sample_rate
        )
        self.seam: Seam | None = None
        self.resumed_s = 0.0
        self.result: Result | None = None
        self._form: tuple[list[str], int] | None = None
        self._has_all = False
        self._backlog: list[Separation | Parked] = []
        self._revised = 0
        self._held_s, self._held_bytes = 0.0, 0

    def _identity(self) -> str:
        """Digest the audio, settings and code. Work is resumed only if this is unchanged."""
        job, stamp = self._recording.job, self._recording.stamp or {}
        audio = stamp.get("sha256"), job.entry.segment, self._recording.only_channel
        items = self._recipe.layout.items_of(job.items, ())  # Without talker3 and the like.
        return digest(audio, items, self._recipe.settings, package_digest())

    def _state(self) -> dict[str, Any]:
        return {
            "identity": self._identity(),
            "own": {name: getattr(self, name) for name in _PROGRESS},
            "second_pass": self._second_pass and state_of(self._second_pass),
            "result": self.result and self.result.state(),
        }

    def resume(self) -> None:
        """Go on from what a killed run has left, if that was of the same audio and settings."""
        state = self.scratch.resume(lambda found: found["identity"] == self._identity())
        if state is None:
            return
        vars(self).update(state["own"])
        if self._second_pass is None or state["second_pass"] is None:
            self._second_pass = None  # The killed run needed none, or had finished it.
        else:
            vars(self._second_pass).update(state["second_pass"])
        if self._form is not None:
            vars(self._start_result(*self._form)).update(state["result"])
        self.resumed_s = self.seam.frame / FRAME_RATE if self.seam else 0.0

    def close(self, *, discard: bool) -> None:
        """Free the memory. Without ``discard``, the scratch stays for a later run."""
        self.scratch.discard() if discard else self.scratch.close()
        self.scratch.state = dict  # Breaks a reference cycle that would keep the pieces alive.

    def _start_result(self, items: list[str], pitch_rows: int) -> Result:
        recording, layout = self._recording, self._recipe.layout
        self._form = items, pitch_rows
        self.result = Result(
            recording.job.short_name,
            layout.outputs(items, pitch_rows),
            self._recipe.settings["model_id"],
            recording.sample_rate,
            layout.format,
            self.scratch,
        )
        return self.result

    def add(self, piece: ResultPiece) -> None:
        """Take the next piece of the first pass. A resumed run always gives the final one again."""
        if not self._has_all:
            require_finite([piece.result])
            if self._second_pass is None:
                self._take(piece.result)
            else:
                self._second_pass.note(piece.result)
                self._backlog.append(without_notes(piece.result))
            self._has_all, self.seam = piece.final, self.seam if piece.final else piece.seam
            self._spill_if_due(piece.result, piece.final)
        if self._has_all and self._second_pass is not None:
            # Parked pieces are fetched, revised and stored again in separate threads.
            threads = _PIECES_FETCHED_AHEAD if self.scratch.folder else 0
            fetched = in_threads(self._parking.fetch, self._backlog, threads)
            pieces = revised(self._second_pass, fetched)
            self._revise(ahead(pieces) if threads else pieces)
            self._second_pass, self._backlog = None, []

    def _revise(self, pieces: Iterator[Separation]) -> None:
        for number, piece in enumerate(pieces):
            if number < self._revised:  # A killed run has already stored this piece.
                continue
            self._take(piece)
            self._revised = number + 1
            if isinstance(parked := self._backlog[number], dict):
                self._parking.silence(parked)
                self._spill()
                self.scratch.free_if_due()

    def _take(self, piece: Separation) -> None:
        if self.result is None:
            items = self._recipe.layout.items_of(self._recording.job.items, piece.sources)
            self.result = self._start_result(items, len(piece.pitch_hz))
        self.result.add(piece)

    def _spill_if_due(self, piece: Separation, is_final: bool) -> None:
        """Move held pieces to disk. Only their sizes decide, so a resumed run rounds alike."""
        self._held_s += piece.samples / self._recording.sample_rate
        self._held_bytes += sum(tensor.nbytes for _, tensor in tensors_of(piece))
        is_much = self._held_s >= _MOST_HELD_S or self._held_bytes >= _MOST_HELD_BYTES
        if self.scratch.folder if is_final else is_much:
            self._spill()
            self.scratch.save_if_due()

    def _spill(self) -> None:
        self._held_s, self._held_bytes = 0.0, 0
        if self.result is not None:
            self.result.spill()
        for number, piece in enumerate(self._backlog):
            if isinstance(piece, Separation):
                self._backlog[number] = self._parking.park(piece)
