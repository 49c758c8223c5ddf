"""Runs of ``separate`` with a model that takes no time, in this process or in others."""

import ctypes
import itertools
import json
import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

import torch

from cochsep.batch.run import separate_files
from cochsep.outputs.layout import Layout
from tests.conftest import PATIENCE_S
from tests.models import Shares, separator_of

_M_MMAP_THRESHOLD = -3  # From glibc's malloc.h.


def run(source, output="out", save=("audio", "analysis"), model=None, chunk_s=None, **keys):
    separator = separator_of(model or Shares(), chunk_s)
    sources = separator.source_names if separator.model.source_names else ()
    layout = Layout(sources, keys.pop("layout", "folders"), keys.pop("format", "wav32"))
    return separate_files(separator, Path(source), Path(output), layout, save, **keys)


def rows(folder="out"):
    table = [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]
    assert len(table) == len({row["id"] for row in table})
    return {row["id"]: row for row in table}


def start(function, *arguments, **keys):
    """Call a function in a process of its own, forked from one that has the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cochsep.batch.run"])
    process = context.Process(target=function, args=arguments, kwargs=keys, daemon=True)
    process.start()
    return process


def finish(process):
    process.join(PATIENCE_S)
    return process.exitcode


def run_until_killed(steps, source, output):
    """Die of SIGKILL just before the given number of steps in the output folder."""
    count = itertools.count()

    def watch(event, arguments):
        is_step = event in ("open", "os.rename", "os.link", "os.remove")
        if is_step and str(arguments[0]).startswith(str(output)) and next(count) == steps:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    run(source, output, save=["talker1", "analysis"])


def run_and_note_memory(source, output):
    """Store the peak in kB. Freed arrays go back to the system, so that only live ones count."""
    torch.set_num_threads(1)
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**16)
    run(source, output, save=["talker1", "analysis"], format="wav16")
    Path(output, "peak").write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
