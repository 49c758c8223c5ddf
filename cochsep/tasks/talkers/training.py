"""Build a separator of talkers on an unvoiced model, and train its network if it has one."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cochsep.corpora.corpus import Corpus
from cochsep.corpora.mixing import MixturePlan, describe_mixtures, plan_mixtures, speakers_of
from cochsep.corpora.partition import partition_premixed, shuffled
from cochsep.corpora.premixed import Premixed
from cochsep.corpora.sources import training_speech
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import ConfigError, CorpusError
from cochsep.learning.lineage import joined, stages_named
from cochsep.network.layers import halved
from cochsep.runtime.compute import seeded
from cochsep.scenes.training_data import TrainingData
from cochsep.store.model_folder import StoredModel, bundled, read_model, speakers_heard
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.stored import find_model
from cochsep.tasks.talkers.model import GroupingModel, build_talkers
from cochsep.tasks.talkers.networks import provide_networks
from cochsep.tasks.talkers.scoring import Scorer
from cochsep.tasks.talkers.settings import Data, TalkersSettings, VoiceSettings
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

_log = logging.getLogger(__name__)


def fit(settings: TalkersSettings, data: Data, workspace: Workspace) -> Fitted:
    """Build on ``data.unvoiced``, ``data.start`` or a bundled model. Stored sources are remixed."""
    learns = settings.method == "grouping"
    speech, adapts = (
        training_speech(data, workspace.corpus_check),
        learns and not settings.network.train,
    )
    if adapts and data.unvoiced is not None:
        raise ConfigError("An earlier grouping does not fit unvoiced=. Add network.train=true.")
    start = None if data.start is None else read_model(data.start)
    if start is not None and start.task != settings.task:
        raise ConfigError(f"{data.start}: is a model for task={start.task}, not talkers.")
    given = data.unvoiced or data.start
    front, base = find_model("talkers" if learns and not given else None, None, given)
    retrained = _is_retrained(base.card)
    if retrained and not learns:
        raise ConfigError(
            f"{given}: its pitch network has learned with a grouping, so its SVMs no longer fit "
            "it. Give a model of task=unvoiced."
        )
    front = front.unvoiced if isinstance(front, TalkersSettings) else front
    if not isinstance(front, UnvoicedSettings):
        raise ConfigError(f"{given}: is a model for task={front.task}, not unvoiced.")
    settings = replace(settings, unvoiced=front, voices=_voice_settings(settings.voices, start))
    with seeded(settings.seed):
        model = build_talkers(settings, base.parts).to(workspace.device)
    stages, speakers = base.card["data"], sorted(speakers_heard(base.card))
    record: dict[str, Any] = {"base": {"id": base.card["id"], "speakers": speakers, "data": stages}}
    if retrained:
        record["base"]["retrained"] = True
    if learns and not adapts:  # A new grouping does not use the SVMs or their thresholds.
        stages = joined(*(stages_named(one, "network") for one in (base, start) if one))
    learned = workspace.corpus_check.heard_by(stages)
    corpus, development = _divide(settings, speech, learned)
    if heard := learned.intersection(speakers_of(development)):
        _log.warning("The model has heard %d development speakers, so they flatter.", len(heard))
    surroundings = Surroundings.of(data, workspace.corpus_check, cut=True)
    if isinstance(model, GroupingModel):
        held = speakers_of(development)
        if len(corpus.keys() - held) < 2:
            raise CorpusError(
                "Training needs two speakers besides the two or more for development."
            )
        whole = TrainingData(data.roots, corpus, surroundings.noises, surroundings.rooms)
        split = whole.divide(held, (), data, workspace.corpus_check)
        heard_now = provide_networks(model, split, workspace.folder, start)
        record |= joined(heard_now, known=stages_named(base, "network").values())
        record |= surroundings.stages()
    development = surroundings.around(development, settings.mixing.noise_snr_db, settings.seed)
    record["development"] = describe_mixtures(development)
    scores = Scorer(model.bank, development, data).of_model(model)
    shared = model.unvoiced.parts()
    if settings.end_to_end:
        shared = {name: state for name, state in shared.items() if name != "network"}
    own = {name: halved(state) for name, state in model.parts().items() if name not in shared}
    return Fitted(settings, {**shared, **own}, {"data": record}, development, scores)


def _voice_settings(voices: VoiceSettings, start: StoredModel | None) -> VoiceSettings:
    """Give a voice network that is kept, from ``start`` or the bundled model, the sizes it has."""
    if voices.train or not voices.enabled:
        return voices
    source = start if start and "voices" in start.parts else read_model(bundled("talkers"))
    kept = source.settings(TalkersSettings).voices
    return replace(voices, width=kept.width, planes=kept.planes, traits=kept.traits)


def _is_retrained(card: Mapping[str, Any]) -> bool:
    """Say whether a model, or one that it was built on, was trained end to end."""
    return bool(card["settings"].get("end_to_end") or card["data"].get("base", {}).get("retrained"))


def _divide(
    settings: TalkersSettings, data: Corpus | Sequence[Premixed], learned: Collection[str]
) -> tuple[Corpus, Sequence[MixturePlan]]:
    """Give the speech, and the development mixtures, whose speakers are the least heard."""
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
