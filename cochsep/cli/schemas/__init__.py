"""The verbs, and the keys of each."""

from cochsep.cli.schemas.cache import CacheJob
from cochsep.cli.schemas.demo import DemoJob
from cochsep.cli.schemas.evaluate import EvaluateJob, EvaluateStopsJob, EvaluateTalkersJob
from cochsep.cli.schemas.mix import MixJob, MixStopsJob
from cochsep.cli.schemas.report import ReportJob
from cochsep.cli.schemas.separate import SeparateJob
from cochsep.cli.schemas.shared import Job
from cochsep.cli.schemas.study import StudyJob
from cochsep.cli.schemas.train import TrainJob, TrainStopsJob, TrainTalkersJob

VERBS = {
    "demo": "separate a bundled mixture of two synthetic voices, and score it",
    "separate": "separate a file, a folder tree or a list of paths",
    "mix": "write seeded mixtures with their sources",
    "train": "train a model",
    "evaluate": "score a model, or another system's estimates",
    "study": "run the 2012 paper's whole study: its figure and tables, beside its numbers",
    "report": "rank the jobs of a sweep: a table, report.csv and a plot",
    "cache": "show or clear the cache of mixtures, pitch and features",
}

COMMON: dict[str, type] = {"report": ReportJob, "cache": CacheJob}
"""The verbs that have no task."""

SCHEMAS: dict[str, dict[str, type[Job]]] = {
    "unvoiced": {
        "demo": DemoJob,
        "separate": SeparateJob,
        "mix": MixJob,
        "train": TrainJob,
        "evaluate": EvaluateJob,
        "study": StudyJob,
    },
    "stops": {
        "demo": DemoJob,
        "separate": SeparateJob,
        "mix": MixStopsJob,
        "train": TrainStopsJob,
        "evaluate": EvaluateStopsJob,
    },
    "talkers": {
        "demo": DemoJob,
        "separate": SeparateJob,
        "mix": MixJob,
        "train": TrainTalkersJob,
        "evaluate": EvaluateTalkersJob,
    },
}
