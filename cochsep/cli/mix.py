"""``cochsep mix``."""

from cochsep.cli.schemas import MixJob
from cochsep.data.corpus import read_corpus
from cochsep.data.mixing import plan_mixtures
from cochsep.data.premixed import write_premixed


def run(job: MixJob) -> None:
    """Write the mixtures that ``evaluate`` would make with the same keys."""
    plans = plan_mixtures(read_corpus(job.roots), job.mixing, job.seed)
    write_premixed(job.output, plans)
    print(f"Wrote {len(plans)} mixtures to {job.output}")
