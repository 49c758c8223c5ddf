"""Run a verb, in this process or in one that a launcher started."""

import ctypes
import gc
import logging
import platform
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

from cochsep.cli.keys import parse_keys
from cochsep.cli.terminal import escaping_controls

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def _keep_freed_memory() -> None:
    """Stop glibc from returning each batch's memory, only to fault it in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((_TRIM_THRESHOLD, 2**29), (_MMAP_THRESHOLD, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)


@cache
def _load(verb: str) -> ModuleType:
    """Import a verb with the collector off: it would spend half a second on torch's objects."""
    _keep_freed_memory()
    gc.disable()
    module = import_module(f"cochsep.cli.{verb}")
    gc.freeze()
    return module


@escaping_controls()
def run_verb(verb: str, values: Mapping[str, Any]) -> object:
    """Check a job's keys, run it, and give its score if it has one."""
    job = parse_keys(verb, values)
    log = logging.getLogger("cochsep")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    try:
        module = _load(verb)
    finally:
        gc.enable()
    return module.run(*job)
