"""The keys of ``cochsep train``."""

from dataclasses import dataclass, replace
from pathlib import Path

from cochsep.cli.schemas.shared import MixturesJob, NoiseJob
from cochsep.settings.checks import require
from cochsep.tasks.stops.settings import StopsSettings
from cochsep.tasks.talkers.settings import TalkersChoices
from cochsep.tasks.unvoiced.settings import UnvoicedSettings


@dataclass(frozen=True, kw_only=True)
class TrainJob(MixturesJob, UnvoicedSettings):
    """``cochsep train``. ``shards`` jobs, numbered by ``shard``, can divide the channels."""

    overwrite: bool = False
    shards: int = 1
    shard: int | None = None

    def __post_init__(self) -> None:
        MixturesJob.__post_init__(self)
        UnvoicedSettings.__post_init__(self)
        require(self.shards >= 1, "shards", self.shards, "at least 1")
        fits = self.shards == 1 if self.shard is None else 0 <= self.shard < self.shards
        require(
            fits, "shard", self.shard, f"from 0 to {self.shards - 1}, with shards={self.shards}"
        )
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


@dataclass(frozen=True, kw_only=True)
class TrainTalkersJob(MixturesJob, TalkersChoices):
    """``cochsep train task=talkers``. ``unvoiced`` is the model to build on."""

    unvoiced: Path | None = None
    speakers: Path | None = None
    overwrite: bool = False

    def __post_init__(self) -> None:
        MixturesJob.__post_init__(self)
        TalkersChoices.__post_init__(self)
