"""The keys of each verb."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from cochsep.errors import ConfigError
from cochsep.settings import (
    MixingSettings,
    NoisyMixingSettings,
    PitchSettings,
    StopsSettings,
    UnvoicedSettings,
)
from cochsep.settings.checks import parse, require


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
    chunk_s: float | None = None
    seed: int = 0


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


@dataclass(frozen=True, kw_only=True)
class MixJob(CorpusJob):
    """``cochsep mix``."""

    task: str = "unvoiced"
    seed: int = 0
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))


@dataclass(frozen=True, kw_only=True)
class MixStopsJob(NoiseJob):
    """``cochsep mix task=stops``."""

    task: str = "stops"
    seed: int = 0
    mixing: NoisyMixingSettings = field(default_factory=NoisyMixingSettings)


@dataclass(frozen=True, kw_only=True)
class ScoringJob(MixturesJob):
    """Keys of ``cochsep evaluate`` for every task."""

    model: Path | None = None
    estimates: Path | None = None
    seed: int = 0
    mixing: Any = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        default = next(key.default_factory for key in fields(self) if key.name == "mixing")
        if self.mixtures is not None and callable(default) and self.mixing != default():
            raise ConfigError(
                "mixing.* goes with corpus=. A premixed set is scored whole, as it is."
            )
        if self.estimates is not None:
            require(self.model is None, "model", self.model, "left out with estimates=")


@dataclass(frozen=True, kw_only=True)
class EvaluateJob(ScoringJob):
    """``cochsep evaluate``. ``pitch`` replaces the model's tracker."""

    task: str = "unvoiced"
    pitch: Any = None
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pitch is not None:
            require(self.estimates is None, "pitch", "set", "left out with estimates=")
            whole = isinstance(self.pitch, dict) and "salience" in self.pitch
            require(whole, "pitch", self.pitch, "chosen first: pitch=network or pitch=correlogram")
            object.__setattr__(self, "pitch", parse(PitchSettings, self.pitch))


@dataclass(frozen=True, kw_only=True)
class EvaluateStopsJob(ScoringJob, NoiseJob):
    """``cochsep evaluate task=stops``."""

    task: str = "stops"
    mixing: NoisyMixingSettings = field(default_factory=NoisyMixingSettings)


@dataclass(frozen=True, kw_only=True)
class TrainJob(MixturesJob, UnvoicedSettings):
    """``cochsep train``."""

    overwrite: bool = False

    def __post_init__(self) -> None:
        MixturesJob.__post_init__(self)
        UnvoicedSettings.__post_init__(self)
        if self.mixtures is not None:
            snr_db = self.mixing.snr_db
            require(snr_db == 0, "mixing.snr_db", snr_db, "left out with mixtures=")
            object.__setattr__(self, "mixing", replace(self.mixing, augment=0.0))


@dataclass(frozen=True, kw_only=True)
class TrainStopsJob(MixturesJob, NoiseJob, StopsSettings):
    """``cochsep train task=stops``."""

    overwrite: bool = False

    def __post_init__(self) -> None:
        MixturesJob.__post_init__(self)
        StopsSettings.__post_init__(self)


VERBS = {
    "demo": "separate a bundled mixture of two synthetic voices, and score it",
    "separate": "separate a file, a folder tree or a list of paths",
    "mix": "write seeded mixtures with their sources",
    "train": "train a model",
    "evaluate": "score a model, or another system's estimates",
}

SCHEMAS: dict[str, dict[str, type[Job]]] = {
    "unvoiced": {
        "demo": DemoJob,
        "separate": SeparateJob,
        "mix": MixJob,
        "train": TrainJob,
        "evaluate": EvaluateJob,
    },
    "stops": {
        "demo": DemoJob,
        "separate": SeparateJob,
        "mix": MixStopsJob,
        "train": TrainStopsJob,
        "evaluate": EvaluateStopsJob,
    },
}
