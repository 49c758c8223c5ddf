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
    module = import_module(f"cochsep.cli.{verb}")
    gc.freeze()
    return module


def run_verb(verb: str, job: object) -> object:
    """Run a job whose keys have been checked, and give its score if it has one."""
    log = logging.getLogger("cochsep")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [logging.StreamHandler()], False
    try:
        module = _load(verb)
    finally:
        gc.enable()
    return module.run(job)
