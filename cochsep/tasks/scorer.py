"""The one loop that scores a model, or another system's files, on a set of mixtures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from inspect import getmembers
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.corpus import file_of
from cochsep.corpora.mixing import Mixture, MixturePlan
from cochsep.errors import CorpusError, DependencyError
from cochsep.formats.decoding import AudioFile
from cochsep.inference.chunks import in_groups
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation
from cochsep.inference.streaming import separate_each
from cochsep.pitch.praat import reference_pitch
from cochsep.runtime.gpu_server import GpuServer
from cochsep.runtime.progress import progress
from cochsep.scoring.estimates import Estimates
from cochsep.scoring.extra_metrics import NARROWBAND_RATE, Metrics
from cochsep.scoring.timing import Timing, delay_samples, milliseconds, summarise_timing
from cochsep.settings.data import Data
from cochsep.store.cache import Cache

Plan = TypeVar("Plan", bound=MixturePlan)
Score = TypeVar("Score")
_Columns = dict[str, float | None]
_Metrics = Callable[[Tensor, Tensor, Tensor], _Columns]

_WORKERS_GROUP = 10  # Mixtures in a worker's group: few, so that a hundred keep every worker busy.


class _Scored(NamedTuple, Generic[Score]):
    score: Score
    columns: _Columns
    timing: Timing | None


def _is_narrowband(plans: Sequence[MixturePlan]) -> bool:
    """Say whether all the speech of a set was stored at 8 kHz."""
    for source in (source for plan in plans for source in plan.sources if not source.is_noise):
        if isinstance(source.sound, Tensor):
            return False
        with AudioFile(file_of(source.sound)) as file:
            if file.sample_rate > NARROWBAND_RATE:
                return False
    return True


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
        self._pesq_mode: str | None = None
        self._timings: list[Timing] = []

    @abstractmethod
    def of_result(self, plan: Plan, mixture: Mixture, result: Separation) -> Score:
        """Score one mixture's result at 16 kHz."""

    @abstractmethod
    def read_result(self, plan: Plan, mixture: Mixture, estimates: Estimates) -> Separation:
        """Read what another system wrote for one mixture."""

    def truth(self, plan: Plan, mixture: Mixture, result: Separation) -> Separation:
        """Give the result that would be ideal: references, and any masks, pitch and events.

        By default, the mixture's sources are the references of the result's, in their order.
        """
        names = [name for name in result.sources if name != "rest"]
        return Separation(dict(zip(names, mixture.sources, strict=False)))

    def references(self, plan: Plan, mixture: Mixture, result: Separation) -> dict[str, Tensor]:
        """Give the ``truth``'s sources. A task may skip the work that its masks need."""
        return self.truth(plan, mixture, result).sources

    def given_pitch(self, mixtures: Sequence[Mixture]) -> list[Tensor] | None:
        """Give the pitch that replaces the model's own, if any does."""
        return None

    def of_model(self, model: Model) -> list[Score]:
        """Separate and score every mixture."""
        return [one.score for one in self._all(model, None)]

    def of_system(
        self, system: Model | Estimates, metrics: Metrics
    ) -> tuple[list[Score], list[dict[str, float | None]]]:
        """Score every mixture, and give each one's columns from ``metrics``, if there are any."""
        if isinstance(system, Model) and not metrics:
            return self.of_model(system), []
        if metrics.pesq_mode and _is_narrowband(self.plans):
            metrics = metrics.narrowband()
        scored = self._all(system, metrics)
        self._pesq_mode = metrics.pesq_mode
        self._timings = [one.timing for one in scored if one.timing]
        return [one.score for one in scored], [one.columns for one in scored if metrics]

    def add_conditions(self, summary: dict[str, Any], rows: Sequence[dict[str, Any]]) -> None:
        """Add what ``of_system`` found beside the scores: the kind of PESQ, and the timing."""
        if self._pesq_mode:
            for record in (summary, *rows):
                record["pesq_mode"] = self._pesq_mode
        if timing := summarise_timing(self._timings):
            summary["timing"] = timing
            for row, one in zip(rows, self._timings, strict=True):
                row |= one._asdict()

    def _all(self, system: Model | Estimates, metrics: Metrics | None) -> list[_Scored[Score]]:
        """Score every mixture. A GPU only runs the model, and workers do all the rest."""
        server = GpuServer(self.bank.taps.device)
        if not server.size or not self.plans:
            return [self._one(system, metrics, *case) for case in self.cases(system)]
        on_host = type(self)(deepcopy(self.bank).cpu(), self.plans, self.data)
        if isinstance(system, Model):
            system = system.for_workers(server, lambda result: replace(result, decisions={}))
        measure: _Metrics | None = metrics
        if metrics and metrics.code:  # A user's metric may need the GPU, which workers cannot use.
            measure = server.remote(lambda *signals: metrics(*(part.cpu() for part in signals)))

        def work(group: Sequence[int]) -> Iterator[tuple[int, _Scored[Score]]]:
            cases = on_host.cases(system, [self.plans[place] for place in group])
            for place, case in zip(group, cases, strict=True):
                yield place, on_host._one(system, measure, *case)

        # Before forking, fill the cached properties and score another system's first mixture, so
        # that all workers share what those set up.
        for name, _ in getmembers(type(self), lambda one: isinstance(one, cached_property)):
            getattr(on_host, name)
        first = list(work([0])) if isinstance(system, Estimates) else []
        others = in_groups(range(len(first), len(self.plans)), _WORKERS_GROUP)
        with server.at_work(work, others) as results:
            scored = dict(progress(chain(first, results), "Scoring", len(self.plans)))
        return [scored[place] for place in range(len(self.plans))]

    def _one(
        self,
        system: Model | Estimates,
        metrics: _Metrics | None,
        plan: Plan,
        mixture: Mixture,
        result: Separation,
    ) -> _Scored[Score]:
        score, columns, timing = self.of_result(plan, mixture, result), _Columns(), None
        is_needed = metrics or (isinstance(system, Estimates) and result.sources)
        references = self.references(plan, mixture, result) if is_needed else {}
        if metrics and (missing := references.keys() - result.sources.keys()):
            raise CorpusError(f"metrics= needs audio, and {plan.id} has no {min(missing)}.")
        pairs = [(result.sources[n], one) for n, one in references.items() if n in result.sources]
        signals = [torch.stack(side).cpu() for side in zip(*pairs, strict=True)]
        if metrics:
            columns = metrics(signals[0], signals[1], mixture.waveform)
        if isinstance(system, Estimates):
            delay = delay_samples(*signals) if signals else 0
            timing = Timing(milliseconds(delay), milliseconds(system.padding(plan.id)))
        return _Scored(score, columns, timing)

    def cases(
        self, system: Model | Estimates, plans: Sequence[Plan] | None = None
    ) -> Iterator[tuple[Plan, Mixture, Separation]]:
        """Yield each mixture, or each of ``plans``, with the system's result."""
        if plans is None:
            yield from progress(self.cases(system, self.plans), "Scoring", len(self.plans))
            return
        for group in in_groups(plans):
            mixtures = [plan.load() for plan in group]
            if isinstance(system, Estimates):
                pairs = zip(group, mixtures, strict=True)
                results = [self.read_result(plan, mixture, system) for plan, mixture in pairs]
            else:
                waveforms = [mixture.waveform.to(system.device) for mixture in mixtures]
                results = separate_each(system, waveforms, SAMPLE_RATE, self.given_pitch(mixtures))
            yield from zip(group, mixtures, results, strict=True)


def with_true_pitch(truth: Separation) -> Separation:
    """Add the pitch of a truth's sources, if Praat is installed."""
    with suppress(DependencyError):
        return replace(truth, pitch_hz=torch.stack([*map(reference_pitch, truth.sources.values())]))
    return truth
