"""Pairs of clean and noisy recordings, as VoiceBank-DEMAND, DNS and WHAM! ship them."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import require_folder, speaker_key
from cochsep.corpora.mixing import Mixture, Source
from cochsep.corpora.premixed import (
    Premixed,
    clean_twin,
    files_by_id,
    has_one_talker,
    read_premixed,
    whole_mixtures,
)
from cochsep.errors import CorpusError

_SPEAKER = re.compile(r"(p\d{3})_\d+|(\d+)-\d+-\d{4}", re.IGNORECASE)  # VCTK's; LibriSpeech's.
_DNS_ID = re.compile(r"fileid_\d+$", re.IGNORECASE)  # The rest of a pair's two names differs.


@dataclass(frozen=True)
class CleanAndNoisy(Premixed):
    """A noisy recording's file, and its clean one's. The noise is their difference."""

    @property
    def sources(self) -> tuple[Source, ...]:
        """The clean file."""
        return (Source.of(self.paths[1], *self.speakers, premixed=True),)

    def load(self) -> Mixture:
        """Read both at 16 kHz."""
        noisy, clean = map(read_clip, self.paths)
        return Mixture(noisy, torch.stack([clean, noisy - clean]))

    def added_noise(self) -> torch.Tensor | None:
        """Give the noise, if there is any."""
        noise = self.load().sources[1]
        return noise if noise.any() else None


def _folders(folder: Path) -> tuple[Path, Path]:
    """Find the noisy and the clean folder: inside this one, or it and the one beside it."""
    require_folder(folder)
    inside = [(noisy, clean) for noisy in sorted(folder.glob("*/")) if (clean := clean_twin(noisy))]
    if len(inside) > 1:
        names = ", ".join(noisy.name for noisy, _ in inside)
        raise CorpusError(f"{folder}: holds several sets ({names}). Give one of them as mixtures=.")
    if inside:
        return inside[0]
    if clean := clean_twin(folder):
        return folder, clean
    raise CorpusError(
        f"{folder}: needs two folders whose names differ only in 'noisy' and 'clean', or WHAM!'s "
        "mix_single/, s1/ and noise/. Two talkers are for task=talkers."
    )


def clean_folders(folder: Path) -> list[Path]:
    """List the folders of clean speech that a set of pairs has. Any other set has none."""
    if has_one_talker(folder):
        return [*folder.glob("[sS]1*/")] or [*folder.absolute().parent.glob("[sS]1*/")]
    return [clean for noisy in (folder, *folder.glob("*/")) if (clean := clean_twin(noisy))]


def _key(name: str) -> str:
    found = _DNS_ID.search(name)
    return (f"{Path(name).parent}/{found[0]}" if found else name).lower()


def _speaker(name: str) -> tuple[str, ...]:
    found = _SPEAKER.match(Path(name).name)
    return (speaker_key(found[1] or found[2]),) if found else ()


def read_pairs(folder: Path, corpus_check: CorpusCheck) -> list[CleanAndNoisy]:
    """List the pairs whose two files can be read, and are of one length."""
    if has_one_talker(folder):
        stored = read_premixed(folder, talkers=[1])
        pairs = [CleanAndNoisy(one.id, one.speakers[:1], one.paths[:2]) for one in stored]
    else:
        noisy, clean = _folders(folder)
        references = files_by_id(clean, _key)
        pairs = [
            CleanAndNoisy(
                name, _speaker(name), (path, references.get(_key(name), clean / path.name))
            )
            for name, path in files_by_id(noisy).items()
        ]
        if not pairs:
            raise CorpusError(f"{noisy}: holds no audio files.")
    kept = whole_mixtures(pairs, corpus_check)
    corpus_check.settle(kept, "pairs")
    return kept
