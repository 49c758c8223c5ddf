"""``cochsep train``."""

from dataclasses import fields

from cochsep.cli.schemas import TrainJob
from cochsep.compute import resolve_device
from cochsep.data.corpus import read_corpus
from cochsep.data.premixed import read_premixed
from cochsep.errors import ConfigError
from cochsep.scoring.tables import print_scores
from cochsep.settings import ModelSettings
from cochsep.tasks.model_folder import CARD
from cochsep.tasks.unvoiced.training import train


def run(job: TrainJob) -> float | None:
    """Train a model, and give its HIT-FA on the development mixtures."""
    settings = ModelSettings(**{key.name: getattr(job, key.name) for key in fields(ModelSettings)})
    if (job.output / CARD).exists() and not job.overwrite:
        raise ConfigError(f"{job.output}: already holds a model. Add overwrite=true to replace it.")
    data = read_corpus(job.roots) if job.mixtures is None else read_premixed(job.mixtures)
    card = train(settings, data, job.output, resolve_device(job.device))
    print_scores(card["scores"], "Development mixtures (the thresholds were chosen on these)")
    print(f"Wrote model {card['id']} (solver: {card['solver']}) to {job.output}")
    score: float | None = card["scores"]["hit_fa"]
    return score
