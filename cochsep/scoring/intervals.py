"""Bootstrap confidence intervals.

The same groups and seed give the same draws, so two systems can be compared in pairs.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cochsep.scoring.ranking import Pool

DRAWS = 2000
FEWEST_MIXTURES = 10
"""With fewer, the bootstrap's intervals are far too narrow, so none is given."""
_WEIGHTS_AT_ONCE = 2**22


class Interval(NamedTuple):
    """A value and its 95 % limits. They are NaN where a score is not defined."""

    value: Tensor
    low: Tensor
    high: Tensor


def _weights(groups: Sequence[Hashable], seed: int) -> Iterator[Tensor]:
    numbers: dict[Hashable, int] = {}
    group = torch.tensor([numbers.setdefault(name, len(numbers)) for name in groups])
    members, sizes = group.argsort(stable=True), group.bincount()
    starts, generator = sizes.cumsum(0) - sizes, torch.Generator().manual_seed(seed)
    yield torch.ones(1, len(group), dtype=torch.float64)
    for block in torch.arange(DRAWS).split(max(1, _WEIGHTS_AT_ONCE // len(group))):
        chosen = torch.randint(len(sizes), (len(block) * len(sizes),), generator=generator)
        turn = torch.repeat_interleave(sizes[chosen])
        place = torch.randint(2**62, turn.shape, generator=generator) % sizes[chosen[turn]]
        taken = turn // len(sizes) * len(group) + members[starts[chosen[turn]] + place]
        yield taken.bincount(minlength=len(block) * len(group)).view(len(block), -1).double()


def resample(groups: Sequence[Hashable], seed: int) -> Tensor:
    """Draw groups, then members of each group drawn; count how often each item is taken.

    Mixtures of the same speakers are not independent, so speakers must be drawn as well.

    Returns:
        float64 ``(1 + draws, items)``. The first row takes every item once.
    """
    return torch.cat(list(_weights(groups, seed)))


def interval(values: Tensor) -> Interval:
    """Take the value from the first row, and the limits from the others' percentiles."""
    return Interval(values[0], *values[1:].nanquantile(values.new_tensor([0.025, 0.975]), 0))


def limits(values: Tensor) -> list[float] | None:
    """Give an ``interval``'s limits as JSON can hold them."""
    ends = [float(end) for end in interval(values)[1:]]
    return ends if all(map(math.isfinite, ends)) else None


def pooled_draws(
    rows: Sequence[Mapping[str, Any]], scores: Iterable[str], pools: Mapping[str, Pool]
) -> dict[str, Tensor]:
    """Give each score on the rows of ``scores.csv``, and then on each draw: ``(1 + draws,)``.

    ``pools`` says how to compute a score from the columns' sums. Any other score is the mean of its
    column. Rows are grouped by their ``speakers``.
    """
    columns = [name for name in rows[0] if not any(isinstance(row[name], str) for row in rows)]
    table = [[math.nan if row[name] is None else row[name] for name in columns] for row in rows]
    values = torch.tensor(table, dtype=torch.float64)
    values = torch.cat([values.nan_to_num(0, 0, 0), values.isfinite()], 1)
    groups = [row.get("speakers") or place for place, row in enumerate(rows)]
    drawn = torch.cat([weights @ values for weights in _weights(groups, 0)])
    sums, counts = (dict(zip(columns, half, strict=True)) for half in drawn.T.chunk(2))
    return {s: pools[s](sums) if s in pools else sums[s] / counts[s] for s in scores}
