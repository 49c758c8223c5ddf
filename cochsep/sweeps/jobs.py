"""A sweep's jobs: where each writes, and a record of how each ended, in ``output/.jobs``."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cochsep.errors import CochsepError
from cochsep.store.atomic import write_json
from cochsep.store.locks import locked
from cochsep.store.requests import RUN
from cochsep.sweeps.names import short_hash

JOBS = ".jobs"
UNFINISHED = "It was killed, or is still running."


class SweepJobError(CochsepError):
    """A job's failure, which its record and the summary already tell."""


def read_jobs(output: Path) -> list[dict[str, Any]]:
    """Give the latest record of every job that was ever started in a sweep's folder."""
    records = []
    for path in sorted((output / JOBS).glob("[!.]*.json")):
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(path.read_bytes())
            names = ("name", "shard", "keys", "sweep", "status", "cause")
            more = {"identity": stored.get("identity"), "at": path.stat().st_mtime}
            records.append({name: stored[name] for name in names} | more)
    return records


def find_folder(
    output: Path, identity: str, keys: Mapping[str, str], identify: Callable[[Any], str]
) -> str | None:
    """Find the folder of a job that was started before, by any sweep and any release.

    A finished job is recognised by calling ``identify`` on its stored config. A job that cochsep
    0.1 left unfinished is recognised by its typed ``keys``.
    """
    if (output / identity).exists():
        return identity
    for folder in sorted(output.glob(f"[!.]*_{short_hash(identity)}")):
        return folder.name
    for record in read_jobs(output):
        known = record["identity"] or (identity if record["keys"] == keys else None)
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, CochsepError):
            known = identify(json.loads((output / record["name"] / RUN).read_bytes())["config"])
        if known == identity and Path(record["name"]).name == record["name"]:
            return str(record["name"])
    return None


@dataclass(frozen=True)
class Job:
    """One job in one run of a sweep, which ``sweep`` names. ``keys`` are as they were typed."""

    name: str
    identity: str
    shard: str | None
    keys: Mapping[str, str]
    sweep: str

    @contextmanager
    def recorded(self, output: Path) -> Iterator[None]:
        """Wait for any other process on the same job, and record how the block ends."""
        stem = self.name if self.shard is None else f"{self.name},part={self.shard}"

        def note(status: str, cause: str | None = None) -> None:
            record = vars(self) | {"status": status, "cause": cause}
            write_json(output / JOBS / f"{stem}.json", record)

        with locked(output / JOBS / f"{stem}.lock"):
            note("unfinished")
            try:
                yield
            except SweepJobError as error:
                note("failed", str(error))
                raise
            note("finished")


def label(name: str, shard: str | None) -> str:
    """Name a job in a message."""
    return name if shard is None else f"{name} (shard {shard})"


def summarise(output: Path, sweep: str) -> str | None:
    """Print how the jobs of one run of a sweep ended. Give an error message if any is left."""
    records = [record for record in read_jobs(output) if record["sweep"] == sweep]
    if counts := Counter(record["status"] for record in records):
        ended = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        print(f"Jobs in {output}: {ended}")
    left = [record for record in records if record["status"] != "finished"]
    for record in left:
        print(f"  {label(record['name'], record['shard'])}: {record['cause'] or UNFINISHED}")
    advice = "The same command redoes only what is missing."
    return f"{len(left)} of {len(records)} jobs did not finish. {advice}" if left else None
