"""Check a job's recordings before any work, and leave out the bad ones."""

import json
import logging
import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch

from cochsep.corpora.clips import sounding
from cochsep.corpora.corpus import Clip, Corpus, Piece, file_of
from cochsep.corpora.leakage.speakers import Learned, Stage, note_corpus
from cochsep.errors import AudioError, CorpusError
from cochsep.formats.decoding import AudioFile
from cochsep.runtime.progress import progress
from cochsep.store.cache import Cache, Entry
from cochsep.store.digests import code_digest, digest
from cochsep.store.stamps import stamp_if_there

_log = logging.getLogger(__name__)

LONGEST_S = 8
"""Training cuts longer recordings, since it needs up to 110 MB for each second of one."""
_FILES_PER_ENTRY = 256
_MOST_NAMED = 20
_MOST_THREADS = 8


class Survey(NamedTuple):
    """A recording's length, its rate, and which of its seconds are silent."""

    duration_s: float
    sample_rate: int
    silent_seconds: Sequence[int]

    def sounds(self, start_s: float = 0.0, end_s: float | None = None) -> bool:
        """Say whether a stretch holds more than silence. ``start_s`` is a whole second."""
        seconds = range(int(start_s), math.ceil(self.duration_s if end_s is None else end_s))
        return not set(seconds).issubset(self.silent_seconds)


def _survey(path: Path) -> Survey | None:
    with suppress(AudioError):
        return _survey_or_raise(path)
    return None


def _survey_or_raise(path: Path) -> Survey:
    samples, audible = 0, set[int]()
    with AudioFile(path) as file:
        rate = file.sample_rate
        for block in file.read():
            places = sounding(block).nonzero()[:, 0] + samples
            audible.update((places // rate).unique_consecutive().tolist())
            samples += len(block)
    return Survey(samples / rate, rate, sorted(set(range(-(-samples // rate))) - audible))


class CorpusCheck:
    """Checks one job's recordings, and records those that were left out.

    Every file is decoded first, so the job's result is the same as if the bad ones were not there.

    Attributes:
        left_out: Why each file is not used.
        corpora: The corpus of each speaker who was accepted.
    """

    def __init__(self, cache: Cache | None = None) -> None:
        """With a cache, files that have not changed are decoded once for all jobs."""
        self.left_out: dict[Path, str] = {}
        self.corpora: dict[str, str] = {}
        self._cache, self._named = cache, 0
        self._known: dict[Path, Survey] = {}

    def leave_out(self, path: Path, cause: object) -> None:
        """Note why a file is not used. ``settle`` logs it later."""
        self.left_out.setdefault(path, str(cause).removeprefix(f"{path}: "))

    def settle(self, kept: Sized, kind: str, least: int = 1) -> None:
        """Log the files that were newly left out. Raise if fewer than ``least`` are ``kept``."""
        new = list(self.left_out.items())[self._named :]
        self._named = len(self.left_out)
        if new and len(kept) < least:
            raise CorpusError(
                f"Too few {kind} remain ({len(kept)}), as {len(new)} files cannot be used. "
                f"The first is {new[0][0]}: {new[0][1]}"
            )
        for path, cause in new[:_MOST_NAMED]:
            _log.warning("Left out %s: %s", path, cause)
        if new[_MOST_NAMED:]:
            _log.warning("Left out %d more files, which run.json names.", len(new) - _MOST_NAMED)

    def record(self) -> dict[str, Any]:
        """Give the number of files that were left out, and each with its cause."""
        files = [{"file": str(path), "cause": cause} for path, cause in self.left_out.items()]
        return {"files_left_out": len(files), "left_out": files}

    def card(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Complete a training's record: its speakers' corpora, and how many files were left out."""

        def completed(stage: dict[str, Any] | None) -> dict[str, Any] | None:
            # A stage without fingerprints is an earlier model's.
            if not stage or "marks" not in stage:
                return stage
            names = (name for name in stage["speakers"] if name in self.corpora)
            return {"corpora": {name: self.corpora[name] for name in names}} | stage

        data = {name: completed(stage) for name, stage in record["data"].items()}
        return {**record, "data": data, "files_left_out": len(self.left_out)}

    def heard_by(self, data: Mapping[str, Stage | None]) -> set[str]:
        """List the accepted speakers who may be in these stages' training data."""
        return set(Learned(data).among(self.corpora))

    def readable(self, paths: Iterable[Path]) -> dict[Path, Survey]:
        """Survey the files, and leave out those that do not decode to their end."""
        asked, surveys = dict.fromkeys(paths), self._known
        listed = [path for path in asked if path not in surveys and path not in self.left_out]
        groups = [listed[i : i + _FILES_PER_ENTRY] for i in range(0, len(listed), _FILES_PER_ENTRY)]
        found = (survey for group in groups for survey in self._surveys(group))
        shown = progress(found, "Checking files", len(listed)) if listed else ()
        for path, survey in zip(listed, shown, strict=True):
            try:  # A failure is never taken from the cache, since its cause may have passed.
                surveys[path] = survey or _survey_or_raise(path)
            except AudioError as error:
                self.leave_out(path, error)
        return {path: surveys[path] for path in asked if path in surveys}

    def audible(self, paths: Iterable[Path]) -> dict[Path, Survey]:
        """Survey the files, and leave out those that are unreadable or silent."""
        surveys = self.readable(paths)
        for path in [path for path, survey in surveys.items() if not survey.sounds()]:
            self.leave_out(path, "is silent.")
            del surveys[path]
        return surveys

    def name_silent(self, paths: Iterable[Path]) -> None:
        """Warn of silent references that stay in a test."""
        silent = [path for path, survey in self.readable(paths).items() if not survey.sounds()]
        for path in silent[:_MOST_NAMED]:
            _log.warning("%s: is silent, so scores that need it are undefined.", path)

    def speakers(self, corpus: Corpus, *, cut: bool = False, least: int = 2) -> Corpus:
        """Keep the recordings that can be used; with ``cut``, the long ones as pieces."""
        surveys, kept = self.audible(file_of(c) for many in corpus.values() for c in many), Corpus()
        for speaker, clips in corpus.items():
            for path in (path for path in map(file_of, clips) if path in surveys):
                parts = [part for (part,) in pieces({path: surveys[path]})] if cut else [path]
                kept.setdefault(speaker, []).extend(parts)
                note_corpus(self.corpora, speaker, path.name)
        self.settle(kept, "speakers", least)
        return kept

    def _surveys(self, paths: Sequence[Path]) -> list[Survey | None]:
        def compute() -> Entry:
            with ThreadPoolExecutor(min(_MOST_THREADS, torch.get_num_threads())) as pool:
                text = json.dumps(list(pool.map(_survey, paths)))
            return {"json": torch.tensor(list(text.encode()), dtype=torch.uint8)}

        if self._cache is None:
            entry = compute()
        else:
            files = [(str(path.absolute()), stamp_if_there(path)) for path in paths]
            key = digest(files, code_digest(AudioFile, sounding, CorpusCheck))
            entry = self._cache.fetch("surveys", key, compute)
        return [row and Survey(*row) for row in json.loads(bytes(entry["json"].tolist()))]


def pieces(files: Mapping[Path, Survey]) -> list[tuple[Clip, ...]]:
    """Cut files of one length at the same times, and drop the pieces in which any is silent.

    Files no longer than ``LONGEST_S`` stay whole.
    """
    duration_s = min(survey.duration_s for survey in files.values())
    if duration_s <= LONGEST_S:
        return [tuple(files)]
    count = math.ceil(duration_s / LONGEST_S)
    edges_s = [
        *(float(math.ceil(index * duration_s / count)) for index in range(count)),
        duration_s,
    ]
    return [
        tuple(Piece(path, *span, one.duration_s) for path, one in files.items())
        for span in pairwise(edges_s)
        if all(survey.sounds(*span) for survey in files.values())
    ]
