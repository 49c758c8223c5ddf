"""The one loop that scores a model, or another system's files, on a set of mixtures."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.mixing import Mixture, MixturePlan
from cochsep.inference.chunks import in_groups
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation
from cochsep.inference.streaming import separate_each
from cochsep.progress import progress
from cochsep.scoring.estimates import Estimates
from cochsep.settings.data import Data
from cochsep.store.cache import Cache

Plan = TypeVar("Plan", bound=MixturePlan)
Score = TypeVar("Score")


class Scorer(ABC, Generic[Plan, Score]):
    """Scores one set of mixtures. A task says how to score a single one.

    Attributes:
        bank: The filterbank that masks refer to, on the device to score on.
        plans: The mixtures.
        data: The job's keys, if there is a job.
        cache: Where a task may keep what it computes.
    """

    def __init__(
        self,
        bank: GammatoneBank,
        plans: Sequence[Plan],
        data: Data | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.bank, self.plans, self.data, self.cache = bank, plans, data, cache

    @abstractmethod
    def of_result(self, plan: Plan, mixture: Mixture, result: Separation) -> Score:
        """Score one mixture's result at 16 kHz."""

    @abstractmethod
    def of_files(self, plan: Plan, mixture: Mixture, estimates: Estimates) -> Score:
        """Score what another system wrote for one mixture."""

    def of_model(self, model: Model) -> list[Score]:
        """Separate and score every mixture."""
        return list(progress(self._separated(model, self.plans), "Scoring", len(self.plans)))

    def of_folder(self, folder: Path) -> list[Score]:
        """Score every mixture's files."""
        estimates = Estimates(folder)
        return [self.of_files(p, p.load(), estimates) for p in progress(self.plans, "Scoring")]

    def given_pitch(self, mixtures: Sequence[Mixture]) -> list[Tensor] | None:
        """Give the pitch that replaces the model's own, if any does."""
        return None

    def _separated(self, model: Model, plans: Sequence[Plan]) -> Iterator[Score]:
        for group in in_groups(plans):
            mixtures = [plan.load() for plan in group]
            waveforms = [mixture.waveform.to(model.device) for mixture in mixtures]
            results = separate_each(model, waveforms, SAMPLE_RATE, self.given_pitch(mixtures))
            yield from map(self.of_result, group, mixtures, results)
