"""Choose the step whose weights a training keeps."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cochsep.scoring.intervals import limits
from cochsep.scoring.metrics import finite


class DevelopmentScore(NamedTuple):
    """The score that chooses among checkpoints, measured on held-out speakers."""

    name: str
    higher_is_better: bool
    measure: Callable[[], Tensor]
    """Scores the network's current weights. It returns the score, then any bootstrap draws of it.

    Every call uses the same resampling, so the difference of two calls is a paired comparison.
    """
    depends_on: object = None
    """The examples, in a form that has a ``digest``."""


class Choice:
    """The best weights so far, and the scores of the starting, the best and the latest ones.

    When a network is adapted, its starting weights are scored too and the best weights are kept, so
    training cannot lower the score. A new network keeps its last weights, unless earlier ones are
    better by two standard errors: the best of many noisy scores is often best only by chance.
    """

    def __init__(self, score: DevelopmentScore, state: Mapping[str, Tensor]) -> None:
        """``state`` is empty, or comes from the method ``state`` by way of a checkpoint."""
        self.score, self._sign = score, 1 if score.higher_is_better else -1
        self._state = dict(state)

    def state(self) -> dict[str, Tensor]:
        """Give the scores and the best weights, for a checkpoint."""
        return self._state

    def offer(self, step: int, weights: Mapping[str, Tensor]) -> float:
        """Score the network's current ``weights``, and keep them if they are the best so far."""
        draws, state = self.score.measure().cpu(), self._state
        state["last"] = draws
        if step == 0:
            state["start"] = draws.clone()
        best = float(state["best"][0]) if "best" in state else math.nan
        if (
            math.isnan(best) or self._sign * (float(draws[0]) - best) > 0
        ):  # A tie keeps the earlier.
            state |= {"best": draws.clone(), "step": torch.tensor(step)}
            state |= {f"weights.{name}": value.clone() for name, value in weights.items()}
        return float(draws[0])

    def kept_step(self, last_step: int) -> int:
        """Give the step whose weights are kept if the training ends at ``last_step``."""
        state = self._state
        if not state:
            return last_step
        lead = self._sign * (state["best"] - state["last"])
        is_clear = "start" in state or len(lead) == 1 or lead[0] > 2 * lead[1:].std()
        return int(state["step"]) if is_clear else last_step

    def best_weights(self) -> dict[str, Tensor]:
        """Give the weights that scored best."""
        named = (item for item in self._state.items() if item[0].startswith("weights."))
        return {name.removeprefix("weights."): value for name, value in named}

    def record(self, steps: int) -> dict[str, Any]:
        """Describe the choice for a model's card."""
        state, step = self._state, self.kept_step(steps)
        record: dict[str, Any] = {"step": step, "steps": steps}
        if not state:
            return record
        kept = state["best" if step == int(state["step"]) else "last"]
        record |= {"by": self.score.name, "score": finite(float(kept[0]))}
        return record | (paired_gain(kept, state["start"], self._sign) if "start" in state else {})


def paired_gain(kept: Tensor, start: Tensor, sign: int) -> dict[str, Any]:
    """Compare two results of one ``measure``. ``sign`` is -1 if lower is better."""
    gain = sign * (kept - start) + 0.0
    return {
        "starting_score": finite(float(start[0])),
        "gain": finite(float(gain[0])),
        "gain_interval": limits(gain) if len(gain) > 1 else None,
    }
