"""Find the recordings in a folder tree, and the speaker of each."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cochsep.errors import CorpusError

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".mp4"}
    | {".nist", ".oga", ".ogg", ".opus", ".rf64", ".snd", ".sph", ".w64", ".wav", ".wave"}
    | {".webm", ".wma", ".wv", ".wv1", ".wv2"}
)

Corpus = dict[str, list[Path]]
"""Each speaker's recordings."""


def audio_files(folder: Path) -> Iterator[Path]:
    """Walk a tree in sorted order, following links and passing over hidden names."""
    if not folder.is_dir():
        raise CorpusError(
            f"{folder}: {'is not a folder' if folder.exists() else 'does not exist'}."
        )

    def refuse(error: OSError) -> None:
        raise error

    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(root).absolute()
        ancestors = {place.resolve() for place in (here, *here.parents)}
        folders[:] = sorted(
            name for name in folders if name[0] != "." and (here / name).resolve() not in ancestors
        )
        for name in sorted(names):
            if name[0] != "." and Path(name).suffix.lower() in AUDIO_SUFFIXES:
                yield Path(root, name)


def utterance_name(path: Path) -> str:
    """Strip every audio suffix, since repacked corpora hold names like ``SA1.WAV.wav``."""
    while path.suffix.lower() in AUDIO_SUFFIXES:
        path = path.with_suffix("")
    return path.name


def speaker_key(name: str) -> str:
    """Reduce a speaker's name to lower-case letters and digits, as mixture ids hold it."""
    return re.sub(r"[\W_]", "", name).lower()


def _speaker_folder(path: Path) -> Path:
    chapter = path.absolute().parent
    is_librispeech = re.match(
        rf"{re.escape(chapter.parent.name)}[-_]{re.escape(chapter.name)}[-_]\d", path.name
    )
    return chapter.parent if is_librispeech else chapter


def read_corpus(roots: Sequence[Path], least: int = 2) -> Corpus:
    """Group recordings by the folder that holds them, or for LibriSpeech by the one above.

    Files of one folder that differ only in suffix or letter case count once.
    """
    found: dict[str, dict[tuple[str, str], Path]] = {}
    for root in roots:
        homes: dict[str, Path] = {}
        for path in audio_files(root):
            home = _speaker_folder(path)
            speaker = speaker_key(home.name)
            if homes.setdefault(speaker, home) != home:
                raise CorpusError(
                    f"{homes[speaker]} and {home} name the same speaker. Each speaker needs one "
                    "folder with a name of its own; if these are one person, list both parent "
                    "folders as corpus=[A,B]."
                )
            key = (str(path.resolve().parent), utterance_name(path).lower())
            found.setdefault(speaker, {}).setdefault(key, path)
        if not homes:
            raise CorpusError(f"{root}: holds no audio files.")
    if len(found) < least:
        raise CorpusError(f"{roots[0]}: has one speaker folder, and mixing needs at least two.")
    return {speaker: list(found[speaker].values()) for speaker in sorted(found)}
