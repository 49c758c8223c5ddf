"""``cochsep evaluate``."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.cli.schemas import EvaluateJob
from cochsep.compute import resolve_device
from cochsep.data.corpus import read_corpus
from cochsep.data.mixing import MixturePlan, plan_mixtures, speakers_of
from cochsep.data.premixed import read_premixed
from cochsep.scoring.tables import print_scores
from cochsep.separator import Separator
from cochsep.settings import TASKS, require_choice
from cochsep.tasks.model_folder import speakers_heard
from cochsep.tasks.unvoiced.evaluation import score_estimates, score_model, write_scores

_log = logging.getLogger(__name__)


def run(job: EvaluateJob) -> float | None:
    """Score a model or a folder of estimates, and give the HIT-FA."""
    plans: Sequence[MixturePlan]
    if job.mixtures is None:
        plans = plan_mixtures(read_corpus(job.roots), job.mixing, job.seed)
    else:
        plans = read_premixed(job.mixtures)
    record: dict[str, Any] = {"config": json.loads(json.dumps(asdict(job), default=str))}
    if job.estimates is None:
        ideal = job.pitch is not None and job.pitch.salience == "reference"
        separator = Separator.load(
            job.task, job.model, job.device, pitch=None if ideal else job.pitch
        )
        heard = sorted(speakers_heard(separator.card) & set(speakers_of(plans)))
        record |= {"model_id": separator.card["id"], "speakers_heard_in_training": heard}
        bank = separator.model.bank
        job.output.mkdir(parents=True, exist_ok=True)
        scores = score_model(separator, plans, reference_pitch=ideal)
    else:
        require_choice("task", job.task or TASKS[0], TASKS)
        bank, heard = GammatoneBank().to(resolve_device(job.device)), []
        scores = score_estimates(job.estimates, plans, bank)
    summary = write_scores(job.output, scores, bank.center_hz, record)
    print_scores(summary, f"{len(plans)} mixtures")
    if heard:
        _log.warning("The model was trained on %d of these speakers: this is no test.", len(heard))
    print(f"Wrote scores to {job.output}")
    score: float | None = summary["hit_fa"]
    return score
