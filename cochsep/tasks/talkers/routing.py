"""A hidden Markov model of who is on each of the two tracks, from one stretch to the next."""

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK = 12  # In stretches, each about a word. A state has almost no effect beyond this many.


def posteriors(scores: Tensor, change_costs: Tensor) -> Tensor:
    """Run the forward-backward algorithm on overlapping blocks of stretches, all at once.

    Each stretch is decided with at least ``_BLOCK`` others on either side, so the number of steps
    does not grow with the recording.

    Args:
        scores: The log likelihood of each pair of people, one on the first track and one on the
            second: ``(stretches, people, people)``.
        change_costs: The cost in log probability if a track changes to another person at the start
            of a stretch, ``(stretches, 2)``.

    Returns:
        Each pair's probability, shaped like ``scores``.
    """
    count = len(scores)
    ends = (_BLOCK, _BLOCK + -count % _BLOCK)
    # The floor keeps every product above zero in single precision.
    odds = (scores - scores.amax((1, 2), keepdim=True)).clamp_min(-40).exp()
    odds = F.pad(odds, (0, 0, 0, 0, *ends), value=1.0)
    changes = F.pad((-change_costs).exp(), (0, 0, *ends), value=1.0)
    before, after = _predict(
        torch.stack([odds, odds.flip(0)]), torch.stack([changes.roll(-1, 0), changes.flip(0)])
    )
    belief: Tensor = (before * after.flip(0) * odds[_BLOCK:-_BLOCK])[:count]
    return belief / belief.sum((1, 2), keepdim=True)


def _predict(odds: Tensor, changes: Tensor) -> Tensor:
    """Give each stretch's prior from those before it. The first and last block are only context."""
    state = torch.ones_like(odds[:, : -2 * _BLOCK : _BLOCK])
    priors = []
    for step in range(2 * _BLOCK):
        if step >= _BLOCK:
            priors.append(state)
        now = slice(step, step + odds.shape[1] - 2 * _BLOCK, _BLOCK)
        state = state * odds[:, now]
        state = state / state.sum((2, 3), keepdim=True)
        for axis, change in enumerate(changes[:, now, :, None, None].unbind(2), 2):
            state = state.lerp(state.sum(axis, keepdim=True), change)
    return torch.stack(priors, 2).flatten(1, 2)
