"""``cochsep evaluate``."""

from cochsep.evaluation import evaluate
from cochsep.settings.data import Data
from cochsep.settings.verbs import EvaluateKeys
from cochsep.tasks import Task


def run(keys: EvaluateKeys, data: Data) -> float | None:
    """Score a model or a folder of estimates unless that is done, and give the task's score."""
    (summary, finished), task = evaluate(keys, data), Task(keys.task)
    task.scoring.show(summary, f"{summary['mixtures']} mixtures")
    print(f"{'Already scored in' if finished else 'Wrote scores to'} {keys.output}")
    score: float | None = summary[task.settings.RANKING.score]
    return score
