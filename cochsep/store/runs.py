"""``run.json``: what a run was asked for, on which data and with which libraries."""

import hashlib
import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cochsep.corpora.corpus import AUDIO_SUFFIXES, audio_files
from cochsep.errors import ConfigError
from cochsep.formats.labels import LABEL_SUFFIXES
from cochsep.settings.data import folders_of
from cochsep.settings.keys import Role, keys_of, role_of
from cochsep.store.atomic import write_json
from cochsep.store.cache import Cache
from cochsep.store.digests import digest
from cochsep.store.libraries import library_versions
from cochsep.store.locks import locked
from cochsep.store.model_folder import read_card

_log = logging.getLogger(__name__)

RUN = "run.json"
_DATA_SUFFIXES = AUDIO_SUFFIXES | {*LABEL_SUFFIXES, ".npz"}
_BYTES_TO_HASH = 2**30


def read_record(path: Path) -> dict[str, Any]:
    """Read a JSON object, or give an empty one if it is missing or damaged."""
    with suppress(OSError, ValueError):
        if isinstance(record := json.loads(path.read_bytes()), dict):
            return record
    return {}


def _files(data: Mapping[str, object]) -> Iterator[tuple[str, Path]]:
    for key, folders in data.items():
        for root in folders_of(folders):
            if key == "mixtures" and not any(root.glob("[sS]1")) and root.is_dir():
                # One kind of mixture was named, and its sources lie beside it.
                roots = [root, *sorted(root.parent.glob("[sS][12]"))]
            else:
                roots = [root]
            for place in roots:
                for path in sorted(audio_files(place, _DATA_SUFFIXES)):
                    yield f"{key}/{path.relative_to(place).as_posix()}", path


def data_fingerprint(data: Mapping[str, object]) -> str:
    """Hash the names, sizes and contents of a job's recordings and labels, wherever they are kept.

    So that a large corpus costs seconds, each file gives an equal share of 1 GB, from its middle.
    """
    files = list(_files(data))
    share, parts = max(4096, _BYTES_TO_HASH // max(1, len(files))), []
    for name, path in files:
        # A file that cannot be read is reported if it is ever used.
        with suppress(OSError), path.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(max(0, (size - share) // 2))
            parts.append((name, size, hashlib.sha256(file.read(min(size, share))).hexdigest()))
    return digest(parts)[:16]


class Run:
    """A run that has started.

    Attributes:
        config: The resolved keys, less those that only say where and how it runs.
        request: A digest of all that decides the result. The data counts by content, not by path.
    """

    def __init__(self, verb: str, job: Sequence[Any], *dependencies: object) -> None:
        """``job`` is the dataclasses that hold its keys, the verb's own first."""
        self._verb, self._output, self._started = verb, job[0].output, time.perf_counter()
        if (other := read_record(self._output / RUN).get("verb", verb)) != verb:
            raise ConfigError(
                f"{self._output}: holds a run of `cochsep {other}`, whose {RUN} would be lost. "
                "Choose another output, such as a folder inside it."
            )
        values: dict[str, Any] = {}
        roles: dict[str, Role] = {}
        for part in job:
            plain = asdict(part)
            for one in (one for one in keys_of(part, verb) if one.name not in values):
                values[one.name], roles[one.name] = plain[one.name], role_of(one)
        self._keys = json.loads(json.dumps(values, default=str))
        self.config = {k: v for k, v in self._keys.items() if roles[k] != "circumstance"}
        self.fingerprint = data_fingerprint({k: values[k] for k in values if roles[k] == "data"})
        settings = {k: v for k, v in self.config.items() if roles[k] == "setting"}
        for name, path in ((k, values[k]) for k in settings if isinstance(values[k], Path)):
            if path.is_file():
                settings[name] = path  # As a path, it stands for its bytes.
            else:
                dependencies += (read_card(path)["id"],)
        self.request = digest(verb, settings, self.fingerprint, dependencies)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep the folder from other runs, but for other shards. One that has it is waited for."""
        lock = self._output / f".run-{self._keys.get('shard') or 0}.lock"
        with locked(lock, wait=False) as free:
            if not free:
                _log.info("Waiting for another job that is writing to %s.", self._output)
        with locked(lock):
            yield

    def earlier(self) -> dict[str, Any] | None:
        """Give the record of the same request, if it has finished in the same folder."""
        record = read_record(self._output / RUN)
        return record if record.get("request") == self.request else None

    def finish(self, cache: Cache | None = None, **results: object) -> None:
        """Write the record, which marks the run as finished."""
        seconds = {"total": round(time.perf_counter() - self._started, 3)}
        record = {
            "format_version": 1,
            "verb": self._verb,
            "request": self.request,
            "config": self._keys,
            "seed": self._keys["seed"],
            "data_fingerprint": self.fingerprint,
            "libraries": library_versions(),
            "seconds": seconds | ({"features": round(cache.seconds, 3)} if cache else {}),
            "computed": dict(cache.computed) if cache else {},
        }
        write_json(self._output / RUN, record | results)
