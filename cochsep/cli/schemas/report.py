"""The keys of ``cochsep report``."""

from dataclasses import dataclass
from pathlib import Path

from omegaconf import MISSING


@dataclass(frozen=True, kw_only=True)
class ReportJob:
    """``cochsep report``. ``output`` defaults to ``input``, and ``by`` to the task's own score."""

    input: Path = MISSING
    output: Path | None = None
    by: str | None = None
