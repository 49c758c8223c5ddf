"""``cochsep train``."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

import torch

from cochsep.cli.runs import Run, read_record
from cochsep.cli.schemas.shared import MixturesJob
from cochsep.cli.schemas.train import TrainJob, TrainStopsJob, TrainTalkersJob
from cochsep.cli.sources import sexes_of, speech_and_noise, training_corpus
from cochsep.compute import resolve_device
from cochsep.corpora.corpus import Corpus
from cochsep.corpora.mixing import speakers_of
from cochsep.corpora.premixed import Premixed, read_premixed
from cochsep.errors import ConfigError, ModelError
from cochsep.scoring.ranking import RANKINGS
from cochsep.scoring.tables import PRINTERS
from cochsep.store.atomic import write_json
from cochsep.store.cache import Cache, open_cache
from cochsep.store.digests import code_digest
from cochsep.store.model_folder import CARD, read_card, read_model
from cochsep.tasks import TASKS
from cochsep.tasks.stops import training as stops
from cochsep.tasks.talkers import training as talkers
from cochsep.tasks.talkers.settings import TalkersChoices
from cochsep.tasks.unvoiced import training as unvoiced

_TITLE = "Development mixtures (any thresholds were chosen on these)"
_STARTED = ".started.json"

_Card = dict[str, Any]
_Job = TrainJob | TrainStopsJob | TrainTalkersJob


def _speech(job: MixturesJob) -> Corpus | Sequence[Premixed]:
    if job.mixtures is None:
        return training_corpus(job)
    return read_premixed(job.mixtures)


def _unvoiced(job: TrainJob, settings: Any, device: torch.device, cache: Cache) -> _Card | None:
    shard = job.shard or 0
    return unvoiced.train(settings, _speech(job), job.output, device, cache, shard, job.shards)


def _stops(job: TrainStopsJob, settings: Any, device: torch.device, cache: Cache) -> _Card:
    return stops.train(settings, *speech_and_noise(job), job.output, device)


def _talkers(job: TrainTalkersJob, settings: Any, device: torch.device, cache: Cache) -> _Card:
    data = _speech(job)
    sexes = sexes_of(job, data if isinstance(data, dict) else speakers_of(data))
    return talkers.train(settings, job.unvoiced, data, sexes, job.output, device)


_TRAINERS: dict[str, Callable[[Any, Any, torch.device, Cache], _Card | None]] = {
    "unvoiced": _unvoiced,
    "stops": _stops,
    "talkers": _talkers,
}


def _custom_code(job: object) -> list[str]:
    """Digest the user's own features, since a model made before an edit is another model."""
    digests = []
    for options in job.features.custom.values() if isinstance(job, TrainJob) else ():
        with suppress(ImportError, AttributeError, ValueError):  # Training says what is wrong.
            digests.append(code_digest(resolve_name(options["_target_"]), options["_target_"]))
    return sorted(digests)


def _finished(job: _Job, record: Run) -> _Card | None:
    """Give the card of the model that this request has made, and refuse to replace another."""
    if job.overwrite or not (job.output / CARD).exists():
        return None
    if earlier := record.earlier():
        with suppress(ModelError):
            card = read_model(job.output).card
            if card["id"] == earlier.get("model_id"):
                return card
    # A run that was killed as it wrote its model may write it again.
    if read_record(job.output / _STARTED).get("request") == record.request:
        return None
    raise ConfigError(
        f"{job.output}: already holds a model, which is damaged or has other settings, data or "
        "features. Add overwrite=true to replace it."
    )


def _train(job: _Job, record: Run) -> _Card | None:
    schema = TalkersChoices if isinstance(job, TrainTalkersJob) else TASKS[job.task]
    device = resolve_device(job.device)
    settings = schema(**{key.name: getattr(job, key.name) for key in fields(schema)})
    if not (job.output / CARD).exists():
        write_json(job.output / _STARTED, {"request": record.request})
    with open_cache(job.cache) as cache:
        card = _TRAINERS[job.task](job, settings, device, cache)
    if card is not None:
        record.finish(cache, device=str(device), model_id=card["id"])
        (job.output / _STARTED).unlink(missing_ok=True)
    return card


def run(job: _Job) -> float | None:
    """Train a model unless it is there already, and give its development score if it has one."""
    base = job.unvoiced if isinstance(job, TrainTalkersJob) else None
    record = Run("train", job, _custom_code(job), *([read_card(base)["id"]] if base else []))
    with record.alone():
        finished = _finished(job, record)
        card = finished or _train(job, record)
    if card is None:
        print(f"This shard is done. The last one to finish writes the model to {job.output}")
        return None
    if card["scores"] is not None:
        solver = f"; solver: {card['solver']}" if "solver" in card else ""
        PRINTERS[job.task](card["scores"], _TITLE + solver)
    print(f"{'Already trained: model' if finished else 'Wrote model'} {card['id']} in {job.output}")
    score: float | None = (card["scores"] or {}).get(RANKINGS[job.task].score)
    return score
