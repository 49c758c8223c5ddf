"""``cochsep train``."""

from cochsep.scoring.tables import print_tables
from cochsep.settings import TaskSettings
from cochsep.settings.data import Data
from cochsep.settings.verbs import TrainKeys
from cochsep.tasks import Task
from cochsep.tasks.summary import tables
from cochsep.training import train

_TITLE = "Development mixtures (any thresholds were chosen on these)"


def run(keys: TrainKeys, data: Data, settings: TaskSettings) -> float | None:
    """Train a model unless it is there already, and give its development score if it has one."""
    (card, finished), task, output = train(keys, data, settings), Task(settings.task), keys.output
    if card is None:
        print(f"This shard is done. Another process writes the model to {output}")
        return None
    if card["scores"] is not None:
        solver = f"; solver: {card['solver']}" if "solver" in card else ""
        print_tables(_TITLE + solver, tables(task, card["scores"]))
    print(f"{'Already trained: model' if finished else 'Wrote model'} {card['id']} in {output}")
    score: float | None = (card["scores"] or {}).get(task.settings.RANKING.score)
    return score
