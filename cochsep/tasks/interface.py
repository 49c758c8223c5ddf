"""What the four modules of a task must offer."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.mixing import Mixture, MixturePlan
from cochsep.inference.model import Model, Parts
from cochsep.inference.separation import Separation
from cochsep.scoring.ranking import Ranking
from cochsep.scoring.tables import TextTable
from cochsep.settings import TaskSettings
from cochsep.settings.data import Data as SharedData
from cochsep.store.cache import Cache
from cochsep.store.folder import Folder
from cochsep.tasks.scorer import Scorer as SharedScorer


class Workspace(NamedTuple):
    """Where a model is fitted."""

    folder: Folder
    """The model's folder. Write any file that users will see through its ``writing``."""
    device: torch.device
    cache: Cache
    until_written: ExitStack
    """Holds what must last until the model is on disk, such as a lock."""
    corpus_check: CorpusCheck
    """Checks the recordings, and notes those that are left out."""

    @property
    def output(self) -> Path:
        """The model's folder, for checkpoints."""
        return self.folder.path


class Fitted(NamedTuple):
    """A model to be stored."""

    settings: TaskSettings
    parts: Parts
    record: Mapping[str, Any]
    """For its card. ``data`` gives what each stage heard, from ``describe_mixtures``,
    ``TrainingData.describe`` or ``describe_noises``. One stage is named ``development``."""
    development: Sequence[MixturePlan] = ()
    """The development mixtures, if there are any."""
    scores: Sequence[Any] = ()
    """The ``Scorer``'s score of each."""


class Demo(NamedTuple):
    """A mixture that needs no data, and how to score a result on it."""

    title: str
    mixture: Mixture
    score: Callable[[Separation], Any]
    truth: Callable[[Separation], Separation]
    """See ``Scorer.truth``."""


class SettingsModule(Protocol):
    """``settings.py``, which imports no torch."""

    Settings: type[TaskSettings]
    """All that determines a model, apart from its data."""
    Data: type[SharedData]
    """The keys that name its recordings, and that make its test mixtures."""
    RANKING: Ranking


class ModelModule(Protocol):
    """``model.py``."""

    def load(self, settings: Any, parts: Parts) -> Model:
        """Rebuild a model on the CPU from what its ``parts`` gave."""


class TrainingModule(Protocol):
    """``training.py``."""

    def fit(self, settings: Any, data: Any, workspace: Workspace) -> Fitted | None:
        """Fit a model, or give None if another shard will finish it."""


class ScoringModule(Protocol):
    """``scoring.py``. A score is whatever its ``Scorer`` gives for one mixture.

    It may also have ``scored_as(data)``, which names another task if the data allows only that
    one's scores.
    """

    Scorer: type[SharedScorer[Any, Any]]

    def mixtures(self, data: Any, corpus_check: CorpusCheck) -> Sequence[MixturePlan]:
        """Plan the test mixtures, or list the stored ones."""

    def write_mixtures(self, folder: Folder, plans: Sequence[Any]) -> None:
        """Store test mixtures, so that ``mixtures=`` reads them."""

    def demo(self, bank: GammatoneBank, seed: int) -> Demo:
        """Make the demo's mixture."""

    def as_row(self, score: Any) -> dict[str, Any]:
        """Give a mixture's row of ``scores.csv``."""

    def summarise(self, scores: Sequence[Any]) -> dict[str, Any]:
        """Give the scores of a set, with those that ``RANKING`` names and their baselines."""

    def tables(self, summary: Mapping[str, Any]) -> Sequence[TextTable]:
        """Lay a summary out, for the terminal, the page and LaTeX."""

    def draw(self, folder: Path, scores: Sequence[Any], bank: GammatoneBank) -> None:
        """Write any figures."""
