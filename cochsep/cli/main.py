"""The ``cochsep`` command's entry point."""

import gc
import sys


def main() -> int:
    """Run the command line, and give its exit status."""
    gc.disable()  # Starting up makes many objects and little garbage. Loading the verb ends this.
    try:
        from cochsep.cli.dispatch import run_command

        return run_command(sys.argv[1:])
    finally:
        gc.enable()
