"""Build a separator of talkers on an unvoiced model, and train its network if it has one."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cochsep.auditory.periphery import Periphery
from cochsep.compute import seeded
from cochsep.corpora.clips import read_clip
from cochsep.corpora.corpus import Corpus
from cochsep.corpora.mixing import (
    Mixture,
    MixturePlan,
    describe_mixtures,
    plan_mixtures,
    speakers_of,
)
from cochsep.corpora.partition import partition_premixed, shuffled
from cochsep.corpora.premixed import Premixed
from cochsep.corpora.sources import training_speech
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import ConfigError, CorpusError
from cochsep.features.feature_set import Scene
from cochsep.learning.trainer import (
    DEVELOPMENT_MINUTES,
    Course,
    describe_speech,
    read_in_turn,
    train_network,
)
from cochsep.store.folder import Folder
from cochsep.store.model_folder import (
    StoredModel,
    speakers_heard,
)
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.stored import find_model
from cochsep.tasks.talkers.examples import Conversations
from cochsep.tasks.talkers.losses import Target, grouping_loss, make_target
from cochsep.tasks.talkers.model import GroupingModel, build_talkers
from cochsep.tasks.talkers.scoring import Scorer
from cochsep.tasks.talkers.settings import Data, TalkersSettings
from cochsep.tasks.talkers.streams import StreamCues
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

_log = logging.getLogger(__name__)
_ADAPTATION_RATE = 0.1
_ADAPTATION_MINUTES = 30  # As much as its 200 steps draw. More would only fill the memory.


def fit(settings: TalkersSettings, data: Data, workspace: Workspace) -> Fitted:
    """Build on the model ``data.unvoiced``, or on a bundled one. Stored sources are mixed anew."""
    speech, adapts = (
        training_speech(data, workspace.intake),
        settings.method == "grouping" and not settings.network.train,
    )
    if adapts and data.unvoiced is not None:
        raise ConfigError("The bundled network does not fit unvoiced=. Add network.train=true.")
    front, base = find_model("talkers" if adapts else None, None, data.unvoiced)
    front = front.unvoiced if isinstance(front, TalkersSettings) else front
    if not isinstance(front, UnvoicedSettings):
        raise ConfigError(f"{data.unvoiced}: is a model for task={front.task}, not unvoiced.")
    settings = replace(settings, unvoiced=front)
    with seeded(settings.seed):
        model = build_talkers(settings, base.parts).to(workspace.device)
    stages, speakers = base.card["data"], sorted(speakers_heard(base.card))
    record: dict[str, Any] = {"base": {"id": base.card["id"], "speakers": speakers, "data": stages}}
    if isinstance(model, GroupingModel) and "network" in stages:
        stages = {"network": stages["network"]}  # It does not use the SVMs or their thresholds.
    learned = workspace.intake.heard_by(stages)
    corpus, development = _divide(settings, speech, learned)
    if heard := learned.intersection(speakers_of(development)):
        _log.warning("The model has heard %d development speakers, so they flatter.", len(heard))
    surroundings = Surroundings.of(data, workspace.intake, cut=True)
    if isinstance(model, GroupingModel):
        if adapts:
            _start_from(base, model)
        record["network"] = _train_grouping(
            model, corpus, development, workspace.folder, surroundings
        )
        record |= surroundings.stages()
    development = surroundings.around(development, settings.mixing.noise_snr_db, settings.seed)
    record["development"] = describe_mixtures(development)
    scores = Scorer(model.bank, development, data).of_model(model)
    return Fitted(settings, model.parts(), {"data": record}, development, scores)


def _start_from(bundled: StoredModel, model: GroupingModel) -> None:
    try:
        model.network.load_state_dict(bundled.parts["grouping"])
    except RuntimeError as error:
        raise ConfigError(
            "The bundled network has other widths. Add network.train=true."
        ) from error


def _divide(
    settings: TalkersSettings, data: Corpus | Sequence[Premixed], learned: Collection[str]
) -> tuple[Corpus, Sequence[MixturePlan]]:
    """Give the training speech and the development mixtures, whose speakers are the least heard."""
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
        return {speaker: data[speaker] for speaker in data if speaker not in held}, development
    parts = partition_premixed(data, len(data), 1, share, seed, learned)
    names, corpus = {plan.id for plan in parts.training}, Corpus()
    for plan in (plan for plan in data if plan.id in names):
        for speaker, path in zip(plan.speakers, plan.paths[1:], strict=True):
            corpus.setdefault(speaker, []).append(path)
    return corpus, parts.development[: settings.mixing.count]


def _train_grouping(
    model: GroupingModel,
    corpus: Corpus,
    development: Sequence[MixturePlan],
    output: Folder,
    surroundings: Surroundings,
) -> dict[str, Any]:
    settings, schedule = model.settings, model.settings.network
    if len(corpus) < 2:
        raise CorpusError("Training needs two speakers besides the two or more for development.")
    if not schedule.train:
        rate = _ADAPTATION_RATE * schedule.learning_rate
        steps = schedule.adaptation_steps
        minutes = min(schedule.minutes, _ADAPTATION_MINUTES * max(1, round(steps / 200)))
        schedule = replace(schedule, steps=steps, learning_rate=rate, minutes=minutes)
    speech = read_in_turn(corpus, read_clip, schedule.minutes)

    def held_out() -> Conversations:
        sources: dict[str, list[tuple[MixturePlan, int]]] = {}
        for plan in development:
            for place, speaker in enumerate(plan.speakers):
                sources.setdefault(speaker, []).append((plan, place))
        return Conversations(
            read_in_turn(sources, lambda one: one[0].load().sources[one[1]], DEVELOPMENT_MINUTES),
            surroundings,
        )

    def prepare(mixture: Mixture) -> tuple[StreamCues, Target]:
        cues = model.describe(Scene(Periphery(model.bank, mixture.waveform)))
        return cues, make_target(mixture, model.bank.cochleagram(mixture.sources))

    course = Course(
        model.network,
        partial(Conversations, speech, surroundings),
        prepare,
        partial(grouping_loss, resynthesis=model.resynthesis),
        (
            model.unvoiced.parts()["network"],
            settings.unvoiced.pitch,
            speech,
            *filter(None, [surroundings]),
        ),
        held_out,
    )
    train_network(course, schedule, settings.seed, output)
    return describe_speech(speech)
