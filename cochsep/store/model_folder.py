"""A model on disk: ``model.json`` beside one safetensors file for each part. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

from cochsep.errors import ConfigError, ModelError
from cochsep.settings import TaskSettings
from cochsep.settings.checks import parse
from cochsep.settings.features import FEATURES
from cochsep.store.atomic import write_json
from cochsep.store.files import read_tensors, write_tensors
from cochsep.store.libraries import library_versions
from cochsep.store.sha256 import file_sha256

FORMAT_VERSION = 1
_VERSIONS = {name: kind.version for name, kind in FEATURES.items()}

PRETRAINED = Path(__file__).parents[1] / "pretrained"
CARD = "model.json"


Settings = TypeVar("Settings", bound=TaskSettings)


class StoredModel(NamedTuple):
    """The contents of a model folder."""

    folder: Path
    card: dict[str, Any]
    parts: dict[str, dict[str, Tensor]]

    @property
    def task(self) -> str:
        """The task's name."""
        return str(self.card["settings"].get("task"))

    def settings(self, schema: type[Settings]) -> Settings:
        """Give the stored settings. Those that are newer than the model have their defaults."""
        try:
            return parse(schema, self.card["settings"])
        except ConfigError as error:
            raise ModelError(f"{self.folder / CARD}: {error} Upgrade cochsep.") from error


def version_of(computation: str) -> int:
    """Give the version of a computation that weights depend on.

    Each starts at 1. When its values change, raise it in ``_VERSIONS``, or in a feature's row.
    Cached values are then computed again, and older releases refuse the models trained from now
    on. Stored models still open and get the new values, so a change that would spoil their results
    needs a setting instead, whose default is the old behaviour.
    """
    return _VERSIONS.get(computation, 1)


def bundled(task: str, recipe: str = "default") -> Path:
    """Find a bundled model's folder."""
    folder = PRETRAINED / (task if recipe == "default" else f"{task}-{recipe}")
    if not (folder / CARD).is_file():
        names = (card.parent.name.partition("-") for card in sorted(PRETRAINED.glob(f"*/{CARD}")))
        recipes = [own or "default" for name, _, own in names if name == task]
        offer = f"Choose from: {', '.join(sorted(recipes))}; or give" if recipes else "Give"
        raise ConfigError(
            f"No model of task={task} with recipe={recipe} is bundled. {offer} a model of your own "
            "as model=."
        )
    return folder


def _identity(card: Mapping[str, Any]) -> str:
    content = json.dumps([card["settings"], card["sha256"]], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def write_model(
    folder: Path,
    settings: TaskSettings,
    parts: Mapping[str, Mapping[str, Tensor]],
    record: Mapping[str, Any],
) -> dict[str, Any]:
    """Write the parts, then the card that vouches for them. ``record`` says how they were made."""
    digests = {}
    for name, tensors in parts.items():
        write_tensors(folder / f"{name}.safetensors", tensors)
        digests[name] = file_sha256(folder / f"{name}.safetensors")
    content = {"settings": asdict(settings), "sha256": digests}
    card = {
        "format_version": FORMAT_VERSION,
        "id": _identity(content),
        "definitions": {name: version_of(name) for name in settings.computations},
        "libraries": library_versions(),
        **content,
        **record,
    }
    write_json(folder / CARD, card)
    return card


def read_card(folder: Path) -> dict[str, Any]:
    """Read ``model.json``, and check that this version of cochsep computes what it expects."""
    path = folder / CARD
    if not path.is_file():
        cause = f"has no {CARD}, so it is not a model" if folder.exists() else "does not exist"
        raise ModelError(f"{folder}: {cause}. Give a folder that `cochsep train` wrote.")
    try:
        card: dict[str, Any] = json.loads(path.read_bytes())
        if card["format_version"] != FORMAT_VERSION:
            raise ModelError(
                f"{path}: has format version {card['format_version']}, and this cochsep reads "
                f"version {FORMAT_VERSION}. Upgrade cochsep."
            )
        for name, stored in card["definitions"].items():
            if version_of(name) < stored:
                raise ModelError(f"{path}: needs version {stored} of '{name}'. Upgrade cochsep.")
        if card["id"] != _identity(card):
            raise ModelError(f"{path}: is damaged or was edited (it does not match its id).")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{path}: is damaged ({type(error).__name__}: {error}).") from error
    return card


def speakers_heard(card: Mapping[str, Any]) -> set[str]:
    """List everyone whom any part of a model was fitted or tuned on."""
    return {speaker for part in card["data"].values() if part for speaker in part["speakers"]}


def _part_file(folder: Path, name: str, sha256: str) -> Path:
    """Find a part's file. A model may leave out one whose checksum a bundled file has."""
    own = folder / f"{name}.safetensors"
    if own.exists():
        return own
    for card in sorted(PRETRAINED.glob(f"*/{CARD}")):
        for part, digest in read_card(card.parent)["sha256"].items():
            if digest == sha256 and (shared := card.with_name(f"{part}.safetensors")).exists():
                return shared
    raise ModelError(
        f"{own}: is missing, and no model bundled with this cochsep has the same file. Copy it "
        "from where the model was trained. If the folder is a copy of a bundled model, use the "
        "version of cochsep that it came with."
    )


def read_model(folder: Path) -> StoredModel:
    """Read a folder, refusing any file that differs from what was written."""
    card = read_card(folder)
    parts = {}
    for name, digest in card["sha256"].items():
        path = _part_file(folder, name, digest)
        parts[name] = read_tensors(path)
        if file_sha256(path) != digest:
            raise ModelError(f"{path}: is damaged (its checksum differs). Copy or train it again.")
        for key, values in parts[name].items():
            # A threshold or a log probability may well be infinite.
            if (~values.isfinite() if key.endswith("weight") else values.isnan()).any():
                raise ModelError(
                    f"{path}: {key} holds NaN or infinite values, so the model's training has "
                    "diverged. Train it again, with a lower learning rate."
                )
    return StoredModel(folder, card, parts)
