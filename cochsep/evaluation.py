"""Score a model of any task, or another system's files, unless that is done already."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import cast

import torch

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.checksums import data_fingerprint
from cochsep.corpora.leakage.overlap import find_overlap
from cochsep.corpora.mixing import MixturePlan
from cochsep.corpora.sexes import sex_tables
from cochsep.inference.model import Model
from cochsep.runs import Product, Record, Run
from cochsep.runtime.devices import resolve_device, working_on
from cochsep.scoring.estimates import Estimates
from cochsep.scoring.extra_metrics import Metrics
from cochsep.scoring.tables import latex
from cochsep.settings.checks import require
from cochsep.settings.data import Data
from cochsep.settings.verbs import EvaluateKeys
from cochsep.store.cache import Cache, open_cache
from cochsep.store.digests import package_digest
from cochsep.store.files import PAGE, SCORES, SCORES_TABLE, write_csv, write_scores_json
from cochsep.store.libraries import library_versions
from cochsep.store.own_code import custom_code
from cochsep.store.requests import read_record
from cochsep.tasks import Task
from cochsep.tasks.page import about_evaluation, evaluation_page
from cochsep.tasks.stored import build_model, development_of, find_model
from cochsep.tasks.summary import Scored, guide_of, scored, tables

_LATEX = "scores.tex"


def evaluate(keys: EvaluateKeys, data: Data) -> tuple[Record, bool]:
    """Give what ``scores.json`` holds, and whether it was there already."""
    device = resolve_device(keys.device)
    metrics = Metrics(keys.metrics if isinstance(keys.metrics, list | tuple) else [keys.metrics])
    task = _scored_task(keys.task, data)
    with open_cache(keys.cache) as cache:
        corpus_check = CorpusCheck(cache)
        plans, model = task.scoring.mixtures(data, corpus_check), None
    if data.estimates is None:
        settings, stored = find_model(keys.task, keys.recipe, keys.model)
        model = build_model(data.for_scoring(settings), stored.parts)
        about = _about(stored.card, plans, keys.allow_heard)
        system = stored.card["id"], custom_code(settings)
    else:
        for name, value in (("model", keys.model), ("recipe", keys.recipe)):
            require(value is None, name, value, "left out with estimates=")
        about, system = {}, (data_fingerprint({"estimates": data.estimates}, keys.cache), [])
    usual = (SCORES_TABLE, *guide_of(task).figures)
    run = Run(
        "evaluate",
        [keys, data],
        Product(SCORES, usual, "the scores of another evaluation"),
        system,
        library_versions(),
        package_digest(),
        sex_tables([data.mixtures] if data.mixtures else data.roots),
        *metrics.code,
    )

    def is_whole(record: Record) -> bool:
        request = read_record(keys.output / SCORES).get("request")
        is_there = run.folder.is_own(SCORES) and (keys.output / SCORES_TABLE).exists()
        return bool(request == record["request"]) and is_there

    # Scores with the same keys may be replaced: the model or the data has changed since.
    with run.claim(
        finished=is_whole, replaces=lambda old: run.keys.match(old.get("config"))
    ) as done:
        if done:
            return read_record(keys.output / SCORES), True
        run.folder.protect([SCORES_TABLE, _LATEX, PAGE])
        config = run.config | ({"mixing": None} if data.mixtures is not None else {})
        about |= {"task": task.name, "config": config, "request": run.request}
        about |= {"data_fingerprint": run.fingerprint} | corpus_check.record()
        with open_cache(keys.cache, rereads=False) as cache, run.finishing(cache) as (new, record):
            with working_on(device):
                summary = _score(task, data, plans, model, metrics, cache, about, new, device)
            record |= {
                "device": str(device),
                "model_id": about.get("model_id"),
            } | corpus_check.record()
    return summary, False


def _scored_task(name: str, data: Data) -> Task:
    """Give the task whose scores this data allows. See ``ScoringModule``."""
    scored_as = getattr(Task(name).scoring, "scored_as", lambda data: name)
    return Task(scored_as(data))


def _about(card: Record, plans: Sequence[MixturePlan], allow_heard: bool) -> Record:
    overlap = find_overlap(card["data"], plans)
    overlap.report(allowed=allow_heard)
    return {"model_id": card["id"], **overlap.record(), "development": development_of(card)}


def _score(
    task: Task,
    data: Data,
    plans: Sequence[MixturePlan],
    model: Model | None,
    metrics: Metrics,
    cache: Cache,
    about: Record,
    folder: Path,
    device: torch.device,
) -> Record:
    """Write the tables, the figures, the page and ``scores.json``."""
    bank = GammatoneBank().to(device) if model is None else model.to(device).bank
    scorer = task.scoring.Scorer(bank, plans, data, cache)
    system = Estimates(cast(Path, data.estimates)) if model is None else model
    scores, added = scorer.of_system(system, metrics)
    summary, rows = scored(task, plans, scores, added)
    scorer.add_conditions(summary, rows)
    summary |= about | (
        {"bank": asdict(bank.settings)} if task.settings.RANKING.depends_on_bank else {}
    )
    write_csv(folder / SCORES_TABLE, rows)
    text = latex(tables(task, summary), about_evaluation(task, summary))
    (folder / _LATEX).write_text(text, "utf-8", "replace")
    task.scoring.draw(folder, scores, bank)
    page = evaluation_page(task, Scored(summary, rows), scorer, system, folder)
    (folder / PAGE).write_bytes(page)
    write_scores_json(folder, summary)
    return summary
