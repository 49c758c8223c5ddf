"""Weights that come from an earlier model, and the record of all that they have heard."""

from typing import Any

from torch import nn

from cochsep.errors import ConfigError
from cochsep.settings import ModelSettings
from cochsep.store.digests import digest
from cochsep.store.model_folder import StoredModel, bundled, read_model

Stages = dict[str, dict[str, Any]]
"""Entries for a card's ``data``. Networks that learned from the same material share one."""

_UPPER_PARTS = ("voices", "refiner")


def take_part(network: nn.Module, stored: StoredModel, part: str) -> Stages:
    """Copy in the weights of a model's part, and give the entries of the runs that made them."""
    upper = part in _UPPER_PARTS
    try:
        network.load_state_dict(stored.parts[part])
    except (KeyError, RuntimeError) as error:
        raise ConfigError(
            f"{stored.folder}: has no {part} of this task and these sizes. Train a new one, "
            f"with {part if upper else 'network'}.train=true and without start=."
        ) from error
    if part == "network":
        return network_stages(stored)
    return _named(stored.card["data"], "network", *(_UPPER_PARTS if upper else ()))


def keep_network(network: nn.Module, settings: ModelSettings, stored: StoredModel) -> Stages:
    """Do the same for a network that will not be trained, and so needs its own filterbank."""
    own = stored.settings(type(settings)) if stored.task == settings.task else settings
    if (settings.bank, settings.network.widths) != (own.bank, own.network.widths):
        raise ConfigError(
            f"The network in {stored.folder} does not have these bank.* or network.* settings. "
            "Add network.train=true to train one that does."
        )
    return take_part(network, stored, "network")


def provide_part(
    network: nn.Module, part: str, task: str, start: StoredModel | None, *, train: bool
) -> Stages:
    """Take an upper part from ``start``. If that lacks it, keep the bundled one or start anew."""
    if start is not None and part in start.parts:
        return take_part(network, start, part)
    return {} if train else take_part(network, read_model(bundled(task)), part)


def network_stages(stored: StoredModel) -> Stages:
    """Give the entries of the runs of a model's first network, which talkers have from a base."""
    data = stored.card["data"]
    while "base" in data:
        data = data["base"]["data"]
    return _named(data, "network")


def _named(data: Stages, *kinds: str) -> Stages:
    return {name: stage for name, stage in data.items() if name.startswith(kinds)}


def joined(*groups: Stages) -> Stages:
    """Join entries, the latest first. Leave out those that repeat another, since each is large."""
    entries = (entry for group in groups for entry in group.items())
    stages, known = Stages(), set[str]()
    for name, stage in sorted(entries, key=lambda entry: not entry[0].startswith("network")):
        heard = digest([stage.get(key) for key in ("speakers", "marks", "noise_marks", "rooms")])
        if heard not in known:
            stages[f"{name}_{heard[:16]}" if name in stages else name] = stage
        known.add(heard)
    return stages


def further_seed(seed: int, start: StoredModel | None) -> int:
    """Give a run's seed. One that goes on from a model must not meet that model's scenes again."""
    return seed if start is None else int(digest(seed, start.card["id"])[:8], 16)
