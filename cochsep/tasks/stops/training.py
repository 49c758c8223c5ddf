"""Train a separator of stops from phone-labelled speech and noise recordings."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor

from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.corpus import Corpus, file_of
from cochsep.corpora.leakage.overlap import HeardSounds, describe_noises
from cochsep.corpora.mixing import Source, describe_sources
from cochsep.corpora.noises import read_noises, usable_noises
from cochsep.corpora.noisy import (
    Utterance,
    cut_utterances,
    label_corpus,
    plan_noisy,
    read_noisy_premixed,
    read_stops,
)
from cochsep.corpora.partition import shuffled
from cochsep.corpora.rooms import read_rooms
from cochsep.corpora.sources import training_corpus
from cochsep.errors import ConfigError, CorpusError
from cochsep.learning.lineage import (
    Stages,
    further_seed,
    joined,
    keep_network,
    provide_part,
    stages_named,
    take_part,
)
from cochsep.learning.refiner_training import RefinerTraining
from cochsep.network.layers import halved
from cochsep.runtime.compute import seeded
from cochsep.scenes.training_data import Split, TrainingData
from cochsep.store.digests import digest
from cochsep.store.model_folder import bundled, read_model
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.speech.rumble import without_rumble
from cochsep.tasks.stops.model import NetworkModel
from cochsep.tasks.stops.network import train_own_network
from cochsep.tasks.stops.paper_model import OnsetModel
from cochsep.tasks.stops.paper_training import train_onsets
from cochsep.tasks.stops.scoring import Scorer
from cochsep.tasks.stops.settings import Data, StopsSettings
from cochsep.tasks.stops.threshold import Stops, choose_threshold

_log = logging.getLogger(__name__)


def speech_and_noise(
    data: Data, corpus_check: CorpusCheck
) -> tuple[list[Utterance], dict[str, Tensor]]:
    """Give the labelled speech and the noises to train on, which a premixed set holds apart."""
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
    """Fit the paper's classifier; or a threshold and, if asked, the network and the last stage."""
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
    stages = _provide_networks(model, utterances, labelled, data, workspace)
    return _develop(model, stops, labelled, stages, workspace.corpus_check)


def _describe(utterances: Sequence[Utterance], noises: Mapping[str, Tensor]) -> dict[str, Any]:
    speakers = sorted({utterance.speaker for utterance in utterances})
    heard = describe_sources([Source.of(one.audio, one.speaker) for one in utterances])
    return {"utterances": len(utterances), "speakers": speakers} | heard | describe_noises(noises)


def _hold_out(names: Iterable[str], settings: StopsSettings, kind: str) -> set[str]:
    order = shuffled(set(names), settings.seed, "network")
    if len(order) < 2:
        raise CorpusError(f"Training a network needs two {kind}s, to keep one for development.")
    return set(
        order[: min(len(order) - 1, max(1, round(settings.network.held_out_share * len(order))))]
    )


def _divide(
    labelled: TrainingData, settings: StopsSettings, data: Data, corpus_check: CorpusCheck
) -> Split:
    """Add the further speech and noise, and hold some of all out."""
    speakers = _hold_out(labelled.speech, settings, "speaker")
    held = _hold_out(labelled.noises, settings, "noise recording")
    return labelled.divide(speakers, held, data, corpus_check)


def _provide_networks(
    model: NetworkModel,
    utterances: Sequence[Utterance],
    labelled: TrainingData,
    data: Data,
    workspace: Workspace,
) -> Stages:
    """Train the networks or keep those of ``start`` or the bundled model. Say what they heard."""
    settings, network, refiner = model.settings, model.network, model.refiner
    start = None if data.start is None else read_model(data.start)
    stages, earlier, seed = Stages(), [], further_seed(settings.seed, start)
    if not settings.network.train:
        giver = start or read_model(bundled(settings.task))
        earlier.append(keep_network(network, settings, giver))
        if settings.keeps_detector:
            model.threshold.copy_(giver.parts["detector"]["threshold"])
            tuned = stages_named(giver, "detector") or {
                "detector": giver.card["data"]["development"]
            }
            earlier.append(tuned)
    elif start is not None:
        earlier.append(take_part(network, start, "network"))
    if refiner is not None:
        anew = settings.refiner.train
        earlier.append(provide_part(refiner, "refiner", settings.task, start, train=anew))
    if settings.network.train or settings.refiner.train:
        split = _divide(labelled, settings, data, workspace.corpus_check)
    if settings.network.train:
        stages["network"] = train_own_network(
            network, model.bank, utterances, split, settings, seed, workspace
        )
    if refiner is not None and settings.refiner.train:
        below = settings.bank, network.state_dict()
        refining = RefinerTraining(
            refiner,
            settings.refiner,
            settings.scenes,
            model.bank,
            model.conditioning,
            below,
            without_rumble if settings.removes_rumble else None,
        )
        refining.run(split, seed, workspace.folder)
        if data.more_speech or not settings.network.train:  # Or both have heard the same.
            stages["refiner"] = split.kept.describe()
    return joined(stages, *earlier)


def _develop(
    model: NetworkModel,
    stops: Stops,
    labelled: TrainingData,
    stages: Stages,
    corpus_check: CorpusCheck,
) -> Fitted:
    """Choose the threshold and score the model, on sounds that it has not learned, if any."""
    settings, noises = model.settings, labelled.noises
    seen, learned = corpus_check.heard_by(stages), HeardSounds(stages)
    unseen = [one for one in stops if one.speaker not in seen]
    unheard = {name: noise for name, noise in noises.items() if noise not in learned}
    if not (unseen and unheard):
        _log.warning("The network has heard these speakers or noises, so the scores will flatter.")
    unseen, unheard = unseen or list(stops), unheard or dict(noises)
    # Rooms that a network has just learned from are no test of it.
    rooms = [] if settings.network.train or settings.refiner.train else [*labelled.rooms.values()]
    plans = plan_noisy(unseen, unheard, settings.mixing, settings.seed, rooms)
    if not settings.keeps_detector:
        model.threshold.fill_(choose_threshold(model, plans, stops, unheard))
    files = [
        (plan.id, plan.utterance.audio, plan.utterance.labels, plan.excerpt_seed) for plan in plans
    ]
    development = _describe(list(dict.fromkeys(plan.utterance for plan in plans)), unheard)
    tiers = sorted({plan.utterance.tier for plan in plans if plan.utterance.tier})
    development["fingerprint"] = digest(files, unheard, *rooms, *tiers)[:16]
    record = {
        "fitted": {"threshold": float(model.threshold)},
        "data": stages | {"development": development},
    }
    parts = {name: halved(state) for name, state in model.parts().items()}
    return Fitted(settings, parts, record, plans, Scorer(model.bank, plans).of_model(model))
