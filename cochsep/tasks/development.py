"""A task's own score on its development mixtures, by which a training chooses its weights."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from cochsep.corpora.mixing import MixturePlan, fingerprint_of
from cochsep.inference.model import Model
from cochsep.learning.choice import DevelopmentScore
from cochsep.scoring.intervals import FEWEST_MIXTURES, pooled_draws
from cochsep.store.digests import digest
from cochsep.tasks import Task
from cochsep.tasks.scorer import Scorer


def scores_now(scorer: Scorer[Any, Any], model: Model) -> Callable[[], Sequence[Any]]:
    """Make a function that scores the model's current weights, and caches the result."""
    known: dict[str, Sequence[Any]] = {}

    def scores() -> Sequence[Any]:
        if (weights := digest(model.state_dict())) not in known:
            known[weights] = scorer.of_model(model)
        return known[weights]

    return scores


def development_score(
    task: str,
    plans: Sequence[MixturePlan],
    scores: Callable[[], Sequence[Any]],
    name: str | None = None,
) -> DevelopmentScore:
    """Make the score that chooses a network's weights, from a function like ``scores_now``'s.

    ``name`` is a key of the task's summary. By default it is the one that ranks.
    """
    ranking, as_row = Task(task).settings.RANKING, Task(task).scoring.as_row
    key = name or ranking.score

    def measure() -> Tensor:
        rows = [
            as_row(score) | {"speakers": " + ".join(sorted(plan.speakers))}
            for plan, score in zip(plans, scores(), strict=True)
        ]
        draws = pooled_draws(rows, [key], ranking.pooled)[key]
        return draws if len(rows) >= FEWEST_MIXTURES else draws[:1]

    return DevelopmentScore(key, ranking.prefers_higher(key), measure, fingerprint_of(plans))
