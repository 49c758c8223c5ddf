"""``cochsep study``."""

import json
import time
from dataclasses import asdict, fields

from cochsep.cli.runs import read_record
from cochsep.cli.schemas.study import StudyJob
from cochsep.compute import resolve_device
from cochsep.errors import ConfigError
from cochsep.store.atomic import write_json
from cochsep.store.cache import open_cache
from cochsep.store.digests import digest
from cochsep.store.libraries import library_versions
from cochsep.study import outputs
from cochsep.study.protocol import plan_protocol, read_speakers
from cochsep.study.running import MODELS, Study, model_settings
from cochsep.study.settings import StudySettings
from cochsep.tasks.unvoiced.training import describe_mixtures

RECORD = "study.json"


def _protect(job: StudyJob, request: str) -> None:
    """Refuse a folder that holds anything of another study's."""
    taken = any((job.output / name).exists() for name in (RECORD, MODELS, *outputs.FILES))
    if taken and not job.overwrite and read_record(job.output / RECORD).get("request") != request:
        raise ConfigError(
            f"{job.output}: holds the results of a run with other settings or data. Choose another "
            "output, or add overwrite=true."
        )


def run(job: StudyJob) -> float | None:
    """Run whatever is left of the study, and give the proposed system's development HIT-FA."""
    settings = StudySettings(**{key.name: getattr(job, key.name) for key in fields(StudySettings)})
    device, started = resolve_device(job.device), time.process_time()
    speakers = read_speakers(job.roots, job.test_roots, job.speaker_level, job.test, job.seed)
    protocol = plan_protocol(*speakers, settings, job.test)
    data = {
        "training": describe_mixtures(protocol.parts.training),
        "development": describe_mixtures(protocol.parts.development),
        "test": describe_mixtures(protocol.test),
    }
    # More rivals or exact channels only add to a study.
    request = digest(model_settings(settings), job.test, data)
    _protect(job, request)
    record = {
        "format_version": 1,
        "request": request,
        "config": json.loads(json.dumps(asdict(job), default=str)),
        "seed": job.seed,
        "data": data,
        "libraries": library_versions(),
        "device": str(device),
    }
    with open_cache(job.cache) as cache:
        study = Study(settings, protocol, job.output, device, cache)
        outputs.remove(job.output)
        write_json(job.output / RECORD, record | {"finished": False})
        results = study.run()
    outputs.write(job.output, results, job.seed)
    models = {system: card["id"] for system, card in results.cards.items()}
    spent = {"cpu_seconds": round(time.process_time() - started), "computed": dict(cache.computed)}
    write_json(job.output / RECORD, record | {"finished": True, "models": models} | spent)
    print(f"Wrote the study to {job.output}")
    return results.development_score
