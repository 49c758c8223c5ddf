"""The keys of ``cochsep evaluate``."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from cochsep.cli.schemas.shared import MixturesJob, NoiseJob
from cochsep.errors import ConfigError
from cochsep.settings import MixingSettings, NoisyMixingSettings, PitchSettings
from cochsep.settings.checks import parse, require


@dataclass(frozen=True, kw_only=True)
class ScoringJob(MixturesJob):
    """Keys of ``cochsep evaluate`` for every task."""

    model: Path | None = None
    estimates: Path | None = None
    seed: int = 0
    mixing: Any = None
    overwrite: bool = False
    allow_heard: bool = False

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
class EvaluateTalkersJob(ScoringJob):
    """``cochsep evaluate task=talkers``. ``speakers`` is a table of their sexes."""

    task: str = "talkers"
    speakers: Path | None = None
    mixing: MixingSettings = field(default_factory=lambda: MixingSettings(count=60))
