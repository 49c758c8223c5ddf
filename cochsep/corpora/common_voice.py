"""Common Voice, which keeps all clips in one folder and their speakers in tables beside it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cochsep.formats.folders import is_media_name
from cochsep.formats.tables import column_key, split_rows
from cochsep.formats.text import read_lines

CLIENT_DIGITS = 16
"""How much of a ``client_id`` names a speaker. Two of its 128 would not fit in a file's name."""

_log = logging.getLogger(__name__)


def client_tables(root: Path) -> list[Path]:
    """Give ``validated.tsv``, or else every table, of a language's folder or of its ``clips``."""
    home = root.absolute().parent if root.absolute().name == "clips" else root
    tables = sorted(home.glob("[!.]*.tsv")) if (home / "clips").is_dir() else []
    return [path for path in tables if path.name == "validated.tsv"] or tables


def clients_of(root: Path, files: Sequence[Path]) -> dict[Path, str]:
    """Give the speaker of each file that the tables list. Any other corpus has none."""
    clients: dict[str, str] = {}
    tables = client_tables(root)
    for table in tables:
        rows = split_rows(read_lines(table), is_media_name)
        keys = list(map(column_key, rows[0].cells)) if rows else []
        if {"clientid", "path"} <= set(keys):
            name, client = keys.index("path"), keys.index("clientid")
            clients |= {row.cell(name): row.cell(client)[:CLIENT_DIGITS] for row in rows[1:]}
    found = {path: clients[path.name] for path in files if clients.get(path.name)}
    if found and len(found) < len(files):
        names = ", ".join(table.name for table in tables)
        _log.warning("%s: passed over %d clips not in %s.", root, len(files) - len(found), names)
    return found
