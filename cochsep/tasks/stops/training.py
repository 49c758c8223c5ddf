"""Train a separator of stops from phone-labelled speech and noise recordings."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.corpus import Corpus, file_of
from cochsep.corpora.leakage.overlap import HeardSounds, describe_noises
from cochsep.corpora.mixing import Source, describe_sources
from cochsep.corpora.noises import read_noises, usable_noises
from cochsep.corpora.noisy import (
    NoisyPairing,
    Utterance,
    cut_utterances,
    label_corpus,
    plan_noisy,
    read_noisy_premixed,
    read_stops,
)
from cochsep.corpora.partition import hold_out, shuffled
from cochsep.corpora.rooms import read_rooms
from cochsep.corpora.sources import training_corpus
from cochsep.errors import ConfigError, CorpusError
from cochsep.learning.learner import Learner
from cochsep.learning.lineage import (
    Stages,
    joined,
    stages_named,
)
from cochsep.learning.refiner_training import RefinerTraining
from cochsep.network.layers import halved
from cochsep.runtime.compute import seeded
from cochsep.scenes.training_data import Split, TrainingData
from cochsep.store.digests import digest
from cochsep.store.model_folder import StoredModel
from cochsep.tasks.development import development_score, scores_now
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.speech.rumble import without_rumble
from cochsep.tasks.stops.model import NetworkModel
from cochsep.tasks.stops.network import train_own_network
from cochsep.tasks.stops.paper_model import OnsetModel
from cochsep.tasks.stops.paper_training import train_onsets
from cochsep.tasks.stops.scoring import Scorer
from cochsep.tasks.stops.settings import Data, StopsSettings
from cochsep.tasks.stops.threshold import Stops, choose_threshold, shortage

_log = logging.getLogger(__name__)


def speech_and_noise(
    data: Data, corpus_check: CorpusCheck
) -> tuple[list[Utterance], dict[str, Tensor]]:
    """Give the labelled speech and the noises, from a corpus or from a premixed set's sources."""
    if data.mixtures is not None:
        plans = read_noisy_premixed(data.mixtures, corpus_check, data.tier)
        noises = usable_noises(
            {plan.id: file_of(plan.paths[2]) for plan in plans}, corpus_check, True
        )
        return cut_utterances((plan.utterance for plan in plans), corpus_check), noises
    utterances = label_corpus(
        training_corpus(data, least=1), data.roots, data.labels, corpus_check, data.tier
    )
    if data.noise is None:
        raise ConfigError("noise= is required: a folder of noise recordings.")
    return cut_utterances(utterances, corpus_check), read_noises(data.noise, corpus_check, cut=True)


def fit(settings: StopsSettings, data: Data, workspace: Workspace) -> Fitted:
    """Fit the paper's classifier, or the learned model's threshold and, if asked, its networks."""
    utterances, noises = speech_and_noise(data, workspace.corpus_check)
    stops = read_stops(utterances, workspace.corpus_check)
    rooms = read_rooms(data.rooms, workspace.corpus_check)
    if settings.method == "onsets":
        paper = OnsetModel(settings).to(workspace.device)
        fitted = train_onsets(paper, utterances, noises, [*rooms.values()])
        # The paper keeps nothing back for development, so there is no score to record.
        record = {"fitted": fitted, "data": {"training": _describe(utterances, noises)}}
        return Fitted(settings, paper.parts(), record)
    with seeded(settings.seed):
        model = NetworkModel(settings).to(workspace.device)
    speech: Corpus = {}
    for one in utterances:
        speech.setdefault(one.speaker, []).append(one.audio)
    labelled = TrainingData(data.roots, speech, noises, rooms)
    return _fit_networks(model, stops, labelled, data, workspace)


def _describe(utterances: Sequence[Utterance], noises: Mapping[str, Tensor]) -> dict[str, Any]:
    speakers = sorted({utterance.speaker for utterance in utterances})
    heard = describe_sources([Source.of(one.audio, one.speaker) for one in utterances])
    return {"utterances": len(utterances), "speakers": speakers} | heard | describe_noises(noises)


def _divide(
    labelled: TrainingData, settings: StopsSettings, data: Data, corpus_check: CorpusCheck
) -> Split:
    """Add the data of the keys ``more_*``, and hold out some speakers and noises."""
    seed, share = settings.seed, settings.network.held_out_share
    speakers = hold_out(shuffled(labelled.speech, seed, "network"), share, "speaker")
    held = hold_out(shuffled(labelled.noises, seed, "network"), share, "noise recording")
    return labelled.divide(speakers, held, data, corpus_check)


def _fit_networks(
    model: NetworkModel, stops: Stops, labelled: TrainingData, data: Data, workspace: Workspace
) -> Fitted:
    """Keep, adapt or train each network, and choose the threshold."""
    settings, refiner, check = model.settings, model.refiner, workspace.corpus_check
    learner = Learner(settings, data.start, workspace.folder)
    giver = learner.provide("network", model.network, train=settings.network.train)
    if refiner is not None:
        learner.provide("refiner", refiner, train=settings.refiner.train)
    stages = Stages()
    if settings.network.train or settings.refiner.train:
        split = _divide(labelled, settings, data, check)
        with_labels = Split(*(part.only({one.audio for one in stops}) for part in split))
        if settings.network.train:
            stages["network"] = with_labels.kept.describe()
        # Without more_speech, the network's entry describes the refiner's data too.
        if settings.refiner.train and (data.more_speech or not stages):
            stages["refiner"] = split.kept.describe()
    tuned = _tuned_on(giver) if giver and settings.keeps_detector else {}
    stages = joined(stages, learner.earlier, tuned)
    plans, noises, development = _development(settings, stops, labelled, stages, check)
    refits = _refits_threshold(settings, giver, shortage(plans, noises))
    if giver and not refits:
        model.threshold.copy_(giver.parts["detector"]["threshold"])
        stages = joined(stages, _tuned_on(giver))
        limit = giver.settings(StopsSettings).false_stops_per_minute
        # Record the limit for which the kept threshold was chosen.
        settings = replace(settings, false_stops_per_minute=limit)
    scores = scores_now(Scorer(model.bank, plans), model)

    def with_new_threshold() -> Sequence[Any]:
        model.threshold.fill_(choose_threshold(model, plans, stops, noises))
        return scores()

    if settings.network.train:
        score = development_score(settings.task, plans, with_new_threshold)
        train_own_network(model, [*stops], with_labels, learner, score, check)
    if refiner is not None and settings.refiner.train:
        RefinerTraining(
            refiner,
            settings.refiner,
            settings.scenes,
            model.bank,
            model.conditioning,
            (settings.bank, model.network.state_dict()),
            without_rumble if settings.removes_rumble else None,
        ).run(learner, split, development_score(settings.task, plans, scores, "si_snr_db"))
    final = with_new_threshold() if refits else scores()
    record = {
        "fitted": {"threshold": float(model.threshold)},
        "data": stages | {"development": development},
    }
    parts = {name: halved(state) for name, state in model.parts().items()}
    return Fitted(settings, parts, record | learner.record(), plans, final)


def _tuned_on(giver: StoredModel) -> Stages:
    """Give the entries of the data on which a model's threshold was chosen."""
    return stages_named(giver, "detector") or {"detector": giver.card["data"]["development"]}


def _refits_threshold(settings: StopsSettings, giver: StoredModel | None, lack: str | None) -> bool:
    """Say whether to choose a new threshold. With too little data, that of ``giver`` is kept."""
    if settings.keeps_detector or lack is None:
        return not settings.keeps_detector
    if giver is None:
        _log.warning("%s. This one will be rough.", lack)
        return True
    limit = giver.settings(StopsSettings).false_stops_per_minute
    if not settings.network.train and settings.false_stops_per_minute == limit:
        _log.warning("%s. So it is not refitted, and the starting model's is kept.", lack)
        return False
    more = " or network.held_out_share" if settings.network.train else ""
    raise CorpusError(f"{lack}. Give more recordings, or raise mixing.count{more}.")


class _Development(NamedTuple):
    plans: Sequence[NoisyPairing]
    noises: Mapping[str, Tensor]
    entry: dict[str, Any]
    """For the card's ``data``."""


def _development(
    settings: StopsSettings,
    stops: Stops,
    labelled: TrainingData,
    stages: Stages,
    corpus_check: CorpusCheck,
) -> _Development:
    """Plan development mixtures, if possible from speech and noise that no stage trained on."""
    seen, learned = corpus_check.heard_by(stages), HeardSounds(stages)
    unseen = [one for one in stops if one.speaker not in seen]
    unheard = {name: noise for name, noise in labelled.noises.items() if noise not in learned}
    if not (unseen and unheard):
        _log.warning("The network has heard these speakers or noises, so it scores too high.")
    unseen, unheard = unseen or list(stops), unheard or dict(labelled.noises)
    # If a network is trained in these rooms, they would make its development scores too high.
    rooms = [] if settings.network.train or settings.refiner.train else [*labelled.rooms.values()]
    plans = plan_noisy(unseen, unheard, settings.mixing, settings.seed, rooms)
    files = [
        (plan.id, plan.utterance.audio, plan.utterance.labels, plan.excerpt_seed) for plan in plans
    ]
    entry = _describe(list(dict.fromkeys(plan.utterance for plan in plans)), unheard)
    tiers = sorted({plan.utterance.tier for plan in plans if plan.utterance.tier})
    entry["fingerprint"] = digest(files, unheard, *rooms, *tiers)[:16]
    return _Development(plans, unheard, entry)
