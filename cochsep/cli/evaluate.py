"""``cochsep evaluate``."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.cli.runs import Run, data_fingerprint, read_record
from cochsep.cli.schemas.evaluate import (
    EvaluateJob,
    EvaluateStopsJob,
    EvaluateTalkersJob,
    ScoringJob,
)
from cochsep.cli.sources import noisy_mixtures, sexes_of, talker_mixtures
from cochsep.compute import resolve_device
from cochsep.corpora.corpus import person
from cochsep.corpora.mixing import MixturePlan, speakers_of
from cochsep.corpora.partition import refuse_shared_speakers
from cochsep.scoring.ranking import RANKINGS
from cochsep.scoring.tables import PRINTERS
from cochsep.separator import Separator
from cochsep.store.cache import Cache, open_cache
from cochsep.store.digests import code_digest
from cochsep.store.files import protect_scores
from cochsep.store.libraries import library_versions
from cochsep.store.model_folder import speakers_heard
from cochsep.sweeps.ranking import development_of
from cochsep.tasks.stops import evaluation as stops
from cochsep.tasks.talkers import evaluation as talkers
from cochsep.tasks.unvoiced import evaluation as unvoiced
from cochsep.tasks.unvoiced.model import UnvoicedModel

_log = logging.getLogger(__name__)

_Record = dict[str, Any]


def _unvoiced(
    job: EvaluateJob, separator: Separator | None, plans: Any, cache: Cache, record: _Record
) -> _Record:
    if separator is None:
        assert job.estimates is not None
        bank = GammatoneBank().to(resolve_device(job.device))
        scores = unvoiced.score_estimates(job.estimates, plans, bank)
    else:
        bank, ideal = separator.model.bank, _uses_reference_pitch(job)
        scores = unvoiced.score_through_cache(separator, plans, cache, reference_pitch=ideal)
    return unvoiced.write_scores(
        job.output, scores, bank.center_hz, record | {"bank": asdict(bank.settings)}
    )


def _stops(
    job: EvaluateStopsJob, separator: Separator | None, plans: Any, cache: Cache, record: _Record
) -> _Record:
    if separator is None:
        assert job.estimates is not None
        scores = stops.score_estimates(job.estimates, plans)
    else:
        scores = stops.score_model(separator, plans)
    return stops.write_scores(job.output, scores, record)


def _talkers(
    job: EvaluateTalkersJob, separator: Separator | None, plans: Any, cache: Cache, record: _Record
) -> _Record:
    sexes = sexes_of(job, speakers_of(plans))
    if not sexes.keys() >= set(speakers_of(plans)):
        _log.info("To score same-sex and different-sex pairs apart, give a table as speakers=.")
    if separator is None:
        assert job.estimates is not None
        bank = GammatoneBank().to(resolve_device(job.device))
        scores = talkers.score_estimates(job.estimates, plans, bank, sexes)
    else:
        scores = talkers.score_model(separator, plans, sexes)
    return talkers.write_scores(job.output, scores, record)


_TASKS: dict[str, tuple[Callable[[Any], Sequence[MixturePlan]], Callable[..., _Record]]] = {
    "unvoiced": (talker_mixtures, _unvoiced),
    "stops": (noisy_mixtures, _stops),
    "talkers": (talker_mixtures, _talkers),
}
"""How each task finds its mixtures, and how it scores them and writes the results."""


def _uses_reference_pitch(job: ScoringJob) -> bool:
    return (
        isinstance(job, EvaluateJob) and job.pitch is not None and job.pitch.salience == "reference"
    )


def _about(job: ScoringJob, separator: Separator, plans: Sequence[MixturePlan]) -> _Record:
    training, test = speakers_heard(separator.card), speakers_of(plans)
    if not job.allow_heard:
        remedy = "Test on others; or, if this is meant or they are namesakes, add allow_heard=true."
        refuse_shared_speakers(training, test, remedy)
    people = set(map(person, training))
    if heard := [speaker for speaker in test if person(speaker) in people]:
        _log.warning("The model was trained on %d of these speakers: this is no test.", len(heard))
    if not all(plan.speakers for plan in plans):
        _log.warning("The mixtures' names hide their speakers, who may have been in training.")
    return {
        "model_id": separator.card["id"],
        "speakers_heard_in_training": heard,
        "development": development_of(separator.card),
    }


def _code(separator: Separator | None) -> list[str]:
    """Digest all the code that the scores depend on, a user's own features included."""
    model = separator.model if separator else None
    features = model.analyser.each_feature() if isinstance(model, UnvoicedModel) else []
    return [code_digest(_code), *(feature.key() for feature in features)]


def run(job: EvaluateJob | EvaluateStopsJob | EvaluateTalkersJob) -> float | None:
    """Score a model or a folder of estimates unless that is done, and give the task's score."""
    find_mixtures, score_and_write = _TASKS[job.task]
    plans, separator, about = find_mixtures(job), None, {}
    if job.estimates is None:
        pitch = None if _uses_reference_pitch(job) else getattr(job, "pitch", None)
        separator = Separator.load(job.task, job.model, job.device, pitch=pitch)
        about = _about(job, separator, plans)
    system = about.get("model_id") or data_fingerprint(job, ["estimates"])
    record = Run("evaluate", job, system, library_versions(), _code(separator))
    config = record.config | ({"mixing": None} if job.mixtures is not None else {})
    about |= {"task": job.task, "config": config, "request": record.request}
    about |= {"data_fingerprint": record.fingerprint}
    job.output.mkdir(parents=True, exist_ok=True)
    with record.alone():
        summary = read_record(job.output / "scores.json")
        same = summary.get("request") == record.request and record.earlier()
        finished = same and not job.overwrite
        if not (finished or job.overwrite):
            protect_scores(job.output, config, "Choose another output, or add overwrite=true.")
        if not finished:
            with open_cache(job.cache) as cache:
                summary = score_and_write(job, separator, plans, cache, about)
            device = str(resolve_device(job.device))
            record.finish(cache, device=device, model_id=about.get("model_id"))
    PRINTERS[job.task](summary, f"{len(plans)} mixtures")
    print(f"{'Already scored in' if finished else 'Wrote scores to'} {job.output}")
    score: float | None = summary[RANKINGS[job.task].score]
    return score
