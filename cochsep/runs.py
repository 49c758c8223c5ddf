"""Lock a run's output folder, and record its settings and data in ``run.json``."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cochsep.corpora.checksums import data_fingerprint, is_earlier_fingerprint
from cochsep.errors import ConfigError, OwnershipError
from cochsep.store.atomic import write_json
from cochsep.store.cache import Cache
from cochsep.store.digests import digest
from cochsep.store.folder import Folder
from cochsep.store.libraries import library_versions
from cochsep.store.locks import locked
from cochsep.store.model_folder import read_card
from cochsep.store.requests import RUN, Keys, plain, read_record

_log = logging.getLogger(__name__)

Record = dict[str, Any]


class Product(NamedTuple):
    """What a verb leaves in its folder."""

    result: str
    """The file that is written last, and so shows that the run finished."""
    usual: tuple[str, ...]
    """Glob patterns of its other files, for ``Folder.recognise``."""
    other: str
    """What an error message calls the result of a different request."""
    record: str = RUN


class Run:
    """A run that has started.

    Attributes:
        keys: The job's keys.
        folder: The output folder.
    """

    def __init__(
        self, verb: str, job: Sequence[Any], product: Product, *dependencies: object
    ) -> None:
        """``job`` is the dataclasses that hold its keys, the verb's own first."""
        self._verb, self._product, self._started = verb, product, time.perf_counter()
        self.keys, self._dependencies = Keys(verb, job), dependencies
        self.folder = Folder(job[0].output, verb, overwrite=job[0].overwrite)

    @property
    def config(self) -> Record:
        """The resolved keys, without those that only say where and how the job runs."""
        config: Record = plain(self.keys.having("setting", "data", "system"))
        return config

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the recordings and labels and, for training, of ``speakers.tsv``."""
        data, cache = self.keys.having("data"), self.keys.values.get("cache")
        return data_fingerprint(data, cache, training=self._verb == "train")

    @cached_property
    def request(self) -> str:
        """A digest of all that decides the result. The data counts by content, not by path."""
        return self._request(plain(self.keys.having("setting")), self.fingerprint)

    def _request(self, settings: Record, fingerprint: str) -> str:
        dependencies = self._dependencies
        for name, value in self.keys.having("setting").items():
            if isinstance(value, Path) and value.is_file():
                settings[name] = value  # ``digest`` hashes a path's bytes.
            elif isinstance(value, Path):
                dependencies += (read_card(value)["id"],)
        return digest(self._verb, settings, fingerprint, dependencies)

    def made(self, record: Mapping[str, Any]) -> bool:
        """Say whether the folder's record is of this request, whichever version wrote it."""
        settings = self.keys.as_stored(record.get("config"), "setting")
        fingerprint = record.get("data_fingerprint", "")
        if record.get("request") != self._request(settings, fingerprint):
            return False
        if fingerprint == self.fingerprint:
            return True
        written_s = (self.folder.path / self._product.record).stat().st_mtime
        data, cache = self.keys.having("data"), self.keys.values.get("cache")
        training = self._verb == "train"
        return is_earlier_fingerprint(fingerprint, data, cache, written_s, training=training)

    @contextmanager
    def claim(
        self,
        *,
        finished: Callable[[Record], bool] = lambda record: False,
        replaces: Callable[[Record], bool] = lambda record: False,
    ) -> Iterator[bool]:
        """Lock the folder against other runs, and yield whether this one is finished already.

        Without ``overwrite``, it raises if another request's result or a user's file would be lost.

        Args:
            finished: Given this request's record, says whether the result is there and whole.
            replaces: Given another request's record, says whether that result may go.
        """
        folder, product = self.folder, self._product
        request = self.request  # Before the lock, so that wrong keys leave nothing behind.
        with self._alone():
            record = read_record(folder.path / product.record)
            if (verb := record.get("verb", self._verb)) != self._verb:
                raise ConfigError(
                    f"{folder.path}: holds a run of `cochsep {verb}`, whose {RUN} would be lost. "
                    "Choose another output, such as a folder inside it."
                )
            same = "request" in record and (record["request"] == request or self.made(record))
            if "request" in record:
                folder.recognise(product.record, (product.result, *product.usual))
            if same and not folder.overwrite and finished(record):
                yield True
                return
            in_use = not folder.overwrite and (folder.path / product.result).exists()
            if in_use and not same and not replaces(record):
                raise OwnershipError(
                    f"{folder.path}: already holds {product.other}. Choose another output, or add "
                    "overwrite=true to replace it."
                )
            earlier = folder.matching(product.usual) if record else []
            folder.protect(dict.fromkeys([product.result, product.record, *earlier]))
            yield False

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Lock the folder, waiting for any run that has it. Each shard has a lock of its own."""
        self.folder.path.mkdir(parents=True, exist_ok=True)
        lock = self.folder.path / f".run-{self.keys.values.get('shard') or 0}.lock"
        with locked(lock, wait=False) as free:
            if not free:
                _log.info("Waiting for another job that is writing to %s.", self.folder.path)
        with locked(lock):
            yield

    @contextmanager
    def finishing(self, cache: Cache | None = None) -> Iterator[tuple[Path, Record]]:
        """Yield a place for the last files, as ``Folder.writing`` does, and the record to add to.

        The record is put in place with them, before the result, so no result is ever without one.
        """
        results: Record = {}
        with self.folder.writing(last=self._product.result) as new:
            yield new, results
            seconds = {"total": round(time.perf_counter() - self._started, 3)}
            record = {
                "format_version": 1,
                "verb": self._verb,
                "request": self.request,
                "config": plain(self.keys.values),
                "seed": self.keys.values["seed"],
                "data_fingerprint": self.fingerprint,
                "libraries": library_versions(),
                "seconds": seconds | ({"features": round(cache.seconds, 3)} if cache else {}),
                "computed": dict(cache.computed) if cache else {},
            }
            write_json(new / self._product.record, record | results)
