"""Which scores rank each task's models. Nothing here imports torch."""

from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

Pool = Callable[[Mapping[str, Any]], Any]
"""Gives a score from the sums of the columns of ``scores.csv``."""


class Ranking(NamedTuple):
    """The scores that a report shows."""

    higher_is_better: dict[str, bool]
    """Each score's direction. A job returns the first score, which usually ranks a sweep too."""
    baseline: str
    """The name of the trivial baseline."""
    baseline_prefix: str
    """What comes before a score's key to give the baseline's, with a dot for a nested summary."""
    depends_on_bank: bool = False
    """Whether the reference depends on the filterbank, so that banks cannot be compared."""
    pooled: Mapping[str, Pool] = MappingProxyType({})
    """The scores that get intervals and are not means over the mixtures."""
    averaged: tuple[str, ...] = ()
    """Further means that get intervals, besides those that rank."""
    split: str | None = None
    """The column whose values, rounded, divide the mixtures into a summary's ``groups``."""
    groups: str | None = None
    """The key of that list in a summary."""
    errors: tuple[str, ...] = ()
    """Further scores for which lower is better. Higher is better for any that is not listed."""
    score_of_keys: Mapping[str, str] = MappingProxyType({})
    """For each key that cannot change the first score, the one that ranks a sweep over it."""

    @property
    def score(self) -> str:
        """The name of the score that ranks."""
        return next(iter(self.higher_is_better))

    def score_for(self, swept: Collection[str]) -> str:
        """Choose a score that these keys can change. A listed key stands for those below it."""
        for name, score in self.score_of_keys.items():
            if any(f"{key}.".startswith(f"{name}.") for key in swept):
                return score
        return self.score

    def prefers_higher(self, score: str) -> bool:
        """Say whether more of a score is better."""
        name = score.rpartition(".")[2]
        return self.higher_is_better.get(name, name not in self.errors)
