"""``cochsep train``."""

from dataclasses import fields
from typing import Any

from cochsep.cli.schemas.train import TrainJob, TrainStopsJob
from cochsep.cli.sources import speech_and_noise
from cochsep.compute import resolve_device
from cochsep.data.cache import open_cache
from cochsep.data.corpus import read_corpus
from cochsep.data.premixed import read_premixed
from cochsep.errors import ConfigError
from cochsep.scoring.tables import print_stops, print_unvoiced
from cochsep.settings import TASKS
from cochsep.tasks.model_folder import CARD
from cochsep.tasks.stops import training as stops
from cochsep.tasks.unvoiced import training as unvoiced

_TITLE = "Development mixtures (thresholds were chosen on these)"


def run(job: TrainJob | TrainStopsJob) -> float | None:
    """Train a model, and give its development score if it has one: HIT-FA, or E_M for stops."""
    schema = TASKS[job.task]
    settings: Any = schema(**{key.name: getattr(job, key.name) for key in fields(schema)})
    if (job.output / CARD).exists() and not job.overwrite:
        raise ConfigError(f"{job.output}: already holds a model. Add overwrite=true to replace it.")
    device = resolve_device(job.device)
    score: float | None = None
    if isinstance(job, TrainJob):
        data = (
            read_corpus(job.roots, job.speaker_level)
            if job.mixtures is None
            else read_premixed(job.mixtures)
        )
        with open_cache(job.cache) as cache:
            written = unvoiced.train(
                settings, data, job.output, device, cache, job.shard or 0, job.shards
            )
        if written is None:
            return None
        card = written
        print_unvoiced(card["scores"], f"{_TITLE}; solver: {card['solver']}")
        score = card["scores"]["hit_fa"]
    else:
        card = stops.train(settings, *speech_and_noise(job), job.output, device)
        if card["scores"] is not None:
            print_stops(card["scores"], _TITLE)
            score = card["scores"]["e_m"]
    print(f"Wrote model {card['id']} to {job.output}")
    return score
