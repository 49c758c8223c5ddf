"""Run a verb, in this process or in one that a launcher started."""

import gc
import logging
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def _load(verb: str) -> ModuleType:
    """Import a verb with the collector off: it would spend half a second on torch's objects."""
    gc.disable()
    try:
        return import_module(f"cochsep.cli.{verb}")
    finally:
        gc.freeze()
        gc.enable()


def run_verb(verb: str, job: object) -> object:
    """Run a job whose keys have been checked, and give its score if it has one."""
    log = logging.getLogger("cochsep")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    return _load(verb).run(job)
