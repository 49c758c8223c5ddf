"""Words for the model and the data that a page is about."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from cochsep.settings.data import folders_of
from cochsep.store.model_folder import CARD, PRETRAINED
from cochsep.store.requests import read_record

_MOST_NAMED = 4


def counted(count: int, noun: str) -> str:
    """Give "1 mixture" or "2 mixtures"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quoted(path: object) -> str:
    """Set a folder's name off from the sentence around it."""
    return f"\N{LEFT DOUBLE QUOTATION MARK}{path}\N{RIGHT DOUBLE QUOTATION MARK}"


def listed(names: Iterable[object]) -> str:
    """Give "a, b and c", without repeats. Of many, only the first are named."""
    texts = list(dict.fromkeys(map(str, names)))
    if len(texts) > _MOST_NAMED + 1:
        texts[_MOST_NAMED:] = [f"{len(texts) - _MOST_NAMED} others"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


@cache
def _bundled() -> dict[str, Mapping[str, Any]]:
    cards = map(read_record, PRETRAINED.glob(f"*/{CARD}"))
    return {card["id"]: card["settings"] for card in cards if card}


def the_model(model_id: str | None, folder: object = None) -> str:
    """Name a model by its id, and by its folder or else, if it is bundled, by its keys."""
    if folder:
        return f"the model in {quoted(folder)} (id {model_id})"
    if keys := _bundled().get(model_id or ""):
        return f"the bundled model (task={keys['task']}, recipe={keys['recipe']}, id {model_id})"
    return f"the model with the id {model_id}" if model_id else "a model"


def the_system(config: Mapping[str, Any], model_id: str | None) -> str:
    """Name what an evaluation with these resolved keys scored."""
    if estimates := config.get("estimates"):
        return f"the system whose files are in {quoted(estimates)}"
    return the_model(model_id, config.get("model"))


def the_data(configs: Iterable[Mapping[str, Any]]) -> str:
    """Say where the mixtures of the jobs with these resolved keys came from."""
    words = {
        "mixtures": "the premixed set",
        "corpus": "the speech in",
        "noise": "the noise in",
        "rooms": "the rooms in",
    }
    configs, parts = list(configs), []
    for key, start in words.items():
        if folders := [folder for config in configs for folder in folders_of(config.get(key))]:
            parts.append(f"{start} {listed(map(quoted, folders))}")
    return listed(parts)


def sentence(text: str) -> str:
    """Start with a capital, and end with a full stop."""
    return f"{text[0].upper()}{text[1:]}."
