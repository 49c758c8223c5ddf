"""Turn a job's keys into the mixtures that it works on."""

import logging
from collections.abc import Iterable, Sequence

from torch import Tensor

from cochsep.cli.schemas.evaluate import EvaluateJob, EvaluateStopsJob, EvaluateTalkersJob
from cochsep.cli.schemas.mix import MixJob, MixStopsJob
from cochsep.cli.schemas.shared import CorpusJob
from cochsep.cli.schemas.train import TrainStopsJob, TrainTalkersJob
from cochsep.corpora.corpus import Corpus, read_corpus, speakers_set_aside
from cochsep.corpora.mixing import MixturePlan, plan_mixtures
from cochsep.corpora.noises import read_noise, read_noises
from cochsep.corpora.noisy import (
    NoisyPlan,
    Utterance,
    plan_noisy,
    read_labelled_corpus,
    read_noisy_premixed,
)
from cochsep.corpora.premixed import read_premixed
from cochsep.corpora.sexes import read_sexes
from cochsep.errors import ConfigError

_log = logging.getLogger(__name__)


def training_corpus(job: CorpusJob, *, least: int = 2) -> Corpus:
    """Read the speakers to train on, less those of a corpus's own test folder, as in TIMIT."""
    corpus = read_corpus(job.roots, job.speaker_level, least=least)
    aside = {name for root in job.roots for name in speakers_set_aside(corpus, [root])}
    if aside:
        _log.info("Leaving out the %d speakers of the corpus's own test folders.", len(aside))
    return {name: paths for name, paths in corpus.items() if name not in aside}


def talker_mixtures(job: MixJob | EvaluateJob | EvaluateTalkersJob) -> Sequence[MixturePlan]:
    """Plan two-talker mixtures, or list the stored ones."""
    if not isinstance(job, MixJob) and job.mixtures is not None:
        return read_premixed(job.mixtures)
    return plan_mixtures(read_corpus(job.roots, job.speaker_level), job.mixing, job.seed)


def noisy_mixtures(job: MixStopsJob | EvaluateStopsJob) -> Sequence[NoisyPlan]:
    """Plan mixtures of labelled speech and noise, or list the stored ones."""
    if isinstance(job, EvaluateStopsJob) and job.mixtures is not None:
        return read_noisy_premixed(job.mixtures)
    noises = {} if job.noise is None else read_noises(job.noise)
    return plan_noisy(
        read_labelled_corpus(job.roots, job.labels, job.speaker_level), noises, job.mixing, job.seed
    )


def speech_and_noise(job: TrainStopsJob) -> tuple[list[Utterance], dict[str, Tensor]]:
    """Give the labelled speech and the noises to train on, which a premixed set holds apart."""
    if job.mixtures is not None:
        plans = read_noisy_premixed(job.mixtures)
        return [plan.utterance for plan in plans], {
            plan.id: read_noise(plan.paths[2]) for plan in plans
        }
    utterances = read_labelled_corpus(job.roots, job.labels, job.speaker_level)
    if job.noise is None:
        raise ConfigError("noise= is required: a folder of noise recordings.")
    speakers = training_corpus(job, least=1)
    return [one for one in utterances if one.speaker in speakers], read_noises(job.noise)


def sexes_of(job: EvaluateTalkersJob | TrainTalkersJob, speakers: Iterable[str]) -> dict[str, str]:
    """Find what the job's data says of these speakers' sexes."""
    return read_sexes(speakers, job.roots if job.mixtures is None else [job.mixtures], job.speakers)
