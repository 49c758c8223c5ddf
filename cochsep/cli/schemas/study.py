"""The keys of ``cochsep study``."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cochsep.cli.schemas.shared import CorpusJob, default_cache
from cochsep.study.settings import StudySettings


@dataclass(frozen=True, kw_only=True)
class StudyJob(CorpusJob, StudySettings):
    """``cochsep study``. Without ``test_corpus``, the test speakers come from ``corpus``."""

    test_corpus: Any = None
    cache: Path | None = field(default_factory=default_cache)
    overwrite: bool = False

    @property
    def test_roots(self) -> list[Path]:
        """The test corpus's folders, if there are any."""
        folders = self.test_corpus if isinstance(self.test_corpus, list) else [self.test_corpus]
        return [Path(str(folder)) for folder in folders if folder is not None]
