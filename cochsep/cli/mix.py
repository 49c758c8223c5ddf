"""``cochsep mix``."""

from cochsep.settings.data import Data
from cochsep.settings.verbs import MixKeys
from cochsep.store.runs import Run
from cochsep.tasks import Task


def run(keys: MixKeys, data: Data) -> None:
    """Write the mixtures that ``evaluate`` would make with the same keys."""
    record, scoring = Run("mix", [keys, data]), Task(keys.task).scoring
    scoring.write_mixtures(keys.output, scoring.mixtures(data))
    record.finish()
    print(f"Wrote the mixtures to {keys.output}")
