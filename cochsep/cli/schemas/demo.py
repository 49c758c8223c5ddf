"""The keys of ``cochsep demo``."""

from dataclasses import dataclass
from pathlib import Path

from cochsep.cli.schemas.shared import Job


@dataclass(frozen=True, kw_only=True)
class DemoJob(Job):
    """``cochsep demo``."""

    output: Path = Path("demo")
    task: str = "unvoiced"
    seed: int = 0
