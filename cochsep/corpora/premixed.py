"""Folders of mixtures with their sources, as LibriMix, WSJ0-2mix, WHAM! and WHAMR! have them."""

import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resampled_length
from cochsep.corpora.check import CorpusCheck, pieces
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Clip, Piece, audio_files, file_of, require_folder, speaker_key
from cochsep.corpora.leakage.speakers import note_corpus
from cochsep.corpora.mixing import Mixture, MixturePlan, Source
from cochsep.errors import AudioError, CorpusError, OwnershipError
from cochsep.formats.audio import read_speech, write_audio
from cochsep.formats.folders import as_utf8
from cochsep.runtime.progress import progress
from cochsep.store.files import write_csv
from cochsep.store.folder import Folder

_log = logging.getLogger(__name__)
_SOURCE_FOLDERS = ("s1", "s2")
_LEAST_NOISE = 0.003  # Of the mixture's amplitude, or -50 dB. Less is the files' rounding.
# Each kind of mixture with the folders of its sources, in the order of preference. As in its own
# paper, WHAMR!'s targets are the anechoic ones, even for reverberant mixtures.
_TWO_TALKERS = {
    **dict.fromkeys(("mix_clean", "mix", "mix_both"), _SOURCE_FOLDERS),
    **{
        f"mix_{kind}_{room}": ("s1_anechoic", "s2_anechoic")
        for room in ("anechoic", "reverb")
        for kind in ("clean", "both")
    },
}
_ONE_TALKER = {
    "mix_single": ("s1", "noise"),
    **dict.fromkeys(("mix_single_anechoic", "mix_single_reverb"), ("s1_anechoic", "noise")),
}
_KINDS = {1: _ONE_TALKER, 2: _TWO_TALKERS}
_GAIN = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_SPEAKER_PATTERNS = (
    re.compile(rf"(\w{{3}})\w{{5}}_{_GAIN}_(\w{{3}})\w{{5}}_{_GAIN}$"),  # WSJ0-2mix
    re.compile(r"([^-_]+)-[^_]*_([^-_]+)-"),  # LibriMix, and `cochsep mix`
)


@dataclass(frozen=True)
class Premixed:
    """A mixture's file and its two sources' files."""

    id: str
    speakers: tuple[str, ...]
    paths: tuple[Clip, ...]

    @property
    def sources(self) -> tuple[Source, ...]:
        """The two talkers' files."""
        talkers = zip(self.paths[1:], self.speakers or ("", ""), strict=True)
        return tuple(Source.of(clip, speaker, premixed=True) for clip, speaker in talkers)

    def load(self) -> Mixture:
        """Read all three at 16 kHz."""
        waveform, *sources = map(read_clip, self.paths)
        for path, source in zip(self.paths[1:], sources, strict=True):
            if len(source) != len(waveform):
                raise CorpusError(f"{path}: is not as long as its mixture, {self.paths[0]}.")
        return Mixture(waveform, torch.stack(sources))

    def added_noise(self) -> Tensor | None:
        """Give what the mixture holds beside its sources, if anything."""
        mixed = file_of(first := self.paths[0])
        own = mixed.parent.parent / "noise" / mixed.name
        if mixed.parent.name.lower() == "mix_both_reverb" and own.is_file():  # Without the echoes.
            with suppress(AudioError):
                return read_clip(replace(first, path=own) if isinstance(first, Piece) else own)
        waveform, sources = self.load()
        rest = waveform - sources.sum(0)
        return rest if rest.norm() > _LEAST_NOISE * waveform.norm() else None


AnyPremixed = TypeVar("AnyPremixed", bound=Premixed)


def files_by_id(folder: Path, key: Callable[[str], str] = str) -> dict[str, Path]:
    """Index a tree's audio by its path without the suffix, or by a ``key`` made from that."""
    files: dict[str, Path] = {}
    for path in audio_files(folder):
        name = key(as_utf8(path.relative_to(folder).with_suffix("").as_posix()))
        if files.setdefault(name, path) != path:
            raise CorpusError(f"{files[name]} and {path} have the same id. Remove one.")
    return files


def _speakers(name: str) -> tuple[str, ...]:
    matches = (pattern.match(Path(name).name) for pattern in _SPEAKER_PATTERNS)
    return next((tuple(map(speaker_key, match.groups())) for match in matches if match), ())


def clean_twin(folder: Path) -> Path | None:
    """Find the folder beside this one whose name has ``clean`` where this one's has ``noisy``."""
    folder = folder if folder.name not in ("", "..") else folder.resolve()
    name = folder.name.lower()
    beside = folder.parent.glob("*/") if "noisy" in name else ()
    return next((one for one in beside if one.name.lower() == name.replace("noisy", "clean")), None)


def has_one_talker(folder: Path) -> bool:
    """Say whether a folder is, or holds, mixtures of one talker in noise, as WHAM! names them."""
    names = [folder.absolute().name, *(child.name for child in folder.glob("*/"))]
    return any(name.lower() in _ONE_TALKER for name in names)


def _folders(folder: Path, talkers: Sequence[int]) -> list[Path]:
    """Find the folder of the mixtures, and those of their two sources."""
    require_folder(folder)
    kinds = {name: kind for count in talkers for name, kind in _KINDS[count].items()}
    name = folder.absolute().name.lower()
    if name in _TWO_TALKERS | _ONE_TALKER and not any(folder.glob("[sS]1*/")):
        if name not in kinds:
            holds, task = ("one talker", "speech") if name in _ONE_TALKER else ("two", "talkers")
            raise CorpusError(f"{folder}: has {holds} in each mixture, which is for task={task}.")
        folder, kinds = folder.parent if folder.name else Path(".."), {name: kinds[name]}
    present = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    whole = [(kind, *kinds[kind]) for kind in kinds if present.keys() >= {kind, *kinds[kind]}]
    if not whole:
        usual = "s1/, s2/, and mix/, mix_clean/ or mix_both/"
        needed = usual if 2 in talkers else "s1/, noise/ and mix_single/"
        raise CorpusError(f"{folder}: needs {needed}; or WHAMR!'s folders.")
    if "s3" in present:
        raise CorpusError(f"{folder}: has s3/, but cochsep is scored on two talkers.")
    mixed, first, second = (present[name] for name in whole[0])
    if whole[1:] or whole[0][1:] != _SOURCE_FOLDERS:
        _log.info(
            "Using %s, with %s and %s.%s",
            *(mixed, first.name, second.name),
            " To use other mixtures, give their path as mixtures=." if whole[1:] else "",
        )
    return [mixed, first, second]


def read_premixed(folder: Path, *, talkers: Sequence[int] = (2,)) -> list[Premixed]:
    """List a set's mixtures: those of the folder named, else of the first kind that it has.

    ``talkers`` lists how many a mixture may have, the preferred number first. A missing source gets
    the path that it should have.
    """
    places = _folders(folder, talkers)
    mixtures, *_ = files = [files_by_id(place) for place in places]
    if not mixtures:
        raise CorpusError(f"{places[0]}: holds no audio files.")

    def paths(name: str) -> tuple[Path, ...]:
        wanted = name + mixtures[name].suffix
        return tuple(one.get(name, at / wanted) for at, one in zip(places, files, strict=True))

    return [Premixed(name, _speakers(name), paths(name)) for name in mixtures]


def whole_mixtures(plans: Sequence[AnyPremixed], corpus_check: CorpusCheck) -> list[AnyPremixed]:
    """Keep the mixtures whose files can be read, and are of one length."""
    surveys, kept = (
        corpus_check.readable(file_of(clip) for plan in plans for clip in plan.paths),
        [],
    )

    def samples(path: Path) -> int:
        duration_s, rate, _ = surveys[path]
        return resampled_length(round(duration_s * rate), rate, SAMPLE_RATE)

    for plan in plans:
        mixed, *sources = map(file_of, plan.paths)
        if not surveys.keys() >= {mixed, *sources} or not corpus_check.audible([mixed]):
            continue
        if other := next((path for path in sources if samples(path) != samples(mixed)), None):
            corpus_check.leave_out(other, f"is not as long as its mixture, {mixed}.")
        else:
            kept.append(plan)
    return kept


def premixed_for_test(folder: Path, corpus_check: CorpusCheck) -> list[Premixed]:
    """List the mixtures that can be scored. One with a silent source is kept, and named."""
    plans = whole_mixtures(read_premixed(folder), corpus_check)
    corpus_check.settle(plans, "mixtures")
    corpus_check.name_silent(file_of(clip) for plan in plans for clip in plan.paths[1:])
    return plans


def premixed_for_training(folder: Path, corpus_check: CorpusCheck) -> list[Premixed]:
    """List the mixtures of two named talkers who both sound, the long ones as pieces."""
    plans, kept = whole_mixtures(read_premixed(folder), corpus_check), []
    any_named = any(plan.speakers for plan in plans)
    for plan in plans:
        files = [file_of(clip) for clip in plan.paths]
        if any_named and not plan.speakers:
            corpus_check.leave_out(
                files[0], "does not name its speakers, as the other mixtures do."
            )
        elif len(surveys := corpus_check.audible(files)) == len(files):
            for speaker in plan.speakers:
                note_corpus(corpus_check.corpora, speaker, files[0].name)
            for clips in pieces(surveys):
                start = f"-{clips[0].start_s:.0f}s" if isinstance(clips[0], Piece) else ""
                kept.append(Premixed(plan.id + start, plan.speakers, clips))
    corpus_check.settle(kept, "mixtures")
    return kept


def write_premixed(folder: Folder, plans: Sequence[MixturePlan], mixed: str = "mix_clean") -> None:
    """Write ``<mixed>/``, the folders of that kind's sources, and LibriMix's ``metadata.csv``.

    Audio that is there already stays. With ``overwrite``, an earlier set is replaced.
    """
    root, kinds = folder.path.absolute(), (mixed, *(_TWO_TALKERS | _ONE_TALKER)[mixed])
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


def _same(stored: Tensor, signal: Tensor) -> bool:
    return stored.shape == signal.shape and torch.allclose(stored, signal, atol=1e-6)
