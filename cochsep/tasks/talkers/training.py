"""Build a separator of talkers on an unvoiced model, and train its network if it has one."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor

from cochsep.auditory.periphery import Periphery
from cochsep.compute import seeded
from cochsep.corpora.corpus import Corpus, person
from cochsep.corpora.mixing import Mixture, MixturePlan, fingerprint_of, plan_mixtures, speakers_of
from cochsep.corpora.partition import partition_premixed, shuffled
from cochsep.corpora.premixed import Premixed
from cochsep.errors import ConfigError, CorpusError
from cochsep.formats.audio import read_speech
from cochsep.learning.trainer import describe_speech, fresh_batches, read_in_turn, train_network
from cochsep.separator import Separator
from cochsep.store.digests import digest
from cochsep.store.model_folder import (
    PRETRAINED,
    StoredModel,
    read_model,
    speakers_heard,
    write_model,
)
from cochsep.tasks.talkers.evaluation import score_model
from cochsep.tasks.talkers.examples import Conversations
from cochsep.tasks.talkers.losses import Target, grouping_loss, make_target
from cochsep.tasks.talkers.model import GroupingModel, build_talkers
from cochsep.tasks.talkers.scoring import summarise
from cochsep.tasks.talkers.settings import TalkersChoices, TalkersSettings
from cochsep.tasks.talkers.streams import StreamCues
from cochsep.tasks.unvoiced.feature_set import Scene
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

_log = logging.getLogger(__name__)
_ADAPTATION_RATE = 0.1


def train(
    choices: TalkersChoices,
    unvoiced: Path | None,
    data: Corpus | Sequence[Premixed],
    sexes: Mapping[str, str],
    output: Path,
    device: torch.device,
) -> dict[str, Any]:
    """Write a model to ``output``, and give its card.

    Args:
        choices: What to train.
        unvoiced: The folder of the model to build on; the default is the bundled one.
        data: Speakers' recordings to mix, or mixtures whose sources are mixed anew.
        sexes: Of the speakers, for the scores.
        output: The model's folder.
        device: Where to compute.
    """
    adapts = choices.method == "grouping" and not choices.network.train
    base = _base_model(unvoiced, adapts)
    front = base.settings.unvoiced if isinstance(base.settings, TalkersSettings) else base.settings
    if not isinstance(front, UnvoicedSettings):
        raise ConfigError(f"{unvoiced}: is a model for task={front.task}, not unvoiced.")
    settings = TalkersSettings(**vars(choices), unvoiced=front)
    with seeded(settings.seed):
        model = build_talkers(settings, base.parts).to(device)
    record: dict[str, Any] = {
        "base": {"id": base.card["id"], "speakers": sorted(speakers_heard(base.card))}
    }
    learned = speakers_heard(base.card)
    if isinstance(model, GroupingModel):  # It does not use the SVMs or their thresholds.
        learned = set(base.card["data"].get("network", {"speakers": learned})["speakers"])
    corpus, development = _divide(settings, data, learned)
    if heard := set(map(person, learned)) & set(map(person, speakers_of(development))):
        _log.warning("The model has heard %d development speakers, so they flatter.", len(heard))
    if isinstance(model, GroupingModel):
        if adapts:
            _start_from(base, model)
        record["network"] = _train_grouping(model, corpus, output)
    record["development"] = {
        "mixtures": len(development),
        "speakers": speakers_of(development),
        "fingerprint": fingerprint_of(development),
    }
    scores = summarise(score_model(Separator(model, {}), development, sexes))
    return write_model(output, settings, model.parts(), {"data": record, "scores": scores})


def _base_model(unvoiced: Path | None, adapts: bool) -> StoredModel:
    if adapts and unvoiced is not None:
        raise ConfigError("The bundled network does not fit unvoiced=. Add network.train=true.")
    return read_model(unvoiced or PRETRAINED / ("talkers" if adapts else "unvoiced"))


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


def _train_grouping(model: GroupingModel, corpus: Corpus, output: Path) -> dict[str, Any]:
    settings, schedule, device = model.settings, model.settings.network, model.bank.taps.device
    if len(corpus) < 2:
        raise CorpusError("Training needs two speakers besides the two or more for development.")
    if not schedule.train:
        rate = _ADAPTATION_RATE * schedule.learning_rate
        schedule = replace(schedule, steps=schedule.adaptation_steps, learning_rate=rate)
    speech = read_in_turn(corpus, read_speech, schedule.minutes)
    conversations = Conversations(speech)

    @torch.no_grad()
    def make(rng: Random) -> tuple[StreamCues, Target]:
        mixture = Mixture(
            *(part.to(device) for part in conversations.draw(schedule.batch_size, rng))
        )
        cues = model.describe(Scene(Periphery(model.bank, mixture.waveform)))
        return cues, make_target(mixture, model.bank.cochleagram(mixture.sources))

    batch = fresh_batches(make, settings.seed, schedule.uses)

    def loss_at(step: int) -> Tensor:
        cues, target = batch(step)
        with torch.autocast(device.type, torch.bfloat16, schedule.bfloat16):
            grouping = model.network(cues)
        return grouping_loss(grouping, target, model.resynthesis)

    front = model.unvoiced.parts()["network"], settings.unvoiced.pitch
    name = digest(settings.seed, schedule, front, list(chain(*speech.values())))
    train_network(
        model.network,
        loss_at,
        schedule,
        output / "checkpoints" / f"network-{name[:16]}.safetensors",
    )
    return describe_speech(speech)
