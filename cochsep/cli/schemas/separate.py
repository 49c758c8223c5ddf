"""The keys of ``cochsep separate``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from cochsep.cli.schemas.shared import Job
from cochsep.settings.checks import require


@dataclass(frozen=True, kw_only=True)
class SeparateJob(Job):
    """``cochsep separate``. ``save`` is one name or a list of them."""

    input: Path = MISSING
    task: str | None = None
    model: Path | None = None
    channel: int | None = None
    layout: str = "folders"
    format: str = "wav32"
    save: Any = ("audio", "analysis")
    plot: bool = False
    chunk_s: float | None = None
    shard: int = 0
    shards: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.shards >= 1, "shards", self.shards, "at least 1")
        expected = f"from 0 to {self.shards - 1} when shards={self.shards}"
        require(0 <= self.shard < self.shards, "shard", self.shard, expected)
        require((self.channel or 0) >= 0, "channel", self.channel, "0 (the first) or more")

    @property
    def saved(self) -> list[str]:
        """All that is to be written."""
        names = self.save if isinstance(self.save, list | tuple) else [self.save]
        return [*map(str, names), *(["plot"] if self.plot else [])]
