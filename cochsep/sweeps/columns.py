"""Choose a report's columns: all that differs between its jobs, each difference shown once."""

from collections.abc import Mapping, Sequence
from typing import Any

from cochsep.sweeps.names import as_text, below
from cochsep.sweeps.results import OWN_CODE, UNUSED, WEIGHTS, SweepJob

Columns = dict[str, list[str]]
"""For each key, its value in every job."""

_NONE = "none"


def _varies(column: Sequence[str]) -> bool:
    return len(set(column) - {UNUSED}) > 1


def _follows(column: Sequence[str], cause: Sequence[str]) -> bool:
    """Say whether jobs that agree in ``cause`` always agree in ``column`` too."""
    pairs = {(one, value) for one, value in zip(cause, column, strict=True) if value != UNUSED}
    return len(pairs) == len(dict(pairs))


def _with_data(jobs: Sequence[SweepJob]) -> list[dict[str, Any]]:
    """Add the data's paths to each config. Jobs on the same recordings get the same paths."""
    spellings: dict[str | None, Mapping[str, Any]] = {}
    return [
        {**(spellings.setdefault(job.data, job.paths) if job.data else job.paths), **job.config}
        for job in jobs
    ]


def _resolved(jobs: Sequence[SweepJob]) -> Columns:
    """Give every key that a finished job has. A job without a result shows what was typed."""
    configs, firsts = _with_data(jobs), dict[str, str]()
    keys = dict.fromkeys(key for config in configs for key in config)
    for key in sorted(keys, key=lambda key: not key.endswith("_target_")):
        firsts.setdefault(key.rpartition(".")[0], key)

    def cell(job: SweepJob, config: Mapping[str, Any], key: str) -> str:
        if not config:
            return (job.keys or {}).get(key, UNUSED)
        if key in config:
            return _NONE if config[key] is None else as_text(config[key])
        # If a job lacks a whole group, such as a custom feature, only the group's first key shows
        # it.
        group = key.rpartition(".")[0]
        is_said = group and key != firsts[group] and not below(config, [group])
        return UNUSED if is_said or key.endswith(WEIGHTS) else _NONE

    return {
        key: [cell(job, config, key) for job, config in zip(jobs, configs, strict=True)]
        for key in keys
    }


def _columns(jobs: Sequence[SweepJob]) -> Columns:
    resolved, typed = _resolved(jobs), {key for job in jobs for key in job.keys or ()}
    columns = {}
    for key, column in resolved.items():
        # A job without a result may have spelled the same value in another way.
        spelled = [(job.keys or {}).get(key, UNUSED) for job in jobs]
        finished = [value for value, job in zip(column, jobs, strict=True) if job.config]
        if _varies(finished) or (_varies(column) and _varies(spelled) and key not in jobs[0].paths):
            columns[key] = column
    # A choice such as pitch=network, or a recipe, replaces the columns of the keys that it sets.
    stands_for = {"recipe": [*columns]}
    # The starting model explains a difference in weights.
    for key in {"start", "unvoiced"} & columns.keys():
        stands_for[key] = [name for name in columns if name.endswith(WEIGHTS)]
    for key in sorted(typed):
        column = [(job.keys or {}).get(key, "(default)") for job in jobs]
        inner = below(resolved.keys() - {key}, [key])
        is_choice = "(default)" not in column if inner else key not in resolved
        if is_choice and _varies(column):
            columns[key], stands_for[key] = column, [*stands_for.get(key, ()), *inner]
    for choice, keys in stands_for.items():
        for key in {*keys} & columns.keys() - typed - {choice}:
            if choice in columns and choice in typed and _follows(columns[key], columns[choice]):
                del columns[key]
    return columns | _edited_code(jobs)


def _edited_code(jobs: Sequence[SweepJob]) -> Columns:
    """Give a column if one ``_target_`` had other source in some jobs than in others."""
    targets = sorted({target for job in jobs for target in job.code})
    edited = [one for one in targets if _varies([job.code.get(one, UNUSED) for job in jobs])]
    column = [",".join(job.code[one][:8] for one in edited if one in job.code) for job in jobs]
    return {OWN_CODE: [value or UNUSED for value in column]} if edited else {}


def varied_keys(jobs: Sequence[SweepJob]) -> list[dict[str, str]]:
    """Give each job's values of all that differs between them, in the order of the names."""
    columns = _columns(jobs)
    if models := [job.model for job in jobs if job.model]:
        for key, values in _columns(models).items():
            rest = iter(values)
            columns[f"model.{key}"] = [next(rest) if job.model else UNUSED for job in jobs]
    # The same keys may have named other files at another time.
    fingerprints = {"data": [job.data for job in jobs]}
    if all("model" in job.config for job in jobs if job.config):
        fingerprints[f"model{WEIGHTS}"] = [job.model_id for job in jobs]
    for name, values_or_none in fingerprints.items():
        column = [(value or UNUSED)[:8] for value in values_or_none]
        names = (
            {key for job in jobs for key in job.paths} if name == "data" else {"model", "recipe"}
        )
        shown = [columns[key] for key in below(columns, names)]
        if not _follows(column, [str([one[n] for one in shown]) for n in range(len(jobs))]):
            columns[name] = column
    return [{key: columns[key][index] for key in sorted(columns)} for index in range(len(jobs))]
