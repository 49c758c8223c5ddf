"""Decide what a shard has to do, given what its output folder already holds."""

import hashlib
import io
import os
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cochsep.batch.resume_journal import Journal, Row, read_rows
from cochsep.errors import AudioError, ConfigError
from cochsep.formats.archives import content_stamp, open_content
from cochsep.formats.decoding import AudioFile
from cochsep.inputs.finding import assign_ids, default_names, find_inputs, full_path
from cochsep.inputs.lists import Entry, Listing
from cochsep.outputs.layout import Layout
from cochsep.store.folder import STATE
from cochsep.store.stamps import Stamp, stamp_if_there

BYTES_PER_S = 32_000


class FileJob(NamedTuple):
    """An input whose result is missing or out of date."""

    id: str
    entry: Entry
    items: list[str]
    """What to save: all that is asked for now, and all that was saved before."""
    earlier: Row | None
    changed: bool
    """Whether the earlier result is known to be that of other audio."""
    weight: float
    """Roughly how much work it is."""
    optional: list[str]
    """The files that were made from the same audio before, which stay if the user changed them."""
    short_name: str
    """Its name in RTTM files: the id without its folders, unless two would then be the same."""


class Plan(NamedTuple):
    """A shard's jobs, the number of its inputs that are already done, and the files skipped."""

    jobs: list[FileJob]
    done: int
    passed_over: list[str]
    of_other_shards: list[Entry]
    """Their inputs that have no result yet, and will need room in the same folder."""


def _stored(stamp: Stamp) -> dict[str, int]:
    """Leave out the inode, which another machine may number differently."""
    return {"bytes": stamp.bytes, "mtime_ns": stamp.mtime_ns, "ctime_ns": stamp.ctime_ns}


def stamp(path: Path) -> dict[str, Any]:
    """Describe a file or a shard's member, so that a later run can tell whether it has changed."""
    with io.BufferedReader(open_content(path)) as file:
        before = _stored(content_stamp(path))
        return before | {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def _input_stamp(entry: Entry) -> Stamp | None:
    with suppress(OSError):
        return content_stamp(entry.path)
    return None


def weight_of(entry: Entry) -> float:
    """Say roughly how much work an input is, in bytes of audio."""
    if entry.segment and entry.segment.end_s is not None:
        return (entry.segment.end_s - entry.segment.start_s) * BYTES_PER_S
    return found.bytes if (found := _input_stamp(entry)) else 0


def describe(name: str, entry: Entry, source: str) -> Row:
    """Give the part of a row that says what the input is."""
    segment = entry.segment._asdict() if entry.segment else None
    row: Row = {"id": name, "path": str(entry.path), "segment": segment, "input": source}
    return (
        row if entry.default_channel is None else row | {"default_channel": entry.default_channel}
    )


def _is_readable(path: Path) -> bool:
    with suppress(OSError, AudioError):
        if path.exists():  # Opening a named pipe would wait for ever.
            return os.access(path, os.R_OK)
        with open_content(path):
            return True
    return False


def _rate_if_sound(path: Path) -> int | None:
    """Give an input's sample rate, or None if version 0.1.0 may have misread the file.

    That version's rows hold no rate. It read the first track, and read big-endian WAV as
    little-endian.
    """
    with suppress(AudioError, OSError), AudioFile(path, 0) as file, path.open("rb") as raw:
        magic = raw.read(4)
        if magic not in (b"RIFF", b"fLaC", b"NIST"):  # Opening is check enough for these formats.
            deque(file.read(0), 0)
        return None if magic == b"RIFX" else file.sample_rate
    return None


class Planner:
    """Compare the inputs that ``source`` lists with the rows of an output folder."""

    def __init__(
        self,
        source: Path,
        journal: Journal,
        layout: Layout,
        holds: Callable[[Row, Entry], bool] = lambda row, entry: True,
    ) -> None:
        """``holds`` says whether an unchanged input's earlier files are still up to date."""
        self._source, self._journal, self._layout, self._holds = source, journal, layout, holds
        self._output, self._rows = journal.output.resolve(), journal.rows
        self.source_name = str(source.resolve()) if source.is_dir() else full_path(source)
        self._stamp = lru_cache(1)(stamp)  # A recording's segments follow one another.
        self._rate_if_sound = lru_cache(1)(_rate_if_sound)
        self._resolve = cache(os.path.realpath)
        self._endings: Counter[str] = Counter()

    def _place(self, path: Path) -> str:
        """Give ``full_path``, asking the file system once for each folder."""
        return f"{self._resolve(path.parent)}/{path.name}"

    def plan(self, listing: Listing, items: list[str], shard: int, shards: int) -> Plan:
        """List a shard's jobs, and refuse any that would destroy a file."""
        entries, passed_over = self._without_results(listing)
        inputs = self._as_begun(self._name(entries))
        names = list(inputs)
        if any(entry.segment for entry in entries):  # Neighbours stay together, to share a decoder.
            own = names[len(names) * shard // shards : len(names) * (shard + 1) // shards]
        else:
            own = names[shard::shards]
        self._endings = Counter(name.rpartition("/")[2] for name in {*names, *self._rows})
        jobs = [job for name in own if (job := self._job(name, inputs[name], items))]
        self._protect_files(jobs, inputs.values())
        for name, row in self._rows.items() if shard == 0 else ():
            if row["input"] == self.source_name and name not in inputs and not row["outputs"]:
                self._journal.append(row | {"status": "gone"})  # A bad input was taken away.
        taken = {*own, *(name for name, row in self._rows.items() if row["status"] != "writing")}
        others = [entry for name, entry in inputs.items() if not (name in taken or entry.problem)]
        return Plan(jobs, len(own) - len(jobs), passed_over, others)

    def _without_results(self, listing: Listing) -> Listing:
        """Pass over what this run, or another, has written into a tree."""
        if not self._source.is_dir():
            return listing
        root, entries = self._source.resolve(), listing.entries
        homes = {entry.path.parent for entry in entries}
        above = {f for home in homes for f in (home, *home.parents) if root in f.parents}
        outputs = {folder.resolve() for folder in above if (folder / STATE).is_dir()}
        written = {
            f"{output}/{file}"
            for output in outputs | ({root} & {self._output})
            for row in (self._rows if output == self._output else read_rows(output)).values()
            for file in row["outputs"]
        }
        kept = [e for e in entries if self._place(e.path) not in written]
        if not kept and (root / "wav.scp").is_file():
            return find_inputs(root / "wav.scp")
        if not kept:
            raise AudioError(f"{self._source}: holds no audio files but cochsep's own results.")
        own = [f"cochsep's own results ({len(entries) - len(kept)})"] * (len(kept) < len(entries))
        return Listing(kept, listing.passed_over + own)

    def _name(self, entries: Sequence[Entry]) -> dict[str, Entry]:
        names, listed = default_names(self._source, entries), {str(e.path) for e in entries}
        earlier = {
            n: r["path"] for n, r in self._rows.items() if r["outputs"] or r["path"] in listed
        }
        segments = {name for name, row in self._rows.items() if row["segment"]}
        earlier |= dict.fromkeys(segments, "")  # A whole file must not get a segment's id.
        # A corpus that was moved, or is copied to a node's own disk for each job, keeps its ids.
        for name, entry in assign_ids(entries, names, {}, self._journal.reserved).items():
            old = None if entry.key else earlier.get(name)
            if old and old not in listed and self._same(entry, self._rows[name]):
                earlier[name] = str(entry.path)
        return assign_ids(entries, names, earlier, self._journal.reserved)

    def _as_begun(self, inputs: dict[str, Entry]) -> dict[str, Entry]:
        """Keep averaging a Kaldi list's audio channels if the folder's earlier results did so."""
        kaldis = (self._rows.get(n) for n, e in inputs.items() if e.default_channel is not None)
        if all("default_channel" in row for row in kaldis if row and row["status"] == "ok"):
            return inputs
        return {name: entry._replace(default_channel=None) for name, entry in inputs.items()}

    def _same(self, entry: Entry, row: Row) -> dict[str, Any] | None:
        """Give an input's stamp if the row is of the same audio. An unchanged file is not read."""
        found, old = _input_stamp(entry), row["stamp"]
        segment = entry.segment._asdict() if entry.segment else None
        if not found or not old or old["bytes"] != found.bytes or row["segment"] != segment:
            return None
        if row["path"] == str(entry.path) and _stored(found).items() <= old.items():
            return dict(old)
        try:
            now = self._stamp(entry.path)
        except (OSError, AudioError):
            return None
        return now if now["sha256"] == old["sha256"] else None

    def _job(self, name: str, entry: Entry, items: list[str]) -> FileJob | None:
        row, changed, optional = self._rows.get(name), False, []
        if row and row["outputs"]:
            now = None if entry.problem else self._same(entry, row)
            described = describe(name, entry, self.source_name)
            rate = now and (row.get("sample_rate") or self._rate_if_sound(entry.path))
            is_saved = rate and set(items) <= set(row["saved"])
            if is_saved and self._whole(row) and self._holds(row, entry):
                fresh = row | described | {"status": "ok", "cause": None, "stamp": now}
                fresh |= {"sample_rate": rate}
                if fresh != row:  # The input was touched or moved, or was away and is back.
                    self._journal.append(fresh)
                return None
            elsewhere = any(row[key] != described[key] for key in ("path", "segment"))
            if not now and elsewhere and row["input"] != self.source_name:
                raise ConfigError(
                    f"{self._journal.output}: holds the result of other audio under the id {name}, "
                    f"from {row['input']}. Choose another output."
                )
            changed = not (now or entry.problem) and _is_readable(entry.path)
            self._journal.vouch(row)
            if not changed:
                more = self._layout.paths(name, set(items) - set(row["saved"])) if now else []
                optional = [file for file in row["outputs"] if file not in more]
            if not set(row["saved"]) <= set(items):
                items = self._layout.items([*items, *row["saved"]])
        ending = name.rpartition("/")[2]
        short_name = ending if self._endings[ending] == 1 else name
        return FileJob(name, entry, items, row, changed, weight_of(entry), optional, short_name)

    def _whole(self, row: Mapping[str, Any]) -> bool:
        """Check that all files were written, and that none was deleted or may be cut short."""
        if "output_bytes" not in row:
            return False
        if (folder := self._journal.folder).overwrite:
            return all(map(folder.is_own, row["outputs"]))
        return all(
            (found := stamp_if_there(self._output / file))
            and (found.bytes >= size or file in row.get("edited", ()))
            for file, size in zip(row["outputs"], row["output_bytes"], strict=True)
        )

    def _protect_files(self, jobs: Sequence[FileJob], entries: Collection[Entry]) -> None:
        inputs = {self._place(entry.path) for entry in entries}
        inputs |= {os.path.realpath(path) for path in filter(os.path.islink, inputs)}
        if self._source.resolve() in (self._output / name for name in self._journal.reserved):
            raise ConfigError(f"{self._source}: would be overwritten. Choose another output.")
        needed = []
        for job in (job for job in jobs if not job.entry.problem):
            for name in self._layout.paths(job.id, job.items):
                if not os.path.lexists(f"{self._output}/{name}"):  # Making a Path takes longer.
                    continue
                if self._place(target := self._output / name) in inputs:
                    raise ConfigError(
                        f"{target}: is an input and would be overwritten. Choose another output."
                    )
                if not (name in job.optional or target.is_dir()):
                    needed.append(name)
        self._journal.folder.protect(needed)
