"""Folders of mixtures with their sources, in LibriMix's layout."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.corpus import audio_files, speaker_key
from cochsep.corpora.mixing import Mixture, MixturePlan
from cochsep.errors import CorpusError, OwnershipError
from cochsep.formats.audio import read_speech, write_audio
from cochsep.progress import progress
from cochsep.store.files import write_csv
from cochsep.store.folder import Folder

_log = logging.getLogger(__name__)
_MIXTURE_FOLDERS: tuple[str, ...] = ("mix_clean", "mix", "mix_both")
_SOURCE_FOLDERS = ("s1", "s2")
_SPEAKER_PATTERNS = (
    re.compile(r"(\w{3})\w{5}_-?[\d.]+_(\w{3})\w{5}_-?[\d.]+$"),  # WSJ0-2mix
    re.compile(r"([^-_]+)-[^_]*_([^-_]+)-"),  # LibriMix, and `cochsep mix`
)


@dataclass(frozen=True)
class Premixed:
    """A mixture's file and its two sources' files."""

    id: str
    speakers: tuple[str, ...]
    paths: tuple[Path, ...]

    def load(self) -> Mixture:
        """Read all three at 16 kHz."""
        waveform, *sources = map(read_speech, self.paths)
        for path, source in zip(self.paths[1:], sources, strict=True):
            if len(source) != len(waveform):
                raise CorpusError(f"{path}: is not as long as its mixture, {self.paths[0]}.")
        return Mixture(waveform, torch.stack(sources))


def files_by_id(folder: Path) -> dict[str, Path]:
    """Index a tree's audio by its path without the suffix."""
    files: dict[str, Path] = {}
    for path in audio_files(folder):
        name = path.relative_to(folder).with_suffix("").as_posix()
        if files.setdefault(name, path) != path:
            raise CorpusError(f"{files[name]} and {path} have the same id. Remove one.")
    return files


def _speakers(name: str) -> tuple[str, ...]:
    matches = (pattern.match(Path(name).name) for pattern in _SPEAKER_PATTERNS)
    return next((tuple(map(speaker_key, match.groups())) for match in matches if match), ())


def read_premixed(folder: Path) -> list[Premixed]:
    """List a set's mixtures: those of the folder named, else of the first kind that it has."""
    if not folder.is_dir():
        raise CorpusError(
            f"{folder}: {'is not a folder' if folder.exists() else 'does not exist'}."
        )
    kinds = _MIXTURE_FOLDERS
    if folder.name.lower() in kinds and not (folder / "s1").exists():
        folder, kinds = folder.parent, (folder.name.lower(),)
    present = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    mixed = next((name for name in kinds if name in present), None)
    if mixed is None or not present.keys() >= set(_SOURCE_FOLDERS):
        raise CorpusError(f"{folder}: needs s1/, s2/, and mix/, mix_clean/ or mix_both/.")
    if len(present.keys() & kinds) > 1:
        _log.info("Using %s. To use another, give its path as mixtures=.", present[mixed])
    if "s3" in present:
        raise CorpusError(f"{folder}: has s3/, but cochsep is scored on two talkers.")
    mixtures, *sources = (files_by_id(present[name]) for name in (mixed, *_SOURCE_FOLDERS))
    if not mixtures:
        raise CorpusError(f"{present[mixed]}: holds no audio files.")
    for name, files in zip(_SOURCE_FOLDERS, sources, strict=True):
        if missing := mixtures.keys() - files.keys():
            raise CorpusError(f"{present[name]}: has no source for {mixtures[min(missing)]}.")
    return [
        Premixed(name, _speakers(name), (path, *(files[name] for files in sources)))
        for name, path in mixtures.items()
    ]


def write_premixed(folder: Folder, plans: Sequence[MixturePlan], mixed: str = "mix_clean") -> None:
    """Write ``<mixed>/``, ``s1/``, ``s2/`` and LibriMix's ``metadata.csv``.

    Audio that is there already stays. With ``overwrite``, an earlier set is replaced.
    """
    root, kinds = folder.path.absolute(), (mixed, *_SOURCE_FOLDERS)
    planned = {plan.id for plan in plans}
    present = [files_by_id(root / kind) for kind in kinds if (root / kind).exists()]
    others = [path for files in present for name, path in files.items() if name not in planned]
    if others:
        names = [path.relative_to(root).as_posix() for path in others]
        if not (folder.overwrite and all(map(folder.is_own, names))):
            raise CorpusError(
                f"{folder.path}: already holds other mixtures. Choose another output."
            )
        folder.remove([name for name in folder.written if Path(name).parent.name in kinds])
    rows = []
    for plan in progress(plans, "Mixing"):
        mixture = plan.load()
        paths = [root / kind / f"{plan.id}.wav" for kind in kinds]
        with folder.writing() as new:
            for path, signal in zip(paths, (mixture.waveform, *mixture.sources), strict=True):
                if folder.overwrite or not path.exists():
                    write_audio(new / path.relative_to(root), signal, SAMPLE_RATE)
                elif not _same(read_speech(path), signal):
                    raise OwnershipError(
                        f"{path}: exists and holds other audio. Choose another output, or add "
                        "overwrite=true."
                    )
        columns = ("mixture_ID", "mixture_path", "source_1_path", "source_2_path", "length")
        values = (plan.id, *map(str, paths), len(mixture.waveform))
        rows.append(dict(zip(columns, values, strict=True)))
    with folder.writing() as new:
        write_csv(new / "metadata.csv", rows)


def _same(stored: torch.Tensor, signal: torch.Tensor) -> bool:
    return stored.shape == signal.shape and torch.allclose(stored, signal, atol=1e-6)
