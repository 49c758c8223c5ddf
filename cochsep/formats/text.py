"""Text files, as editors and spreadsheets save them."""

import json
import re
from pathlib import Path


def read_lines(path: Path, errors: str = "replace") -> list[str]:
    """Read UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and with any line ends."""
    data = path.read_bytes()
    return re.split(r"\r\n|\r|\n", data.decode(json.detect_encoding(data), errors))
