"""What ``cochsep separate`` is asked to read, and the id of each recording."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from cochsep.corpora.corpus import AUDIO_SUFFIXES, audio_files
from cochsep.datasets.lists import Entry, read_list, read_scp, read_segments
from cochsep.errors import AudioError

_READERS = {".scp": read_scp} | dict.fromkeys(
    (".csv", ".tsv", ".txt", ".lst", ".list", ".lis", ".flist"), read_list
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def find_inputs(source: Path) -> list[Entry]:
    """List a file, a tree, a list or a Kaldi data folder. Paths are as ``full_path`` gives them."""
    if not source.exists():
        raise AudioError(f"{source}: does not exist.")
    scp, segments = source.parent / "wav.scp", source.parent / "segments"
    if source.is_dir():
        root = source.resolve()
        entries = [Entry(path) for path in audio_files(root)]
        if not entries and (source / "wav.scp").is_file():
            return find_inputs(source / "wav.scp")
    else:
        if source in (scp, segments) and scp.is_file() and segments.is_file():
            entries = read_segments(segments, scp)
        else:
            entries = _READERS.get(source.suffix.lower(), lambda path: [Entry(path)])(source)
        # Resolving the folders removes any "..", which could lead an id out of the output.
        resolve = cache(os.path.realpath)
        entries = [e._replace(path=Path(resolve(e.path.parent), e.path.name)) for e in entries]
    if not entries:
        raise AudioError(f"{source}: holds no audio files.")
    return list({entry[:2]: entry for entry in entries}.values())


def full_path(path: Path) -> str:
    """Spell a path the same from any working directory, without following a link to the file."""
    return str(path.parent.resolve() / path.name)


def default_names(source: Path, entries: Sequence[Entry]) -> list[str]:
    """Give each entry's path below the tree, or below the folder that a list's recordings share."""
    if source.is_dir():
        root = str(source.resolve())
    else:
        # A stray line must not move the other ids.
        real = [e for e in entries if e.path.suffix.lower() in AUDIO_SUFFIXES] or entries
        root = os.path.commonpath({str(entry.path.parent) for entry in real})
    prefix = root.rstrip("/") + "/"
    return [
        str(e.path).removeprefix(prefix) if str(e.path).startswith(prefix) else e.path.name
        for e in entries
    ]


def _is_usable(name: str, reserved: Collection[str]) -> bool:
    parts = name.split("/")
    return (
        all(part.strip(".") for part in parts)
        and parts[0].casefold() not in reserved
        and not _CONTROL.search(name)
    )


def _split_suffix(name: str) -> tuple[str, str]:
    stem, suffix = os.path.splitext(_CONTROL.sub("_", name))  # noqa: PTH122  # Ids are not paths.
    return stem, suffix[1:] or "audio"


def assign_ids(
    entries: Sequence[Entry],
    names: Sequence[str],
    earlier: Mapping[str, str],
    reserved: Collection[str] = (),
) -> dict[str, Entry]:
    """Name each entry by its key, else by its name without the suffix, or with it in a clash.

    Shards agree on the ids, however many of each other's they already find in ``earlier``.

    Args:
        entries: The output of ``find_inputs``.
        names: Their ``default_names``.
        earlier: The path that holds each id already. These ids are kept, and never reused.
        reserved: The output folder's own files, in lower case.
    """
    stems = Counter(_split_suffix(name)[0].casefold() for name in names)
    taken = {name.casefold() for name in earlier}
    known = {path: name for name, path in earlier.items()}
    named = {}
    for entry, name in zip(entries, names, strict=True):
        chosen = entry.key or known.get(str(entry.path))
        if chosen is None:
            stem, suffix = _split_suffix(name)
            folded = stem.casefold()
            clashes = stems[folded] > 1 or folded in taken or not _is_usable(stem, reserved)
            chosen = base = f"{stem}_{suffix}" if clashes else stem
            copies = 1
            while chosen.casefold() in taken or (clashes and chosen.casefold() in stems):
                copies += 1
                chosen = f"{base}_{copies}"
            taken.add(chosen.casefold())
        if not _is_usable(chosen, reserved) or (entry.key and "\\" in chosen):
            problem = f"The id {chosen!r} cannot name a result inside the output folder. Rename it."
            entry = entry._replace(problem=problem)
        named[chosen] = entry
    return named
