"""What ``cochsep separate`` is asked to read, and the id of each recording."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from cochsep.data.corpus import audio_files
from cochsep.errors import AudioError

_LIST_SUFFIXES = (".txt", ".lst", ".list")


def find_inputs(source: Path) -> list[tuple[Path, PurePosixPath]]:
    """List a file, a tree or a list of paths: each recording, with the name its id comes from."""
    if not source.exists():
        raise AudioError(f"{source}: does not exist.")
    if source.is_dir():
        files = [(path, PurePosixPath(path.relative_to(source))) for path in audio_files(source)]
    else:
        paths = _read_list(source) if source.suffix.lower() in _LIST_SUFFIXES else [source]
        root = Path(*_common_start([path.parent.parts for path in paths]))
        files = [(path, PurePosixPath(path.relative_to(root))) for path in paths]
    if not files:
        raise AudioError(f"{source}: holds no audio files.")
    return files


def _common_start(paths: Sequence[tuple[str, ...]]) -> list[str]:
    start = []
    for names in zip(*paths, strict=False):
        if len(set(names)) > 1:
            break
        start.append(names[0])
    return start


def _read_list(source: Path) -> list[Path]:
    """Read one path per line, relative to the list's folder."""
    try:
        data = source.read_bytes()
        lines = [
            line.strip().strip('"') for line in data.decode(json.detect_encoding(data)).splitlines()
        ]
        paths = [(source.parent / Path(line).expanduser()).absolute() for line in lines if line]
        listed = any(path.is_file() for path in paths)
    except (ValueError, OSError, RuntimeError) as error:
        raise AudioError(f"{source}: is not audio, nor a Unicode list of paths.") from error
    if not listed:
        raise AudioError(f"{source}: is not audio, and no line of it is the path of a file.")
    # Resolving the folders removes any "..", which could lead an id out of the output.
    return list(dict.fromkeys(path.parent.resolve() / path.name for path in paths))


def assign_ids(
    inputs: Sequence[tuple[Path, PurePosixPath]], earlier: Mapping[str, str]
) -> dict[str, Path]:
    """Name each input by its path without the suffix, or with it where two would clash.

    Args:
        inputs: The output of ``find_inputs``.
        earlier: The id already given to each absolute path. These are kept, and never reused.
    """
    stems = Counter(str(name.with_suffix("")).casefold() for _, name in inputs)
    taken = {name.casefold() for name in earlier.values()} | {"results.jsonl"}
    named = {}
    for path, name in inputs:
        chosen = earlier.get(full_path(path))
        if chosen is None:
            stem = str(name.with_suffix(""))
            # "...wav" would otherwise give "..".
            clashes = (
                stems[stem.casefold()] > 1 or stem.casefold() in taken or not name.stem.strip(".")
            )
            chosen = base = f"{stem}_{name.suffix[1:] or 'audio'}" if clashes else stem
            copies = 1
            while chosen.casefold() in taken or (clashes and chosen.casefold() in stems):
                copies += 1
                chosen = f"{base}_{copies}"
            taken.add(chosen.casefold())
        named[chosen] = path
    return named


def full_path(path: Path) -> str:
    """Spell a path the same from any working directory, without following a link to the file."""
    return str(path.parent.resolve() / path.name)
