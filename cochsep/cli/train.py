"""``cochsep train``."""

from collections.abc import Mapping
from typing import Any

from cochsep.scoring.tables import print_tables
from cochsep.settings import TaskSettings
from cochsep.settings.data import Data
from cochsep.settings.verbs import TrainKeys
from cochsep.tasks import Task
from cochsep.tasks.summary import tables
from cochsep.training import train

_TITLE = "Development mixtures (any thresholds were chosen on these)"


def _in_words(name: str, kept: Mapping[str, Any]) -> str:
    """Say which step's weights a network has, and what they gain over its starting ones."""
    said = [f"kept step {kept['step']} of {kept['steps']}"] if "step" in kept else []
    if kept.get("gain") is not None:
        by, start = f"development {kept['by']}", f"{kept['starting_score']:.2f}"
        ends = kept["gain_interval"]
        gain = f"{kept['gain']:.2f}" + (f" [{ends[0]:.2f}, {ends[1]:.2f}]" if ends else "")
        if kept["gain"]:
            said.append(f"{by} went from {start} to {kept['score']:.2f}, a gain of {gain}")
        else:
            said.append(f"nothing beat the {by} of {start}, so the starting weights stay")
    return f"{name.capitalize()}: {'; '.join(said)}."


def run(keys: TrainKeys, data: Data, settings: TaskSettings) -> float | None:
    """Train a model unless it is there already, and give its development score if it has one."""
    (card, finished), task, output = train(keys, data, settings), Task(settings.task), keys.output
    if card is None:
        print(f"This shard is done. Another process writes the model to {output}")
        return None
    if card["scores"] is not None:
        solver = f"; solver: {card['solver']}" if "solver" in card else ""
        print_tables(_TITLE + solver, tables(task, card["scores"]))
    for name, kept in card.get("kept", {}).items():
        print(_in_words(name, kept))
    print(f"{'Already trained: model' if finished else 'Wrote model'} {card['id']} in {output}")
    score: float | None = (card["scores"] or {}).get(task.settings.RANKING.score)
    return score
