"""Weights that come from an earlier model, and the record of all that they have heard."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import nn

from cochsep.errors import ConfigError
from cochsep.store.digests import digest
from cochsep.store.model_folder import StoredModel

Stages = dict[str, dict[str, Any]]
"""Entries for a card's ``data``. Networks that learned from the same data share one."""

UPPER_PARTS = ("voices", "refiner")


def take_part(network: nn.Module, stored: StoredModel, part: str) -> Stages:
    """Copy in the weights of a model's part, and give the entries of the runs that made them."""
    upper = part in UPPER_PARTS
    try:
        network.load_state_dict(stored.parts[part])
    except (KeyError, RuntimeError) as error:
        remedy = f"{part}.train=true" if upper else "network.train=true and without start="
        raise ConfigError(
            f"{stored.folder}: has no {part} of this task and these sizes. Train a new one, "
            f"with {remedy}."
        ) from error
    # A talkers model's pitch network may have learned with any grouping above it.
    return stages_named(stored, "network", *(UPPER_PARTS if upper else ()))


def levels_of(data: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Give a card's ``data``, then its base's, and so on down to the first network's."""
    yield data
    if base := data.get("base"):
        yield from levels_of(base.get("data", {"network": base}))  # 0.1.0 kept only the speakers.


def _named(data: Mapping[str, Any], *kinds: str) -> Stages:
    return {name: stage for name, stage in data.items() if stage and name.startswith(kinds)}


def stages_named(stored: StoredModel, *kinds: str) -> Stages:
    """Give the entries of these kinds, of a model and of all that it was built on."""
    return joined(*(_named(data, *kinds) for data in levels_of(stored.card["data"])))


def _heard(stage: Mapping[str, Any]) -> str:
    return digest([stage.get(key) for key in ("speakers", "marks", "noise_marks", "rooms")])


def joined(*groups: Stages, known: Iterable[Mapping[str, Any]] = ()) -> Stages:
    """Join entries, the latest first. Each is large, so leave out repeats and ``known`` ones."""
    entries = (entry for group in groups for entry in group.items())
    stages, seen = Stages(), set(map(_heard, known))
    for name, stage in sorted(entries, key=lambda entry: not entry[0].startswith("network")):
        if (heard := _heard(stage)) not in seen:
            stages[f"{name}_{heard[:16]}" if name in stages else name] = stage
        seen.add(heard)
    return stages
