"""``cochsep evaluate``."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.cli.schemas.evaluate import EvaluateJob, EvaluateStopsJob, ScoringJob
from cochsep.cli.sources import noisy_mixtures, talker_mixtures
from cochsep.compute import resolve_device
from cochsep.data.cache import open_cache
from cochsep.data.mixing import MixturePlan, speakers_of
from cochsep.data.partition import refuse_shared_speakers
from cochsep.data.storage import protect_scores
from cochsep.scoring.tables import print_stops, print_unvoiced
from cochsep.separator import Separator
from cochsep.tasks.model_folder import speakers_heard
from cochsep.tasks.stops import evaluation as stops
from cochsep.tasks.unvoiced import evaluation as unvoiced

_log = logging.getLogger(__name__)


def _about(job: ScoringJob, separator: Separator, plans: Sequence[MixturePlan]) -> dict[str, Any]:
    training, test = speakers_heard(separator.card), speakers_of(plans)
    if not job.allow_heard:
        remedy = "Test on others; or, if this is meant or they are namesakes, add allow_heard=true."
        refuse_shared_speakers(training, test, remedy)
    if heard := sorted(training.intersection(test)):
        _log.warning("The model was trained on %d of these speakers: this is no test.", len(heard))
    if not all(plan.speakers for plan in plans):
        _log.warning("The mixtures' names hide their speakers, who may have been in training.")
    return {"model_id": separator.card["id"], "speakers_heard_in_training": heard}


def _unvoiced(job: EvaluateJob, record: dict[str, Any]) -> dict[str, Any]:
    plans = talker_mixtures(job)
    if job.estimates is None:
        ideal = job.pitch is not None and job.pitch.salience == "reference"
        separator = Separator.load(
            job.task, job.model, job.device, pitch=None if ideal else job.pitch
        )
        record, bank = record | _about(job, separator, plans), separator.model.bank
        with open_cache(job.cache) as cache:
            scores = unvoiced.score_through_cache(separator, plans, cache, reference_pitch=ideal)
    else:
        bank = GammatoneBank().to(resolve_device(job.device))
        scores = unvoiced.score_estimates(job.estimates, plans, bank)
    summary = unvoiced.write_scores(job.output, scores, bank.center_hz, record)
    print_unvoiced(summary, f"{len(plans)} mixtures")
    return summary


def _stops(job: EvaluateStopsJob, record: dict[str, Any]) -> dict[str, Any]:
    plans = noisy_mixtures(job)
    if job.estimates is None:
        separator = Separator.load(job.task, job.model, job.device)
        record = record | _about(job, separator, plans)
        scores = stops.score_model(separator, plans)
    else:
        scores = stops.score_estimates(job.estimates, plans)
    summary = stops.write_scores(job.output, scores, record)
    print_stops(summary, f"{len(plans)} mixtures")
    return summary


def run(job: EvaluateJob | EvaluateStopsJob) -> float | None:
    """Score a model or a folder of estimates, and give HIT-FA, or E_M for stops."""
    config = json.loads(json.dumps(asdict(job), default=str))
    config |= {"mixing": None} if job.mixtures is not None else {}
    del config["output"], config["overwrite"], config["device"], config["cache"]
    if not job.overwrite:
        protect_scores(job.output, config, "Choose another output, or add overwrite=true.")
    job.output.mkdir(parents=True, exist_ok=True)
    record = {"task": job.task, "config": config}
    summary = _unvoiced(job, record) if isinstance(job, EvaluateJob) else _stops(job, record)
    score: float | None = summary["hit_fa" if job.task == "unvoiced" else "e_m"]
    print(f"Wrote scores to {job.output}")
    return score
