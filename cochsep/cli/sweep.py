"""A sweep's jobs: where each writes, and a record of how each ended, in ``output/.jobs``."""

import json
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex
from typing import Any, ClassVar

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from cochsep.cli.arguments import job_keys, job_name
from cochsep.cli.failures import EXPECTED, one_line
from cochsep.errors import CochsepError, ConfigError
from cochsep.store.atomic import write_json
from cochsep.store.locks import locked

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
            records.append({name: stored[name] for name in names} | {"at": path.stat().st_mtime})
    return records


class Start(Callback):
    """Learns a sweep's ``output`` from Hydra, since a config file may set or interpolate it."""

    outputs: ClassVar[list[Path | None]] = []

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        """Hydra calls this in the command's own process."""
        output = OmegaConf.select(config, "output", throw_on_resolution_failure=False)
        self.outputs.append(None if output is None else Path(str(output)))


@dataclass(frozen=True)
class Sweep:
    """One run of a command under ``-m``. Launchers copy it to their jobs."""

    flat: bool = False
    """Whether the jobs write straight into ``output``."""
    token: str = field(default_factory=lambda: token_hex(8))

    def run_job(
        self, output: Path, overrides: Sequence[str], run: Callable[[Path], object]
    ) -> object:
        """Call ``run`` with the job's folder, once any other process on the same job has ended."""
        name = job_name(overrides)
        shard = dict(override.partition("=")[::2] for override in overrides).get("shard")
        stem = name if shard is None else f"{name},{job_name([f'part={shard}'])}"
        record = {"name": name, "shard": shard, "keys": job_keys(overrides), "sweep": self.token}

        def note(status: str, cause: str | None = None) -> None:
            write_json(output / JOBS / f"{stem}.json", record | {"status": status, "cause": cause})

        with locked(output / JOBS / f"{stem}.lock"):
            note("unfinished")
            try:
                score = run(output if self.flat else output / name)
            except Exception as error:
                if not isinstance(error, EXPECTED):
                    traceback.print_exc()
                print(f"Job {_label(record)} failed: {one_line(error)}", file=sys.stderr)
                note("failed", one_line(error))
                raise SweepJobError(one_line(error)) from None
            note("finished")
        return score

    @contextmanager
    def summarised(self) -> Iterator[None]:
        """Print how the jobs of the block ended, and fail unless all of them finished."""
        stopped = None
        try:
            yield
        except Exception as error:  # Hydra runs every job, and then raises the first failure.
            stopped = error
        started = bool(Start.outputs)
        output = Start.outputs.pop() if started else None
        if started and output is None:
            raise ConfigError("output= is required.")
        records = [
            record
            for record in (read_jobs(output) if output else [])
            if record["sweep"] == self.token
        ]
        counts = Counter(record["status"] for record in records)
        if records:
            ended = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
            print(f"Jobs in {output}: {ended}")
        left = [record for record in records if record["status"] != "finished"]
        for record in left:
            print(f"  {_label(record)}: {record['cause'] or UNFINISHED}")
        if stopped is not None and not (left and isinstance(stopped, SweepJobError)):
            raise stopped if isinstance(stopped, EXPECTED) else CochsepError(one_line(stopped))
        if left:
            raise CochsepError(
                f"{len(left)} of {len(records)} jobs did not finish. The same command redoes only "
                "what is missing."
            )


def _label(record: dict[str, Any]) -> str:
    return f"{record['name']}" + ("" if record["shard"] is None else f" (shard {record['shard']})")
