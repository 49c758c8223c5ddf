"""What ``cochsep separate`` is asked to read, and the id of each recording."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from cochsep.errors import AudioError
from cochsep.formats.archives import TAR_SUFFIX
from cochsep.formats.decoding import holds_audio
from cochsep.formats.folders import as_utf8, is_media_name, walk
from cochsep.inputs import shards
from cochsep.inputs.columns import read_table
from cochsep.inputs.kaldi import read_scp, read_segments
from cochsep.inputs.lists import Entry, ListFile, Listing
from cochsep.inputs.manifests import read_manifest
from cochsep.store.folder import STATE

_READERS: dict[str, Callable[[ListFile, str | None], list[Entry]]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), read_table),
    **dict.fromkeys((".txt", ".lst", ".list", ".lis", ".flist"), read_table),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".yaml", ".yml"), read_manifest),
    ".scp": lambda source, _: read_scp(source),
}
# Files with these suffixes are never opened to check for audio, since corpora have many.
_NEVER_AUDIO = {
    *_READERS,
    ".cls",
    ".lab",
    ".npy",
    ".npz",
    ".phn",
    ".png",
    ".textgrid",
    ".wrd",
    ".xml",
}
_KINDS_SHOWN = 8
_SHARD_SUFFIX = re.compile(rf"(?<=[^/.]){re.escape(TAR_SUFFIX)}(?=/)", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def _by_kind(names: Sequence[Path]) -> list[str]:
    """Count the files of each suffix, with an example."""
    kinds: dict[str, list[Path]] = {}
    for name in names:
        kind = "hidden names" if name.name[0] == "." else f"{name.suffix.lower() or 'other'} files"
        kinds.setdefault(kind, []).append(name)
    commonest = sorted(kinds.items(), key=lambda item: -len(item[1]))
    phrases = [
        f"{len(found)} {kind}, such as {found[0]}" if found[1:] else str(found[0])
        for kind, found in commonest[:_KINDS_SHOWN]
    ]
    rest = sum(len(found) for _, found in commonest[_KINDS_SHOWN:])
    return [*phrases, f"{rest} of other kinds"] if rest else phrases


def _is_recording(path: Path) -> bool:
    """Know a recording by its suffix or, where that says nothing, by its content."""
    if is_media_name(path.name) or path.suffix.lower() == TAR_SUFFIX:
        return True  # A shard that cannot be read is then an error, and is not passed over.
    return path.suffix.lower() not in _NEVER_AUDIO and holds_audio(path)


def _members(shard: Path, root: Path, others: list[Path], column: str | None) -> list[Entry]:
    recordings = _sort_out(shards.member_paths(shard), root, others, column)
    chosen = shards.one_field(shard, recordings, column)
    others += sorted(entry.path.relative_to(root) for entry in {*recordings} - {*chosen})
    return chosen + shards.damage(shard)


def _sort_out(
    paths: Iterable[Path], root: Path, others: list[Path], column: str | None
) -> list[Entry]:
    """Give the recordings among the files below ``root``, and add the other names to ``others``."""
    entries = []
    for path in paths:
        name = path.relative_to(root)
        is_hidden = any(part[0] == "." for part in name.parts)
        if not is_hidden and shards.is_shard(path):
            if shards.is_unpacked(path):
                others.append(name)
            else:
                entries += _members(path, root, others, column)
        elif not is_hidden and _is_recording(path):
            entries.append(Entry(path))
        elif path.name != STATE:
            others.append(name)
    return entries


def _with_members(
    entries: Iterable[Entry], passed_over: list[str], column: str | None
) -> list[Entry]:
    """Replace each tar shard by the recordings in it."""
    found, others = [], list[Path]()
    for entry in entries:
        if entry.problem or entry.segment or not shards.is_shard(shard := entry.path):
            found.append(entry)
        else:
            found += _members(shard, shard, others, column)
    passed_over += _by_kind(others)
    return found


def _read_tree(folder: Path, column: str | None) -> Listing:
    root, others = folder.resolve(), list[Path]()
    entries = _sort_out(walk(root), root, others, column)
    if not entries and (folder / "wav.scp").is_file():
        return find_inputs(folder / "wav.scp")
    scp = next((name for name in others if name.name == "wav.scp"), None)
    if scp is None:
        return Listing(entries, _by_kind(others))
    lists = [name for name in (scp, scp.with_name("segments")) if name in others]
    hint = f"{' and '.join(map(str, lists))} (to follow the list, give input={folder / scp})"
    return Listing(entries, [hint, *_by_kind([name for name in others if name not in lists])])


def _read_file(source: Path, column: str | None) -> Listing:
    scp, segments = source.parent / "wav.scp", source.parent / "segments"
    passed_over: list[str] = []
    if source in (scp, segments) and scp.is_file() and segments.is_file():
        entries = read_segments(ListFile(segments, passed_over), ListFile(scp, passed_over))
    elif read := _READERS.get(Path(source.name.lower().removesuffix(".gz")).suffix):
        entries = read(ListFile(source, passed_over), column)
    else:
        entries = [Entry(source)]
    # Resolving the folders removes any "..", which could lead an id out of the output.
    resolve = cache(os.path.realpath)
    entries = [e._replace(path=Path(resolve(e.path.parent), e.path.name)) for e in entries]
    # Then column= is the table's, not a shard's.
    is_table = Path(source.name.lower()).suffix in (".csv", ".tsv")
    entries = _with_members(entries, passed_over, None if is_table else column)
    if any(entry.segment for entry in entries):  # This order is the quickest to decode.
        entries.sort(key=lambda e: (str(e.path), e.segment.start_s if e.segment else 0.0))
    distinct = list({entry[:2]: entry for entry in entries}.values())
    if repeats := len(entries) - len(distinct):
        passed_over.append(f"paths that name a file again ({repeats})")
    return Listing(distinct, passed_over)


def find_inputs(source: Path, column: str | None = None) -> Listing:
    """List a file, a tree, a shard, a list, a manifest or a Kaldi data folder.

    Paths are as ``full_path`` gives them. ``column`` chooses among a table's columns of paths, or
    among the recordings of a shard's samples.
    """
    if not source.exists():
        raise AudioError(f"{source}: does not exist.")
    listing = _read_tree(source, column) if source.is_dir() else _read_file(source, column)
    if not listing.entries:
        only = f", only {'; '.join(listing.passed_over)}" if listing.passed_over else ""
        raise AudioError(f"{source}: holds no audio files{only}.")
    return listing


def full_path(path: Path) -> str:
    """Spell a path the same from any working directory, without following a link to the file."""
    return str(path.parent.resolve() / path.name)


def default_names(source: Path, entries: Sequence[Entry]) -> list[str]:
    """Give each entry's path below the tree, or below the folder that a list's recordings share.

    A shard counts as a folder of its name without ``.tar``.
    """
    if source.is_dir():
        root = str(source.resolve())
    elif shards.is_shard(source):
        root = full_path(source)
    else:
        # A stray line must not move the other ids.
        real = [e for e in entries if is_media_name(e.path.name)] or entries
        root = os.path.commonpath({str(entry.path.parent) for entry in real})
    prefix = root.rstrip("/") + "/"
    names = (
        str(e.path).removeprefix(prefix) if str(e.path).startswith(prefix) else e.path.name
        for e in entries
    )
    return [_SHARD_SUFFIX.sub("", name) for name in names]


def _is_usable(name: str, reserved: Collection[str]) -> bool:
    parts = name.split("/")
    return (
        all(part.strip(".") for part in parts)
        and parts[0].casefold() not in reserved
        and not _CONTROL.search(name)
    )


def _split_suffix(name: str) -> tuple[str, str]:
    """Make a file's name safe as an id in text files, and split off its suffix."""
    name = as_utf8(name)
    stem, suffix = os.path.splitext(_CONTROL.sub("_", name))  # noqa: PTH122  # Ids are not paths.
    return stem, suffix[1:] or "audio"


def assign_ids(
    entries: Sequence[Entry],
    names: Sequence[str],
    earlier: Mapping[str, str],
    reserved: Collection[str] = (),
) -> dict[str, Entry]:
    """Give each entry an id: its key, or else its file's name. The suffix is kept only in a clash.

    All shards choose the same ids, however many of each other's they find in ``earlier``.

    Args:
        entries: The result of ``find_inputs``.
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
