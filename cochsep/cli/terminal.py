"""Keep the control characters in file names, lists and labels from acting on the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from cochsep.errors import printable


class _Escaping:
    """A stream that writes control characters as Python spells them."""

    def __init__(self, stream: TextIO) -> None:
        # rich looks for this attribute and writes to it directly, so its bars and colours work.
        self.rich_proxied_file: TextIO = getattr(stream, "rich_proxied_file", stream)

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(printable(text))
        return len(text)

    def isatty(self) -> bool:
        return False  # So that other libraries add no colours.

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


@contextmanager
def escaping_controls() -> Iterator[None]:
    """Pass all that is printed or logged meanwhile through one filter."""
    out, err = (cast(TextIO, _Escaping(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield
