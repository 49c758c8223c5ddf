"""Each verb's own keys. A task adds its data and, for training, its settings."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from cochsep.settings.checks import require
from cochsep.settings.extraction import FeatureBank
from cochsep.settings.features import DEFAULT_EXTRACTED, extracted_names
from cochsep.settings.keys import key, no_effect


def default_cache() -> Path:
    """Give ``COCHSEP_CACHE``, or else ``cochsep`` in the user's cache folder."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "cochsep")
    # Unlike Path's, this does not raise for a user with no home.
    return Path(os.path.expanduser(os.environ.get("COCHSEP_CACHE") or base))  # noqa: PTH111


@dataclass(frozen=True, kw_only=True)
class Writing:
    """The keys of every verb that writes a folder. ``overwrite`` allows replacing any file."""

    output: Path = key(MISSING, "circumstance")
    overwrite: bool = key(False, "circumstance")


@dataclass(frozen=True, kw_only=True)
class Computing(Writing):
    """The keys of every verb that runs a model."""

    device: str = key("auto", "circumstance")


@dataclass(frozen=True, kw_only=True)
class TrainKeys(Computing):
    """``cochsep train`` and ``cochsep study``."""

    cache: Path | None = key(role="circumstance", factory=default_cache)


@dataclass(frozen=True, kw_only=True)
class EvaluateKeys(TrainKeys):
    """``cochsep evaluate``. Without ``model``, it scores the bundled model of ``recipe``."""

    task: str = MISSING
    recipe: str | None = None
    model: Path | None = key(role="system")
    metrics: Any = ()
    """Names, or mappings with a ``_target_``; one, or a list of them."""
    allow_heard: bool = key(False, "circumstance")


@dataclass(frozen=True, kw_only=True)
class MixKeys(Writing):
    """``cochsep mix``."""

    cache: Path | None = key(role="circumstance", factory=default_cache)
    task: str = MISSING


@dataclass(frozen=True, kw_only=True)
class DemoKeys(Computing):
    """``cochsep demo``. Without ``model``, it runs the bundled model of ``recipe``."""

    output: Path = key(Path("demo"), "circumstance")
    task: str = MISSING
    recipe: str | None = None
    model: Path | None = key(role="system")
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class DatasetKeys(Computing):
    """The keys of every verb that takes a model through audio files."""

    input: Path = MISSING
    recipe: str | None = None
    model: Path | None = key(role="system")
    channel: int | None = None
    track: int | None = None
    column: str | None = None
    chunk_s: float | None = None
    shard: int = key(0, "circumstance")
    shards: int = key(1, "circumstance")

    def __post_init__(self) -> None:
        require_shard(self.shard, self.shards)
        require((self.channel or 0) >= 0, "channel", self.channel, "0 (the first) or more")
        require((self.track or 0) >= 0, "track", self.track, "0 (the first) or more")


@dataclass(frozen=True, kw_only=True)
class FeaturesKeys(DatasetKeys):
    """``cochsep features``. ``recipe`` or ``model`` names the model that tracks the pitch."""

    features: Any = DEFAULT_EXTRACTED
    bank: FeatureBank = key(factory=FeatureBank)
    coefficients: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "features", extracted_names(self.features))


@dataclass(frozen=True, kw_only=True)
class SeparateKeys(DatasetKeys):
    """``cochsep separate``. ``save`` and ``manifests`` are one name or a list of them."""

    task: str = MISSING
    layout: str = "folders"
    format: str = "wav32"
    save: Any = ("audio", "analysis")
    plot: bool = False
    manifests: Any = ()
    talkers: int | None = None
    max_attenuation_db: float | None = None

    @property
    def saved(self) -> list[str]:
        """All that is to be written."""
        return [*_names(self.save), *(["plot"] if self.plot else [])]

    @property
    def toolkits(self) -> list[str]:
        """The toolkits, such as Kaldi, that get manifests of the results."""
        return [name.lower() for name in _names(self.manifests or ())]


def _names(value: Any) -> list[str]:
    return list(map(str, value if isinstance(value, list | tuple) else [value]))


@dataclass(frozen=True, kw_only=True)
class ReportKeys:
    """``cochsep report``. ``output`` defaults to ``input``, and ``by`` to the task's own score."""

    input: Path = MISSING
    output: Path | None = key(role="circumstance")
    overwrite: bool = key(False, "circumstance")
    by: str | None = None


@dataclass(frozen=True, kw_only=True)
class CacheKeys:
    """``cochsep cache``. ``clear`` deletes the entries that no job has used for ``unused_days``."""

    cache: Path = key(role="circumstance", factory=default_cache)
    clear: bool = False
    unused_days: float = 0.0

    def __post_init__(self) -> None:
        require(self.unused_days >= 0, "unused_days", self.unused_days, "at least 0")

    @property
    def unused(self) -> dict[str, str]:
        """See ``no_effect``."""
        return no_effect("without clear=true", "unused_days", when=not self.clear)


def require_shard(shard: int | None, shards: int) -> None:
    """Refuse a shard number that is out of range. It may be left out only if ``shards`` is 1."""
    require(shards >= 1, "shards", shards, "at least 1")
    fits = shards == 1 if shard is None else 0 <= shard < shards
    require(fits, "shard", shard, f"from 0 to {shards - 1} when shards={shards}")
