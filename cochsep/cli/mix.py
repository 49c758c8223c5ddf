"""``cochsep mix``."""

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.cli.runs import Run
from cochsep.cli.schemas.mix import MixJob, MixStopsJob
from cochsep.cli.sources import noisy_mixtures, talker_mixtures
from cochsep.corpora.premixed import write_premixed
from cochsep.formats.labels import write_phn


def run(job: MixJob | MixStopsJob) -> None:
    """Write the mixtures that ``evaluate`` would make with the same keys."""
    record = Run("mix", job)
    if isinstance(job, MixJob):
        write_premixed(job.output, talker_mixtures(job))
    else:
        plans = noisy_mixtures(job)
        phones = [plan.utterance.read()[1] for plan in plans]
        write_premixed(job.output, plans, "mix")
        for plan, labels in zip(plans, phones, strict=True):
            write_phn(job.output / "s1" / f"{plan.id}.phn", labels, SAMPLE_RATE)
    record.finish()
    print(f"Wrote the mixtures to {job.output}")
