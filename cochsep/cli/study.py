"""``cochsep study``."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.mixing import count_mixtures
from cochsep.runs import Product, Record, Run
from cochsep.runtime.devices import resolve_device, working_on
from cochsep.settings.data import folders_of
from cochsep.settings.verbs import TrainKeys
from cochsep.store.atomic import write_json
from cochsep.store.cache import open_cache
from cochsep.store.digests import digest
from cochsep.store.libraries import library_versions
from cochsep.store.requests import Keys, plain
from cochsep.study import outputs
from cochsep.study.protocol import plan_protocol, read_speakers
from cochsep.study.running import Study, model_settings
from cochsep.study.settings import StudyData, StudySettings

RECORD = "study.json"
_STUDY = Product(RECORD, outputs.FILES, "the results of a run with other settings or data", RECORD)


class _StudyRun(Run):
    """A study is identified by its mixtures. More rivals or exact channels extend it."""

    def __init__(self, job: Sequence[Any], data: Mapping[str, Record]) -> None:
        super().__init__("study", job, _STUDY)
        self._settings, self._data = job[-1], data
        self.request = digest(model_settings(self._settings), self._settings.test, data)

    def made(self, record: Mapping[str, Any]) -> bool:
        config = record.get("config", {})
        own = Keys("study", [self._settings]).as_stored(config, "setting")
        stored = {part: one.get("fingerprint") for part, one in record.get("data", {}).items()}
        return stored == {part: one["fingerprint"] for part, one in self._data.items()} and all(
            config.get(name) == own[name] for name in own.keys() - {"rivals", "exact_channels"}
        )


def run(keys: TrainKeys, corpora: StudyData, settings: StudySettings) -> float | None:
    """Run whatever is left of the study, and give the proposed system's development HIT-FA."""
    device, started = resolve_device(keys.device), time.process_time()
    with open_cache(keys.cache) as cache:
        corpus_check = CorpusCheck(cache)
        speakers = read_speakers(
            corpora.roots,
            folders_of(corpora.test_corpus),
            corpora.speaker_level,
            settings.test,
            settings.seed,
            partial(corpus_check.speakers, cut=True),
        )
    protocol = plan_protocol(*speakers, settings, settings.test)
    data = {
        "training": count_mixtures(protocol.parts.training),
        "development": count_mixtures(protocol.parts.development),
        "test": count_mixtures(protocol.test),
    }
    job = _StudyRun([keys, corpora, settings], data)
    record: Record = {
        "format_version": 1,
        "request": job.request,
        "config": plain(job.keys.values | asdict(settings)),
        "seed": settings.seed,
        "data": data,
        "libraries": library_versions(),
        "device": str(device),
        **corpus_check.record(),
    }
    with job.claim():
        job.folder.protect(outputs.FILES)
        with open_cache(keys.cache) as cache, working_on(device):
            study = Study(settings, protocol, job.folder, device, cache)
            job.folder.remove(outputs.FILES)  # Old results must not stay beside new models.
            with job.folder.writing() as new:
                write_json(new / RECORD, record | {"finished": False})
            results = study.run()
        record["models"] = {system: card["id"] for system, card in results.cards.items()}
        with job.folder.writing(last=RECORD) as new:
            outputs.write(new, results, settings.seed)
            record["cpu_seconds"] = round(time.process_time() - started)
            write_json(new / RECORD, record | {"finished": True, "computed": dict(cache.computed)})
    print(f"Wrote the study to {keys.output}")
    return results.development_score
