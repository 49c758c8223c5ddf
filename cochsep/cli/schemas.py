"""The keys of each verb."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from cochsep.errors import ConfigError
from cochsep.settings import MixingSettings, ModelSettings, PitchSettings, parse, require


@dataclass(frozen=True, kw_only=True)
class Job:
    """Keys that every verb has."""

    output: Path = MISSING
    device: str = "auto"


@dataclass(frozen=True, kw_only=True)
class DemoJob(Job):
    """``cochsep demo``."""

    output: Path = Path("demo")
    task: str = "unvoiced"
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class SeparateJob(Job):
    """``cochsep separate``."""

    input: Path = MISSING
    task: str | None = None
    model: Path | None = None
    plot: bool = False
    chunk_s: float = 30.0
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class CorpusJob(Job):
    """Keys of the verbs that read speech: ``corpus`` is a folder or a list of them."""

    corpus: Any = None

    @property
    def roots(self) -> list[Path]:
        """The corpus's folders."""
        folders = self.corpus if isinstance(self.corpus, list) else [self.corpus]
        if self.corpus is None or not folders:
            raise ConfigError("corpus= is required.")
        return [Path(str(folder)) for folder in folders]


@dataclass(frozen=True, kw_only=True)
class MixturesJob(CorpusJob):
    """Keys of the verbs that take either a corpus or a premixed folder."""

    mixtures: Path | None = None

    def __post_init__(self) -> None:
        if (self.corpus is None) == (self.mixtures is None):
            raise ConfigError("Give either corpus= or mixtures=.")


@dataclass(frozen=True, kw_only=True)
class MixJob(CorpusJob):
    """``cochsep mix``."""

    seed: int = 0
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))


@dataclass(frozen=True, kw_only=True)
class EvaluateJob(MixturesJob):
    """``cochsep evaluate``."""

    task: str | None = None
    model: Path | None = None
    estimates: Path | None = None
    pitch: Any = None
    seed: int = 0
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pitch is not None:
            object.__setattr__(self, "pitch", parse(PitchSettings, self.pitch))
        if self.estimates is not None:
            require(self.model is None, "model", self.model, "left out with estimates=")
            require(self.pitch is None, "pitch", "set", "left out with estimates=")


@dataclass(frozen=True, kw_only=True)
class TrainJob(MixturesJob, ModelSettings):
    """``cochsep train``."""

    overwrite: bool = False

    def __post_init__(self) -> None:
        MixturesJob.__post_init__(self)
        ModelSettings.__post_init__(self)


VERBS: dict[str, tuple[type[Job], str]] = {
    "demo": (DemoJob, "separate a bundled mixture of two synthetic voices, and score it"),
    "separate": (SeparateJob, "separate a file, a folder tree or a list of paths"),
    "mix": (MixJob, "write seeded two-talker mixtures with their sources"),
    "train": (TrainJob, "train a model on a corpus or on premixed audio"),
    "evaluate": (EvaluateJob, "score a model, or another system's estimates"),
}
