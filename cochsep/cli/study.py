"""``cochsep study``."""

import json
import time
from dataclasses import asdict

from cochsep.compute import resolve_device
from cochsep.corpora.mixing import describe_mixtures
from cochsep.errors import ConfigError
from cochsep.settings.data import folders_of
from cochsep.settings.keys import keys_of
from cochsep.settings.verbs import TrainKeys
from cochsep.store.atomic import write_json
from cochsep.store.cache import open_cache
from cochsep.store.digests import digest
from cochsep.store.libraries import library_versions
from cochsep.store.runs import read_record
from cochsep.study import outputs
from cochsep.study.protocol import plan_protocol, read_speakers
from cochsep.study.running import MODELS, Study, model_settings
from cochsep.study.settings import StudyData, StudySettings

RECORD = "study.json"


def _protect(keys: TrainKeys, request: str) -> None:
    """Refuse a folder that holds anything of another study's."""
    taken = any((keys.output / name).exists() for name in (RECORD, MODELS, *outputs.FILES))
    if taken and not keys.overwrite and read_record(keys.output / RECORD).get("request") != request:
        raise ConfigError(
            f"{keys.output}: holds the results of a run with other settings or data. Choose "
            "another output, or add overwrite=true."
        )


def run(keys: TrainKeys, corpora: StudyData, settings: StudySettings) -> float | None:
    """Run whatever is left of the study, and give the proposed system's development HIT-FA."""
    device, started = resolve_device(keys.device), time.process_time()
    speakers = read_speakers(
        corpora.roots,
        folders_of(corpora.test_corpus),
        corpora.speaker_level,
        settings.test,
        settings.seed,
    )
    protocol = plan_protocol(*speakers, settings, settings.test)
    data = {
        "training": describe_mixtures(protocol.parts.training),
        "development": describe_mixtures(protocol.parts.development),
        "test": describe_mixtures(protocol.test),
    }
    # More rivals or exact channels only add to a study.
    request = digest(model_settings(settings), settings.test, data)
    _protect(keys, request)
    given = {one.name: getattr(corpora, one.name) for one in keys_of(corpora, "study")}
    record = {
        "format_version": 1,
        "request": request,
        "config": json.loads(json.dumps(asdict(keys) | given | asdict(settings), default=str)),
        "seed": settings.seed,
        "data": data,
        "libraries": library_versions(),
        "device": str(device),
    }
    with open_cache(keys.cache) as cache:
        study = Study(settings, protocol, keys.output, device, cache)
        outputs.remove(keys.output)
        write_json(keys.output / RECORD, record | {"finished": False})
        results = study.run()
    outputs.write(keys.output, results, settings.seed)
    models = {system: card["id"] for system, card in results.cards.items()}
    spent = {"cpu_seconds": round(time.process_time() - started), "computed": dict(cache.computed)}
    write_json(keys.output / RECORD, record | {"finished": True, "models": models} | spent)
    print(f"Wrote the study to {keys.output}")
    return results.development_score
