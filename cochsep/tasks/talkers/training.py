"""Train a model for ``task=talkers``: choose its base model, split the data, and fit it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cochsep.corpora.corpus import Corpus
from cochsep.corpora.mixing import MixturePlan, describe_mixtures, plan_mixtures, speakers_of
from cochsep.corpora.partition import partition_premixed, shuffled
from cochsep.corpora.premixed import Premixed
from cochsep.corpora.sources import training_speech
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import ConfigError, CorpusError
from cochsep.learning.custom_training import train_custom
from cochsep.learning.learner import CUSTOM, Learner
from cochsep.learning.lineage import joined, stages_named
from cochsep.network.layers import halved
from cochsep.runtime.compute import seeded
from cochsep.scenes.training_data import Split, TrainingData
from cochsep.store.model_folder import StoredModel, bundled, read_model, speakers_heard
from cochsep.tasks.development import development_score, scores_now
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.stored import find_model
from cochsep.tasks.talkers.custom import CustomTalkers
from cochsep.tasks.talkers.model import GroupingModel, build_talkers
from cochsep.tasks.talkers.networks import SCENE_SAMPLES, provide_networks
from cochsep.tasks.talkers.scoring import Scorer
from cochsep.tasks.talkers.settings import VOICE_SIZES, Data, TalkersSettings, VoiceSettings
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

_log = logging.getLogger(__name__)


def fit(settings: TalkersSettings, data: Data, workspace: Workspace) -> Fitted:
    """Train a model on top of ``data.unvoiced``, ``data.start`` or a bundled model.

    Of premixed data, training uses the sources, and mixes them anew.
    """
    learner = Learner(settings, data.start, workspace.folder)
    if (start := learner.start) is not None and start.task != settings.task:
        raise ConfigError(f"{data.start}: is a model for task={start.task}, not talkers.")
    if settings.custom:
        return _fit_custom(settings, data, workspace, learner)
    front, base = _base_model(settings, data)
    settings = replace(settings, unvoiced=front, voices=_voice_settings(settings.voices, start))
    with seeded(settings.seed):
        model = build_talkers(settings, base.parts).to(workspace.device)
    stages, speakers = base.card["data"], sorted(speakers_heard(base.card))
    record: dict[str, Any] = {"base": {"id": base.card["id"], "speakers": speakers, "data": stages}}
    if _is_retrained(base.card):
        record["base"]["retrained"] = True
    if settings.network.train:  # A new grouping does not use the SVMs or their thresholds.
        stages = joined(*(stages_named(one, "network") for one in (base, start) if one))
    given = _divided(settings, data, workspace, stages)
    scores = scores_now(Scorer(model.bank, given.development, data), model)
    if isinstance(model, GroupingModel):
        score = development_score(settings.task, given.development, scores)
        heard = provide_networks(model, given.split(data, workspace), learner, score)
        record |= joined(heard, known=stages_named(base, "network").values())
        record |= given.surroundings.stages()
    record["development"] = describe_mixtures(given.development)
    shared = model.unvoiced.parts()
    if settings.end_to_end:
        shared = {name: state for name, state in shared.items() if name != "network"}
    own = {name: halved(state) for name, state in model.parts().items() if name not in shared}
    card = {"data": record, "start": base.card["id"], **learner.record()}
    return Fitted(settings, {**shared, **own}, card, given.development, scores())


def _fit_custom(
    settings: TalkersSettings, data: Data, workspace: Workspace, learner: Learner
) -> Fitted:
    """Train a user's network. It gets our development mixtures, so a sweep can rank both."""
    with seeded(settings.seed):
        model = CustomTalkers(settings)
    learner.provide(CUSTOM, model.network.module, train=True)
    model.to(workspace.device)
    ours = learner.start or read_model(bundled(settings.task))
    given = _divided(settings, data, workspace, ours.card["data"])
    split, schedule = given.split(data, workspace), settings.network
    scores = scores_now(Scorer(model.bank, given.development, data), model)
    scenes = split.scenes(settings.scenes, schedule.minutes, 2, SCENE_SAMPLES)
    score = development_score(settings.task, given.development, scores)
    train_custom(learner, model.network, schedule, scenes, score)
    heard = {"network": split.kept.describe()} if learner.kept else {}
    stages = joined(heard, learner.earlier) | given.surroundings.stages()
    stages["development"] = describe_mixtures(given.development)
    card = {"data": stages, **learner.record()}
    return Fitted(settings, model.parts(), card, given.development, scores())


def _base_model(settings: TalkersSettings, data: Data) -> tuple[UnvoicedSettings, StoredModel]:
    """Find the model that provides the front end. Give its unvoiced settings, and the model."""
    learns, given = settings.method == "grouping", data.unvoiced or data.start
    if learns and not settings.network.train and data.unvoiced is not None:
        raise ConfigError("An earlier grouping does not fit unvoiced=. Add network.train=true.")
    front, base = find_model("talkers" if learns and not given else None, None, given)
    if _is_retrained(base.card) and not learns:
        raise ConfigError(
            f"{given}: its pitch network has learned with a grouping, so its SVMs no longer fit "
            "it. Give a model of task=unvoiced."
        )
    if isinstance(front, TalkersSettings) and front.custom:
        raise ConfigError(f"{given}: holds a custom network, which ours cannot build on.")
    front = front.unvoiced if isinstance(front, TalkersSettings) else front
    if not isinstance(front, UnvoicedSettings):
        raise ConfigError(f"{given}: is a model for task={front.task}, not unvoiced.")
    return front, base


class _Divided(NamedTuple):
    """All the speech, and the development mixtures that some of its speakers make."""

    corpus: Corpus
    development: Sequence[MixturePlan]
    surroundings: Surroundings

    def split(self, data: Data, workspace: Workspace) -> Split:
        """Give the training data, without the development speakers."""
        held, around = speakers_of(self.development), self.surroundings
        if len(self.corpus.keys() - held) < 2:
            raise CorpusError(
                "Training needs two speakers besides the two or more for development."
            )
        whole = TrainingData(data.roots, self.corpus, around.noises, around.rooms)
        return whole.divide(held, (), data, workspace.corpus_check)


def _divided(
    settings: TalkersSettings, data: Data, workspace: Workspace, earlier: Mapping[str, Any]
) -> _Divided:
    """Read and split the data. Development prefers speakers whom no ``earlier`` stage used."""
    speech = training_speech(data, workspace.corpus_check)
    learned = workspace.corpus_check.heard_by(earlier)
    corpus, development = _divide(settings, speech, learned)
    is_new = bool(settings.custom) and data.start is None
    if not is_new and (heard := learned.intersection(speakers_of(development))):
        _log.warning(
            "The model has heard %d development speakers, so it scores too high.", len(heard)
        )
    surroundings = Surroundings.of(data, workspace.corpus_check, cut=True)
    development = surroundings.around(development, settings.mixing.noise_snr_db, settings.seed)
    return _Divided(corpus, development, surroundings)


def _voice_settings(voices: VoiceSettings, start: StoredModel | None) -> VoiceSettings:
    """If the voice network is not trained, take its sizes from ``start`` or the bundled model."""
    if voices.train or not voices.enabled:
        return voices
    source = start if start and "voices" in start.parts else read_model(bundled("talkers"))
    kept = source.settings(TalkersSettings).voices
    return replace(voices, **{name: getattr(kept, name) for name in VOICE_SIZES})


def _is_retrained(card: Mapping[str, Any]) -> bool:
    """Say whether a model, or one that it was built on, was trained end to end."""
    return bool(card["settings"].get("end_to_end") or card["data"].get("base", {}).get("retrained"))


def _divide(
    settings: TalkersSettings, data: Corpus | Sequence[Premixed], learned: Collection[str]
) -> tuple[Corpus, Sequence[MixturePlan]]:
    """Give the speech and the development mixtures, which prefer speakers not in ``learned``."""
    share, seed = settings.development_share, settings.seed
    if isinstance(data, dict):
        order = sorted(shuffled(data, seed, "development"), key=lambda speaker: speaker in learned)
        held = order[: max(2, round(share * len(order)))]
        if settings.method == "clustering":  # It learns nothing, so it needs no speakers itself.
            unheard = [speaker for speaker in order if speaker not in learned]
            held = unheard if len(unheard) > 1 else order
        development: Sequence[MixturePlan] = plan_mixtures(
            {s: data[s] for s in held}, settings.mixing, f"{seed}/development"
        )
        return data, development
    parts = partition_premixed(data, len(data), 1, share, seed, learned)
    development = parts.development[: settings.mixing.count]
    names, corpus = {plan.id for plan in (*parts.training, *development)}, Corpus()
    for plan in (plan for plan in data if plan.id in names):
        for speaker, path in zip(plan.speakers, plan.paths[1:], strict=True):
            corpus.setdefault(speaker, []).append(path)
    return corpus, development
