"""``cochsep evaluate``."""

from cochsep.evaluation import evaluate
from cochsep.scoring.tables import print_tables
from cochsep.settings.data import Data
from cochsep.settings.verbs import EvaluateKeys
from cochsep.tasks import Task
from cochsep.tasks.summary import tables


def run(keys: EvaluateKeys, data: Data) -> float | None:
    """Score a model or a folder of estimates unless that is done, and give the task's score."""
    summary, finished = evaluate(keys, data)
    task = Task(summary["task"])
    print_tables(f"Scores of task={task.name}", tables(task, summary))
    print(f"{'Already scored in' if finished else 'Wrote scores to'} {keys.output}")
    score: float | None = summary[task.settings.RANKING.score]
    return score
