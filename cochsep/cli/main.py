"""The ``cochsep`` command's entry point."""

import gc
import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path


def _interrupt(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def prefer_huge_pages() -> None:
    """Have torch, before it loads, ask Linux for pages of 2 MB, as NumPy does.

    Large tensors come and go with every batch, and filling them 4 kB at a time is slow.
    """
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def main() -> int:
    """Run the command line, and give its exit status."""
    prefer_huge_pages()
    # By default torch's threads spin while they wait, which on a busy machine starves the thread
    # that they wait for. torch reads this variable as it loads.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with ExitStack() as stack:
        # Start-up makes little garbage. The collector is on again once the verb is loaded.
        gc.disable()
        stack.callback(gc.enable)
        # SIGTERM then unwinds as Ctrl-C does: workers are ended, and temporary files removed.
        with suppress(ValueError):  # Only the main thread may ask for that.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _interrupt))
        try:
            from cochsep.cli.dispatch import run_command

            return run_command(sys.argv[1:])
        except KeyboardInterrupt as stop:
            return 128 + int(stop.args[0] if stop.args else signal.SIGINT)
