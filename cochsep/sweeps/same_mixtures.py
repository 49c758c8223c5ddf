"""Tell which evaluations were scored on the same mixtures, whatever release or keys made them."""

import csv
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from cochsep.store.files import SCORES_TABLE
from cochsep.sweeps.names import below
from cochsep.sweeps.results import UNUSED, SweepJob
from cochsep.tasks import Task

_ROUNDING = 1e-4  # Devices differ by less in a score of the unprocessed mixtures.


class _Evidence(NamedTuple):
    """What an evaluation's files say of its mixtures."""

    bank: dict[str, Any]
    """The filterbank, where the ideal mask depends on it."""
    size: int | None
    ids: list[str] | None
    drawing: dict[str, Any]
    """The seed and the ``mixing`` keys that were used."""
    source: object
    """The recordings' fingerprint, and the keys that say how they are read."""
    unprocessed: dict[str, float]
    """The scores that no model changes: those of the baseline and of the mixtures themselves."""


def _ids(folder: Path) -> list[str] | None:
    with suppress(OSError, ValueError, KeyError, TypeError, csv.Error):  # noqa: SIM117
        with (folder / SCORES_TABLE).open(encoding="utf-8", newline="") as file:
            return sorted(row["id"] for row in csv.DictReader(file))
    return None


def _evidence(job: SweepJob, root: Path) -> _Evidence:
    scores, config = job.scores["test"], job.config
    prefix = Task(str(job.task)).settings.RANKING.baseline_prefix
    drawing = {key: config[key] for key in below(config, ("seed", "mixing"))}
    return _Evidence(
        {key: config[key] for key in below(config, ["bank"])},
        scores.values.get("mixtures"),
        _ids(root / job.name),
        {key: one for key, one in drawing.items() if key != "mixing.count" and one != UNUSED},
        (job.data, config.get("speaker_level"), config.get("tier")),
        {
            key: value
            for key, value in scores.values.items()
            if isinstance(value, float) and (key.startswith(prefix) or "mixture" in key.split("_"))
        },
    )


def _are_same(one: _Evidence, other: _Evidence) -> bool:
    """Say whether two evaluations used the same mixtures.

    They did if they drew the same recordings in the same way. They also did if the ids and the
    unprocessed mixtures' scores agree, as for a renamed corpus or the mixtures that ``mix`` wrote.
    """
    if (one.bank, one.size) != (other.bank, other.size):
        return False
    if one.ids and other.ids and one.ids != other.ids:
        return False
    if one.drawing and other.drawing and one.drawing != other.drawing:
        return False
    if one.source == other.source:
        return True
    shared = one.unprocessed.keys() & other.unprocessed.keys()
    return bool(one.ids and other.ids and shared) and all(
        math.isclose(one.unprocessed[key], other.unprocessed[key], abs_tol=_ROUNDING)
        for key in shared
    )


def name_test_mixtures(jobs: Sequence[SweepJob], root: Path) -> None:
    """Give the test scores of jobs below ``root`` one name wherever their mixtures are the same."""
    sets: dict[str, _Evidence] = {}
    for job in (job for job in jobs if "test" in job.scores):
        own = _evidence(job, root)
        name = next((name for name, first in sets.items() if _are_same(first, own)), job.name)
        sets.setdefault(name, own)
        job.scores["test"] = replace(job.scores["test"], mixtures=name)
