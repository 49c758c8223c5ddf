"""One job of a sweep: its keys, its folder, and running it."""

import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from secrets import token_hex
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, open_dict

from cochsep.cli.composing import Loader, as_typed, typed_keys
from cochsep.cli.failures import EXPECTED, one_line
from cochsep.cli.keys import CIRCUMSTANCES, PATH_KEYS, checked_values, keys_only, parse_keys
from cochsep.cli.sources import options
from cochsep.cli.unused import unused_among
from cochsep.cli.verbs import resolved, run_verb, show_log, with_chosen_models
from cochsep.errors import CochsepError, ConfigError
from cochsep.store.requests import RUN, read_record
from cochsep.sweeps.jobs import Job, SweepJobError, find_folder, label
from cochsep.sweeps.names import (
    below,
    differences,
    flatten,
    folder_name,
    job_identity,
    replaced,
    with_option,
)
from cochsep.sweeps.shared_node import SharedNode
from cochsep.tasks import DEFAULT_TASK, Task

Values = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    """One run of a command under ``-m``. Launchers copy it to their jobs.

    Attributes:
        config: The whole sweep's config.
        flat: Whether the jobs write straight into ``output``.
        swept: For each swept key, overrides that stand for its values.
    """

    loader: Loader
    config: DictConfig
    machine: SharedNode | None
    flat: bool
    swept: Mapping[str, Sequence[str]]
    token: str = field(default_factory=lambda: token_hex(8))
    _recipes: dict[str | None, Values] = field(default_factory=dict, init=False)
    _in_use: dict[tuple[str, ...], set[str]] = field(default_factory=dict, init=False)

    def _as_used(self, name: str | None) -> Values:
        """Give a recipe's keys after training's own changes, such as resetting an unused stage."""
        recipe = self.loader.recipe(name)
        if self.loader.verb != "train":
            return recipe
        if name not in self._recipes:  # Cached, since each new job identifies every stored one.
            places = {"task": self.loader.task, "corpus": ".", "output": "."}
            keys = {k: v for k, v in recipe.items() if k != "hydra"} | places
            used = checked_values("train", keys)
            groups = {k: v for k, v in used.items() if isinstance(v, dict) and k in recipe}
            self._recipes[name] = recipe | groups
        return self._recipes[name]

    def _identity(self, values: Mapping[str, Any]) -> str:
        """Identify a job by how its keys, or its stored config, differ from the recipe's."""
        verb, task = self.loader.verb, self.loader.task
        base = self._as_used(values.get("recipe")) | {"task": DEFAULT_TASK}
        base["recipe"] = self.loader.recipe(None).get("recipe")
        own = {k: v for k, v in values.items() if k in base and k not in CIRCUMSTANCES}
        # A stored config lacks the keys that were added since, and ran as their defaults do.
        whole = flatten(self.loader.sources.keys) | flatten(keys_only(verb, task, own))
        changed = differences(whole, base)
        for group in self.loader.sources.groups:
            changed = with_option(changed, whole, group, options(task, group))
        return job_identity(changed, PATH_KEYS)

    def _find(
        self, values: Values, output: Path, keys: Mapping[str, str]
    ) -> tuple[str, str | None]:
        """Give a job's identity, and its folder if it has been started before."""
        with suppress(ConfigError):  # It is reported when the job runs.
            values = checked_values(self.loader.verb, values)
        identity = self._identity(values)
        return identity, find_folder(output, identity, keys, self._identity)

    def _used_by_each_job(self, overrides: Sequence[str]) -> Iterator[set[str]]:
        """Compose the sweep's jobs one by one, and give the keys that each of them uses."""
        fixed = [one for one in overrides if typed_keys([one]).keys().isdisjoint(self.swept)]
        for choice in product(*self.swept.values()):
            if choice not in self._in_use:
                self._in_use[choice] = set()
                with suppress(*EXPECTED):  # That job reports its own mistake.
                    other = self.loader.load_sweep_config(self.config, [*fixed, *choice])
                    with open_dict(other):
                        del other["hydra"]
                    values = resolved(other)
                    job, keys = parse_keys(self.loader.verb, values), flatten(values)
                    self._in_use[choice] = keys.keys() - unused_among(job, keys).keys()
            yield self._in_use[choice]

    def _own_keys(self, values: Values, overrides: Sequence[str]) -> Values:
        """Reset to the recipe's value each key that only other jobs of the sweep use."""
        recipe = self.loader.recipe(values.get("recipe"))
        try:
            job = parse_keys(self.loader.verb, values)
        except ConfigError:  # It is reported when the job runs.
            return values
        others = [
            key
            for key in unused_among(job, differences(values, recipe))
            if any(key in used for used in self._used_by_each_job(overrides))
        ]
        return replaced(values, others, recipe)

    def _telling_keys(self, typed: Mapping[str, str], given: Values, own: Values) -> dict[str, str]:
        """Give the swept keys as they were typed, without those that only other jobs use."""
        off = [key for key in typed if key.endswith("._target_") and key not in flatten(own)]
        arguments = below(typed.keys() - off, [key.rpartition(".")[0] for key in off])
        others = {*differences(given, own), *arguments}
        return {key: typed[key] for key in self.swept if key in typed and key not in others}

    def _score(self, folder: Path, usual: object) -> object:
        """Give the score for a sweeper to optimize: one that the swept keys can change."""
        ranking = Task(self.loader.task).settings.RANKING
        if (score := ranking.score_for(self.swept)) == ranking.score:
            return usual
        summary = read_record(folder / "model.json").get("scores")
        return (summary or read_record(folder / "scores.json")).get(score)

    def run_job(self, config: DictConfig) -> object:
        """Run one job, and give its score. Launchers may call this in another process."""
        hydra, given = HydraConfig.get(), resolved(config)
        show_log()
        with suppress(CochsepError):  # It is reported when the job runs.
            given = with_chosen_models(given)
        output, overrides = Path(hydra.sweep.dir), as_typed(hydra.overrides.task)
        keys = {k: v for k, v in sorted(typed_keys(overrides).items()) if k not in CIRCUMSTANCES}
        values = self._own_keys(given, overrides)
        identity, name = self._find(values, output, keys)
        if name is None and values != given:  # Earlier releases did not reset unused keys.
            earlier = self._find(given, output, keys)
            if earlier[1] is not None and (output / earlier[1] / RUN).exists():
                values, (identity, name) = given, earlier
        name = name or folder_name(identity, self._telling_keys(keys, given, values))
        shard = values.get("shard") if values.get("shards", 1) != 1 else None
        job = Job(name, identity, None if shard is None else str(shard), keys, self.token)
        values["output"] = str(output if self.flat else output / name)
        call = self.loader.verb, values, self.loader.recipe(values.get("recipe"))
        # Only rank 0 of a distributed training takes the job's lock, or the ranks would deadlock.
        with nullcontext() if self.loader.verb == "train" and _rank() else job.recorded(output):
            try:
                usual = self.machine.run(run_verb, *call) if self.machine else run_verb(*call)
                return usual if usual is None else self._score(output / name, usual)
            except Exception as error:
                if not isinstance(error, EXPECTED):
                    traceback.print_exc()
                print(f"Job {label(name, job.shard)} failed: {one_line(error)}", file=sys.stderr)
                raise SweepJobError(one_line(error)) from None


def _rank() -> int:
    """Give this process's rank among those that Slurm or ``torchrun`` started for a job."""
    by_preset = os.environ.get("SUBMITIT_EXECUTOR") == "slurm"
    has_others = by_preset or os.environ.get("WORLD_SIZE", "1") != "1"
    return int(os.environ.get("SLURM_PROCID" if by_preset else "RANK", "0")) if has_others else 0
