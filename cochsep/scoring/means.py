"""Means of scores that some mixtures lack, each reported with the number of mixtures in it."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

_COUNT = "mixtures_with_"


def defined_mean(values: Iterable[float]) -> float:
    """Average the finite values, or give NaN. A summary must also hold their ``defined_count``."""
    return fmean([value for value in values if math.isfinite(value)] or [math.nan])


def defined_count(score: str, values: Iterable[float]) -> dict[str, int]:
    """Give a summary's entry ``mixtures_with_<score>``."""
    return {_COUNT + score: sum(map(math.isfinite, values))}


def undefined_notes(summary: Mapping[str, Any]) -> list[str]:
    """Say which of a summary's means are over only some of its mixtures."""
    total = summary["mixtures"]
    return [
        f"{key.removeprefix(_COUNT).upper().replace('_', '-')} is undefined for {total - count} of "
        f"{total} mixtures, which its means leave out."
        for key, count in summary.items()
        if key.startswith(_COUNT) and count < total
    ]
