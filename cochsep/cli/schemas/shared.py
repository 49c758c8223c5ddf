"""The keys that several verbs have."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from cochsep.errors import ConfigError
from cochsep.settings.checks import require


def default_cache() -> Path:
    """Give ``COCHSEP_CACHE``, or else ``cochsep`` in the user's cache folder."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "cochsep")
    # Unlike Path's, this does not raise for a user with no home.
    return Path(os.path.expanduser(os.environ.get("COCHSEP_CACHE") or base))  # noqa: PTH111


@dataclass(frozen=True, kw_only=True)
class Job:
    """Keys that every verb has."""

    output: Path = MISSING
    device: str = "auto"


@dataclass(frozen=True, kw_only=True)
class CorpusJob(Job):
    """Keys of the verbs that read speech: ``corpus`` is a folder or a list of them."""

    corpus: Any = None
    speaker_level: int | None = None

    @property
    def roots(self) -> list[Path]:
        """The corpus's folders."""
        folders = self.corpus if isinstance(self.corpus, list) else [self.corpus]
        if self.corpus is None or not folders:
            raise ConfigError("corpus= is required.")
        level = self.speaker_level
        require(level is None or level > 0, "speaker_level", level, "at least 1")
        return [Path(str(folder)) for folder in folders]


@dataclass(frozen=True, kw_only=True)
class MixturesJob(CorpusJob):
    """Keys of the verbs that take either a corpus or a premixed folder."""

    mixtures: Path | None = None
    cache: Path | None = field(default_factory=default_cache)

    def __post_init__(self) -> None:
        if (self.corpus is None) == (self.mixtures is None):
            raise ConfigError("Give either corpus= or mixtures=.")
        for key in ("noise", "labels") if self.mixtures is not None else ():
            if getattr(self, key, None) is not None:
                raise ConfigError(
                    f"{key}= goes with corpus=. Premixed sets hold their own, in s1/ and s2/."
                )


@dataclass(frozen=True, kw_only=True)
class NoiseJob(CorpusJob):
    """Keys of ``task=stops``: a folder of noises, and labels if they are not beside the speech."""

    noise: Path | None = None
    labels: Path | None = None
