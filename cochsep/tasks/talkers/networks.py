"""Give a separator of talkers its two networks: taken from a model, adapted, or trained."""

from dataclasses import replace
from functools import partial
from typing import Any

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.mixing import Mixture
from cochsep.features import feature_set
from cochsep.learning.material import Material
from cochsep.learning.scenes import Scene
from cochsep.learning.trainer import (
    DEVELOPMENT_MINUTES,
    Course,
    further_seed,
    network_stages,
    start_from,
    train_network,
)
from cochsep.store.folder import Folder
from cochsep.store.model_folder import StoredModel, bundled, read_model
from cochsep.tasks.talkers.losses import Target, grouping_loss, make_target
from cochsep.tasks.talkers.meetings import Meetings, hear, voice_loss
from cochsep.tasks.talkers.model import GroupingModel
from cochsep.tasks.talkers.streams import StreamCues

_SCENE_SAMPLES = 399 * HOP_SAMPLES  # Four seconds, so that a voice must be followed over pauses.
_ADAPTATION_RATE = 0.1

Parts = tuple[Material, Material]
"""What is learned from, and what the training is watched on."""


def provide_networks(
    model: GroupingModel, parts: Parts, output: Folder, start: StoredModel | None
) -> dict[str, Any]:
    """Go on from ``start``'s grouping if it is given, and give the entries for a card."""
    settings, stages = model.settings, {}
    if not (settings.network.train or settings.voices.train):
        # Recording a large corpus in the card would take far longer than adapting to it.
        drawn = 2 * settings.network.batch_size * max(1, settings.network.adaptation_steps)
        parts = parts[0].at_most(max(drawn, len(parts[0].speech))), parts[1]
    if start is not None:
        start_from(model.network, start, "grouping")
        if settings.network.train:  # An adapted model's base has these entries already.
            stages = network_stages(start.card["data"], f"_{start.card['id']}")
    if model.voices is not None and not settings.voices.train:
        giver = start if start and "voices" in start.parts else read_model(bundled(settings.task))
        start_from(model.voices, giver, "voices")
        # A model that trained both of its networks has one entry for them.
        stages["voices"] = giver.card["data"].get("voices") or giver.card["data"]["network"]
    elif model.voices is not None:
        _train_voices(model, parts, output)
    _train_grouping(model, parts, output, further_seed(settings.seed, start))
    return stages | {"network": parts[0].describe()}


def _train_voices(model: GroupingModel, parts: Parts, output: Folder) -> None:
    network, settings = model.voices, model.settings
    assert network is not None
    scenes = parts[0].scenes(settings.scenes, settings.voices.minutes)
    held_out = parts[1].scenes(settings.scenes, DEVELOPMENT_MINUTES)
    course = Course(
        network,
        partial(Meetings, scenes),
        partial(hear, network),
        voice_loss,
        (scenes.material, held_out.material),
        partial(Meetings, held_out),
        "voices",
    )
    train_network(course, settings.voices, settings.seed, output)


def _train_grouping(model: GroupingModel, parts: Parts, output: Folder, seed: int) -> None:
    settings, schedule = model.settings, model.settings.network
    if not schedule.train:
        rate = _ADAPTATION_RATE * schedule.learning_rate
        schedule = replace(schedule, steps=schedule.adaptation_steps, learning_rate=rate)
    scenes = parts[0].scenes(settings.scenes, schedule.minutes, 2, _SCENE_SAMPLES)
    held_out = parts[1].scenes(settings.scenes, DEVELOPMENT_MINUTES, 2, _SCENE_SAMPLES)

    def prepare(scene: Scene) -> tuple[StreamCues, Target]:
        cues = model.describe(feature_set.Scene(Periphery(model.bank, scene.mixture)))
        return cues, make_target(Mixture(scene.mixture, scene.talkers), model.bank)

    front = model.unvoiced.parts()["network"], settings.unvoiced.pitch
    course = Course(
        model.network,
        lambda: scenes,
        prepare,
        partial(grouping_loss, resynthesis=model.resynthesis),
        (*front, scenes.material, held_out.material),
        lambda: held_out,
    )
    train_network(course, schedule, seed, output)
