"""Text files, as editors and spreadsheets save them."""

import gzip
import json
import re
import zlib
from pathlib import Path

MOST_UNPACKED_BYTES = 2**31


def _unpack(path: Path) -> bytearray:
    data = bytearray()
    try:
        with gzip.open(path) as file:
            while len(data) <= MOST_UNPACKED_BYTES and (block := file.read(2**20)):
                data += block
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise OSError(0, "is cut short or damaged, or is not gzip", str(path)) from error
    if len(data) > MOST_UNPACKED_BYTES:
        raise OSError(0, "unpacks to more than the limit of 2 GiB. Split it", str(path))
    return data


def read_lines(path: Path, errors: str = "replace") -> list[str]:
    """Read UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and with any line ends.

    A file whose name ends in ``.gz`` is unpacked.
    """
    data = _unpack(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    return re.split(r"\r\n|\r|\n", data.decode(json.detect_encoding(data), errors))
