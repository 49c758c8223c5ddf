"""Which scores rank each task's models. Nothing here imports torch."""

from typing import NamedTuple


class Ranking(NamedTuple):
    """The scores that a report shows."""

    higher_is_better: dict[str, bool]
    """For each key of a summary. The first ranks a sweep, and is what a job returns."""
    baseline: str
    """The name of the trivial baseline."""
    baseline_prefix: str
    """What comes before a score's key to give the baseline's, with a dot for a nested summary."""
    depends_on_bank: bool = False
    """Whether the reference is made of a model's channels, so that banks cannot be compared."""

    @property
    def score(self) -> str:
        """The key that ranks."""
        return next(iter(self.higher_is_better))
