"""The keys of ``cochsep cache``."""

from dataclasses import dataclass, field
from pathlib import Path

from cochsep.cli.schemas.shared import default_cache
from cochsep.settings.checks import require


@dataclass(frozen=True, kw_only=True)
class CacheJob:
    """``cochsep cache``. ``clear`` deletes the entries that no job has used for ``unused_days``."""

    cache: Path = field(default_factory=default_cache)
    clear: bool = False
    unused_days: float = 0.0

    def __post_init__(self) -> None:
        require(self.unused_days >= 0, "unused_days", self.unused_days, "at least 0")
