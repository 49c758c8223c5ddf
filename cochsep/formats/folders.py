"""The files in a tree, and which of them are recordings by their names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".mp4"}
    | {".nist", ".oga", ".ogg", ".opus", ".rf64", ".snd", ".sph", ".w64", ".wav", ".wave"}
    | {".webm", ".wma", ".wv", ".wv1", ".wv2"}
)
MEDIA_SUFFIXES = AUDIO_SUFFIXES | (
    {".3gp", ".ac3", ".amr", ".ape", ".avi", ".bwf", ".flv", ".m2ts", ".m4b", ".m4v", ".mkv"}
    | {".mov", ".mp2", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".spx", ".weba", ".wmv"}
)
"""With videos and rarer kinds, which a corpus often holds beside a better copy of their sound."""
NOT_UTF8 = re.compile("[\ud800-\udfff]")


def is_media_name(name: str) -> bool:
    """Say whether a name ends as that of a recording or a video does."""
    return name[name.rfind(".") :].lower() in MEDIA_SUFFIXES


def as_utf8(name: str) -> str:
    """Write each byte of a file's name that is not UTF-8 as its number, such as ``_E9``."""
    return NOT_UTF8.sub(lambda byte: f"_{ord(byte[0]) % 256:02X}", name)


def walk(folder: Path) -> Iterator[Path]:
    """List a tree's files in sorted order, following links. A hidden folder is given as itself."""

    def refuse(error: OSError) -> None:
        raise error

    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(root).absolute()
        ancestors = {place.resolve() for place in (here, *here.parents)}
        hidden = [name for name in folders if name[0] == "."]
        folders[:] = sorted(
            name for name in folders if name[0] != "." and (here / name).resolve() not in ancestors
        )
        yield from (Path(root, name) for name in sorted(names + hidden))
