"""Find the recordings in a folder tree, and the speaker of each."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from cochsep.corpora.common_voice import clients_of
from cochsep.errors import CorpusError
from cochsep.formats.folders import AUDIO_SUFFIXES, MEDIA_SUFFIXES, walk

# Folders that group speakers: splits, TIMIT's dialect regions, and the likes of VCTK's wav48.
_GROUP_FOLDER = re.compile(
    r"train|test|dev|val|eval|extra|dr\d$|wav|audio|data|timit", re.IGNORECASE
)
TIMIT_SPEAKER = re.compile(r"(?:dr\d)?([fm][a-z]{3}\d)")
# Converters from SPHERE often leave a RIFF copy beside the original, under a name like these.
_TIMIT_COPY = re.compile(r"(s[aix]\d+)[_.-]?(?:riff?|wav|new|converted)?")
_MICROPHONE = re.compile(r"(?<=_\d{3})_mic[12]$")  # VCTK 0.92 has each utterance from two.
_TEST_FOLDER = re.compile(r"test($|[-_])", re.IGNORECASE)


@dataclass(frozen=True)
class Piece:
    """A stretch of a recording that lasts ``whole_s``."""

    path: Path
    start_s: float
    end_s: float
    whole_s: float


Clip = Path | Piece
"""What ``read_clip`` reads."""

Corpus = dict[str, list[Clip]]
"""Each speaker's recordings."""


def file_of(clip: Clip) -> Path:
    """Give the file that holds a clip."""
    return clip.path if isinstance(clip, Piece) else clip


def require_folder(folder: Path) -> None:
    """Refuse a path that is a file, or is not there."""
    if not folder.is_dir():
        cause = "is not a folder" if folder.exists() else "does not exist"
        raise CorpusError(f"{folder}: {cause}.")


def audio_files(folder: Path, suffixes: Collection[str] = MEDIA_SUFFIXES) -> Iterator[Path]:
    """Walk a tree in sorted order, passing over hidden names and a video beside its sound."""
    require_folder(folder)
    for _, files in groupby(walk(folder), lambda path: path.parent):
        found = [path for path in files if path.name[0] != "." and path.suffix.lower() in suffixes]
        sounds = {path.stem for path in found if path.suffix.lower() in AUDIO_SUFFIXES}
        copies = MEDIA_SUFFIXES - AUDIO_SUFFIXES
        yield from (p for p in found if p.suffix.lower() not in copies or p.stem not in sounds)


def utterance_name(clip: Clip) -> str:
    """Strip every audio suffix, since repacked corpora hold names like ``SA1.WAV.wav``."""
    if isinstance(clip, Piece):
        return f"{utterance_name(clip.path)}-{clip.start_s:.0f}s"
    path = clip
    while path.suffix.lower() in MEDIA_SUFFIXES:
        path = path.with_suffix("")
    return path.name


def speaker_key(name: str) -> str:
    """Reduce a speaker's name to lower-case letters and digits, as mixture ids hold it."""
    return re.sub(r"[\W_]", "", name).lower()


def person(speaker: str) -> str:
    """Drop the dialect region or the corpus's name that some copies put before a speaker's."""
    timit = TIMIT_SPEAKER.fullmatch(speaker)
    return timit[1] if timit else re.sub(r"^vctk(?=p\d{3}$)", "", speaker)


def speakers_set_aside(corpus: Corpus, roots: Sequence[Path]) -> set[str]:
    """List the speakers in a corpus's own test folders, such as ``TEST`` or ``test-clean``.

    A corpus that lies wholly in such folders sets no one aside.
    """

    def folders(path: Path) -> Iterator[str]:
        for root in roots:
            if path.is_relative_to(root):
                yield from path.relative_to(root).parts[:-2]
                if len(roots) > 1:  # As in corpus=[TRAIN,TEST].
                    yield root.absolute().name

    aside = {
        speaker
        for speaker, paths in corpus.items()
        if any(_TEST_FOLDER.match(name) for path in paths for name in folders(file_of(path)))
    }
    return aside if len(aside) < len(corpus) else set()


def _recording(speaker: str, path: Path) -> str:
    name = utterance_name(path).lower()
    copy = TIMIT_SPEAKER.fullmatch(speaker) and _TIMIT_COPY.fullmatch(name)
    return copy[1] if copy else _MICROPHONE.sub("", name)


def _speaker_folder(path: Path, root: Path, level: int | None) -> Path:
    home, folders = path.absolute().parent, path.relative_to(root).parts[:-1]
    if level is not None:
        if level > len(folders):
            raise CorpusError(
                f"{path}: is not {level} folders deep, as speaker_level={level} says."
            )
        return root.joinpath(*folders[:level]).absolute()
    if re.match(rf"{re.escape(home.parent.name)}[-_]{re.escape(home.name)}[-_]\d", path.name):
        return home.parent  # LibriSpeech.
    if len(folders) > 1 and not _GROUP_FOLDER.match(folders[-2]):
        raise CorpusError(
            f"{path}: its speaker could be '{folders[-2]}' or '{folders[-1]}'. Say which with "
            f"speaker_level={len(folders) - 1} or speaker_level={len(folders)}."
        )
    return home


def read_corpus(roots: Sequence[Path], level: int | None = None, *, least: int = 2) -> Corpus:
    """Group recordings by speaker.

    Files that differ only in suffix or letter case count once, as do a TIMIT sentence and its
    converted copy (``SA1_riff.wav``), and a VCTK utterance's two microphones.

    The speaker is the folder ``level`` below a root. Without it, the speaker is the folder that
    holds the file or, for LibriSpeech, the one above; trees that leave this open are refused.
    Common Voice's speakers come from its tables.
    """
    found: dict[str, dict[tuple[Path, str], Path]] = {}
    names: dict[str, str] = {}
    seen: set[tuple[str, Path]] = set()
    for root in roots:
        homes: dict[str, Path] = {}
        files = list(audio_files(root))
        clients = clients_of(root, files) if level is None else {}
        for path in clients or files:
            home = root / clients[path] if clients else _speaker_folder(path, root, level)
            if home.name.lower().startswith("mix") and any(home.parent.glob("[sS]1*/")):
                raise CorpusError(
                    f"{home.parent}: holds mixtures, not speakers. Give it as mixtures=."
                )
            speaker = names.setdefault(person(key := speaker_key(home.name)), key)
            if homes.setdefault(speaker, home) != home:
                raise CorpusError(
                    f"{homes[speaker]} and {home} name the same speaker. Each speaker needs one "
                    "folder with a name of its own; if these are one person, list both parent "
                    "folders as corpus=[A,B]."
                )
            # A link's target says nothing of its session: data stores keep all in one folder.
            if (file := (speaker, path.resolve())) not in seen:
                seen.add(file)
                recording = path.parent.resolve(), _recording(speaker, path)
                found.setdefault(speaker, {}).setdefault(recording, path)
        if not homes:
            raise CorpusError(f"{root}: holds no audio files.")
    if len(found) < least:
        raise CorpusError(f"{roots[0]}: has one speaker folder, and mixing needs at least two.")
    return {speaker: list(found[speaker].values()) for speaker in sorted(found)}
