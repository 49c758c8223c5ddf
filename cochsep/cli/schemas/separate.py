"""The keys of ``cochsep separate``."""

from dataclasses import dataclass
from pathlib import Path

from omegaconf import MISSING

from cochsep.cli.schemas.shared import Job


@dataclass(frozen=True, kw_only=True)
class SeparateJob(Job):
    """``cochsep separate``."""

    input: Path = MISSING
    task: str | None = None
    model: Path | None = None
    plot: bool = False
    chunk_s: float | None = None
    seed: int = 0
