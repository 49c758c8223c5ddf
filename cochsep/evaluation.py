"""Score a model of any task, or another system's files, unless that is done already."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.compute import resolve_device
from cochsep.corpora.fingerprints import data_fingerprint
from cochsep.corpora.heard import find_overlap
from cochsep.corpora.intake import Intake
from cochsep.corpora.mixing import MixturePlan
from cochsep.features.feature_set import custom_code
from cochsep.inference.model import Model
from cochsep.runs import Product, Record, Run
from cochsep.settings.checks import require
from cochsep.settings.data import Data
from cochsep.settings.verbs import EvaluateKeys
from cochsep.store.cache import Cache, open_cache
from cochsep.store.digests import package_digest
from cochsep.store.files import SCORES, write_csv, write_scores_json
from cochsep.store.libraries import library_versions
from cochsep.store.requests import read_record
from cochsep.tasks import Task
from cochsep.tasks.stored import build_model, development_of, find_model

_TABLE = "scores.csv"
_FIGURES = ("channels.png", "snr.png", "local_snr.png", "si_snri.png")
_SCORES = Product(SCORES, (_TABLE, *_FIGURES), "the scores of another evaluation")


def evaluate(keys: EvaluateKeys, data: Data) -> tuple[Record, bool]:
    """Give what ``scores.json`` holds, and whether it was there already."""
    with open_cache(keys.cache) as cache:
        intake = Intake(cache)
        plans, model = Task(keys.task).scoring.mixtures(data, intake), None
    if data.estimates is None:
        settings, stored = find_model(keys.task, keys.recipe, keys.model)
        model = build_model(data.for_scoring(settings), stored.parts)
        about = _about(stored.card, plans, keys.allow_heard)
        system = stored.card["id"], custom_code(settings)
    else:
        for name, value in (("model", keys.model), ("recipe", keys.recipe)):
            require(value is None, name, value, "left out with estimates=")
        about, system = {}, (data_fingerprint({"estimates": data.estimates}, keys.cache), [])
    run = Run("evaluate", [keys, data], _SCORES, system, library_versions(), package_digest())

    def is_whole(record: Record) -> bool:
        request = read_record(keys.output / SCORES).get("request")
        return bool(request == record["request"]) and run.folder.is_own(SCORES)

    # The same keys ask for the scores of the model and data as they are now.
    with run.claim(
        finished=is_whole, replaces=lambda old: run.keys.match(old.get("config"))
    ) as done:
        if done:
            return read_record(keys.output / SCORES), True
        run.folder.protect([_TABLE])
        config = run.config | ({"mixing": None} if data.mixtures is not None else {})
        about |= {"task": keys.task, "config": config, "request": run.request}
        about |= {"data_fingerprint": run.fingerprint} | intake.record()
        with open_cache(keys.cache) as cache, run.finishing(cache) as (new, record):
            summary = _score(keys, data, plans, model, cache, about, new)
            device = str(resolve_device(keys.device))
            record |= {"device": device, "model_id": about.get("model_id")} | intake.record()
    return summary, False


def _about(card: Record, plans: Sequence[MixturePlan], allow_heard: bool) -> Record:
    overlap = find_overlap(card["data"], plans)
    overlap.report(allowed=allow_heard)
    return {"model_id": card["id"], **overlap.record(), "development": development_of(card)}


def _score(
    keys: EvaluateKeys,
    data: Data,
    plans: Sequence[MixturePlan],
    model: Model | None,
    cache: Cache,
    about: Record,
    folder: Path,
) -> Record:
    """Write ``scores.csv``, the figures and ``scores.json``."""
    task, device = Task(keys.task), resolve_device(keys.device)
    bank = GammatoneBank().to(device) if model is None else model.to(device).bank
    scorer = task.scoring.Scorer(bank, plans, data, cache)
    if model is None:
        assert data.estimates is not None
        scores = scorer.of_folder(data.estimates)
    else:
        scores = scorer.of_model(model)
    summary = task.scoring.summarise(scores) | about
    if task.settings.RANKING.depends_on_bank:
        summary["bank"] = asdict(bank.settings)
    write_csv(folder / _TABLE, [task.scoring.as_row(score) for score in scores])
    task.scoring.draw(folder, scores, bank)
    write_scores_json(folder, summary)
    return summary
