"""``cochsep mix``."""

from cochsep.corpora.check import CorpusCheck
from cochsep.runs import Product, Run
from cochsep.settings.data import Data
from cochsep.settings.verbs import MixKeys
from cochsep.tasks import Task

_MIXTURES = Product("metadata.csv", ("s1/*.phn",), "other mixtures")


def run(keys: MixKeys, data: Data) -> None:
    """Write the mixtures that ``evaluate`` would make with the same keys."""
    scoring, corpus_check = Task(keys.task).scoring, CorpusCheck()
    plans, job = scoring.mixtures(data, corpus_check), Run("mix", [keys, data], _MIXTURES)
    # A set may be extended. Writing refuses any mixture that differs from the one on disk.
    with job.claim(replaces=lambda record: True):
        scoring.write_mixtures(job.folder, plans)
        with job.finishing() as (_, record):
            record |= corpus_check.record()
    print(f"Wrote the mixtures to {keys.output}")
