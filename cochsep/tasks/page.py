"""The page of an evaluation, for any task: scores, mixtures, and a few of them to hear."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cochsep.inference.model import Model
from cochsep.pages.about import counted, sentence, the_data, the_system
from cochsep.pages.example import Example
from cochsep.pages.listing import LongTable
from cochsep.pages.page import HEARD_S, best_typical_worst, page_html
from cochsep.scoring.estimates import Estimates
from cochsep.scoring.guide import Term
from cochsep.scoring.ranking import Ranking
from cochsep.scoring.tables import cell
from cochsep.store.files import SCORES_TABLE
from cochsep.tasks import Task
from cochsep.tasks.scorer import Scorer
from cochsep.tasks.summary import Row, Scored, glossary, guide_of, shown_terms, tables


def about_evaluation(task: Task, summary: Mapping[str, Any]) -> str:
    """Say in a sentence what was separated, by which model and from what data."""
    config = summary["config"]
    system = the_system(config, summary.get("model_id"))
    mixtures = counted(summary["mixtures"], "mixture")
    return sentence(
        f"{system} separated {guide_of(task).separates}, in {mixtures} from {the_data([config])}"
    )


def evaluation_page(
    task: Task, scored: Scored, scorer: Scorer[Any, Any], system: Model | Estimates, folder: Path
) -> bytes:
    """Give the page. The task's figures are in ``folder`` already."""
    (summary, rows), ranking, guide = scored, task.settings.RANKING, guide_of(task)
    terms, order = shown_terms(task, summary), _best_first(rows, ranking)
    columns = {"id": Term("Mixture"), **terms}
    if ranking.split and len({row[ranking.split] for row in rows}) > 1:
        columns[ranking.split] = guide.split
    columns |= {"delay_ms": Term("Delay (ms)")} if any(row.get("delay_ms") for row in rows) else {}
    note = (
        f"They run from best to worst by {terms[ranking.score].label}. {SCORES_TABLE} has every "
        "mixture, with further columns."
    )
    ranked = [place for place in order if rows[place][ranking.score] is not None]
    examples = [
        _example(kind, scorer, system, place, _main_scores(rows[place], ranking, terms))
        for kind, place in best_typical_worst(ranked)
    ]
    return page_html(
        f"Scores of task={task.name}",
        about_evaluation(task, summary),
        tables=tables(task, summary),
        listing=LongTable("Mixtures", [rows[place] for place in order], columns, note),
        glossary=glossary(task, summary),
        figures={caption: (folder / file).read_bytes() for file, caption in guide.figures.items()},
        examples=examples,
        guide=guide,
    )


def _best_first(rows: Sequence[Row], ranking: Ranking) -> list[int]:
    """Order the mixtures by the task's scores. Those for which the first is undefined come last."""

    def cost(place: int) -> list[float]:
        values = ((rows[place][key], higher) for key, higher in ranking.higher_is_better.items())
        return [
            math.inf if value is None else -value if higher else value for value, higher in values
        ]

    return sorted(range(len(rows)), key=cost)


def _main_scores(row: Row, ranking: Ranking, terms: Mapping[str, Term]) -> str:
    keys = [key for key in ranking.higher_is_better if key in terms][:2]
    return "; ".join(f"{terms[key].label} = {cell(row[key], terms[key].digits)}" for key in keys)


def _example(
    kind: str, scorer: Scorer[Any, Any], system: Model | Estimates, place: int, scores: str
) -> Example:
    """Separate or read one mixture once more."""
    ((plan, mixture, result),) = scorer.cases(system, [scorer.plans[place]])
    title, truth = f"{kind}: {plan.id}. {scores}", scorer.truth(plan, mixture, result)
    return Example(title, mixture.waveform, result, truth, id=plan.id, kind=kind).start(HEARD_S)
