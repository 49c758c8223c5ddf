"""Turn a job's keys into the mixtures that it works on."""

from collections.abc import Sequence

from cochsep.cli.schemas import EvaluateJob, EvaluateStopsJob, MixJob, MixStopsJob
from cochsep.data.corpus import read_corpus
from cochsep.data.mixing import MixturePlan, plan_mixtures
from cochsep.data.noises import read_noises
from cochsep.data.noisy import NoisyPlan, plan_noisy, read_labelled_corpus, read_noisy_premixed
from cochsep.data.premixed import read_premixed


def talker_mixtures(job: MixJob | EvaluateJob) -> Sequence[MixturePlan]:
    """Plan two-talker mixtures, or list the stored ones."""
    if isinstance(job, EvaluateJob) and job.mixtures is not None:
        return read_premixed(job.mixtures)
    return plan_mixtures(read_corpus(job.roots), job.mixing, job.seed)


def noisy_mixtures(job: MixStopsJob | EvaluateStopsJob) -> Sequence[NoisyPlan]:
    """Plan mixtures of labelled speech and noise, or list the stored ones."""
    if isinstance(job, EvaluateStopsJob) and job.mixtures is not None:
        return read_noisy_premixed(job.mixtures)
    noises = {} if job.noise is None else read_noises(job.noise)
    return plan_noisy(read_labelled_corpus(job.roots, job.labels), noises, job.mixing, job.seed)
