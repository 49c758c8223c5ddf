"""How the jobs that joblib runs at once share one machine."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from cochsep.errors import CochsepError
from cochsep.store.locks import locked

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def visible_gpus() -> list[str]:
    """Name the GPUs that this process may use, as ``CUDA_VISIBLE_DEVICES`` would."""
    import torch

    found, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [name.strip() for name in listed.split(",")] if listed else map(str, range(found))
    return list(names)[:found]


_followed: set[int] = set()


def _end_with(parent: int, scratch: Path | None = None) -> None:
    """End this process soon after its parent, however that dies, so that no work goes on."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        if scratch is not None:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    if parent != os.getpid() and parent not in _followed:
        _followed.add(parent)
        threading.Thread(target=watch, daemon=True).start()


@dataclass(frozen=True)
class SharedNode:
    """This machine, divided among ``jobs`` at once. As for joblib, -1 is one for every core."""

    gpus: Sequence[str]
    cores: int
    jobs: int
    scratch: Path
    """An empty local folder, which the command removes."""
    command: int
    """The id of the command's process."""

    @contextmanager
    def share(self) -> Iterator[dict[str, str]]:
        """Take the first free slot, and yield the environment that confines a job to its share.

        Job numbers would not do, since jobs end in any order.
        """
        jobs = self.jobs if self.jobs > 0 else max(1, self.cores + 1 + self.jobs)
        threads, asked = max(1, self.cores // jobs), os.environ.get("OMP_NUM_THREADS", "")
        threads = min(threads, int(asked)) if asked.isdecimal() and int(asked) else threads
        variables = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        for slot in count():
            with locked(self.scratch / str(slot), wait=False) as free:
                if free:
                    if self.gpus:
                        variables["CUDA_VISIBLE_DEVICES"] = self.gpus[slot % len(self.gpus)]
                    yield variables | {"TMPDIR": mkdtemp(dir=self.scratch)}
                    return

    def run(self, function: Callable[..., object], *arguments: object) -> object:
        """Call a function in a new process. If a joblib worker itself died, all jobs would fail."""
        from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

        _end_with(self.command, self.scratch)
        follow = {"initializer": _end_with, "initargs": (os.getpid(),)}
        with self.share() as variables:
            pool = ProcessPoolExecutor(1, env=variables, **follow)
            try:
                return pool.submit(function, *arguments).result()
            except BrokenProcessPool as error:
                raise CochsepError(
                    "Its process was killed or crashed. If memory ran out, lower launcher.n_jobs."
                ) from error
            except BaseException as error:
                pool.shutdown(kill_workers=not isinstance(error, Exception))
                raise
            finally:
                pool.shutdown()
                shutil.rmtree(variables["TMPDIR"], ignore_errors=True)
