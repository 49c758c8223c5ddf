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

    @property
    def score(self) -> str:
        """The key that ranks."""
        return next(iter(self.higher_is_better))


RANKINGS = {
    "unvoiced": Ranking(
        {"hit_fa": True, "accuracy": True, "output_snr_db": True}, "all-zero mask", "all_zero_mask."
    ),
    "stops": Ranking(
        {"e_m": False, "false_stops_per_minute": False, "p_el": False, "p_nr": False},
        "50 ms metronome",
        "metronome_",
    ),
    "talkers": Ranking({"si_snri_db": True, "stoi": True}, "the mixture", "mixture."),
}
