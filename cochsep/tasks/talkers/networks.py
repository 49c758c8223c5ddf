"""Give a separator of talkers its networks: taken from a model, adapted, or trained."""

from dataclasses import replace
from functools import partial

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.corpus import Clip, Corpus
from cochsep.corpora.mixing import Mixture
from cochsep.features import feature_set
from cochsep.learning.lineage import Stages, further_seed, joined, provide_part, take_part
from cochsep.learning.refiner_training import RefinerTraining
from cochsep.learning.trainer import TrainingSpec, copy_weights, train_network
from cochsep.runtime.compute import seeded
from cochsep.scenes.rendering import SceneSpec, render
from cochsep.scenes.training_data import Split
from cochsep.store.folder import Folder
from cochsep.store.model_folder import StoredModel, bundled, read_model
from cochsep.tasks.talkers.end_to_end import Chain
from cochsep.tasks.talkers.losses import Target, grouping_loss, make_target
from cochsep.tasks.talkers.model import GroupingModel
from cochsep.tasks.talkers.settings import TalkersSettings
from cochsep.tasks.talkers.speaker_embedding import VoiceNetwork
from cochsep.tasks.talkers.speaker_examples import VoiceExamples, hear
from cochsep.tasks.talkers.speaker_training import VoiceClassifier, voice_loss
from cochsep.tasks.talkers.streams import StreamCues

_SCENE_SAMPLES = 399 * HOP_SAMPLES  # Four seconds, so that a voice must be followed over pauses.
_ADAPTATION_RATE = 0.1
_CLIPS_PER_VOICE = 56


def provide_networks(
    model: GroupingModel, split: Split, output: Folder, start: StoredModel | None
) -> Stages:
    """Go on from ``start``'s networks if it is given, and give the entries for a card."""
    settings, earlier = model.settings, []
    trained = {"voices": settings.voices.train, "refiner": settings.refiner.train}
    if not (settings.network.train or any(trained.values())):
        # Recording a large corpus in the card would take far longer than adapting to it.
        drawn = 2 * settings.network.batch_size * max(1, settings.network.adaptation_steps)
        split = split._replace(kept=split.kept.at_most(max(drawn, len(split.kept.speech))))
    elif not (settings.network.train or settings.refiner.train):
        split = split._replace(kept=split.kept.only(_spread_over(split.kept.speech)))
    for part, network in model.networks().items():
        if part in trained:
            earlier.append(provide_part(network, part, settings.task, start, train=trained[part]))
        elif start is not None or not settings.network.train:
            earlier.append(take_part(network, start or read_model(bundled(settings.task)), part))
    seed = further_seed(settings.seed, start)
    if settings.end_to_end:
        _train_chain(model, split, output, seed)
    elif settings.network.train or settings.network.adaptation_steps:
        _train_grouping(model, split, output, seed)
    if model.refiner is not None and settings.refiner.train and not settings.end_to_end:
        below = settings.unvoiced, model.unvoiced.parts()["network"], model.network.state_dict()
        refining = RefinerTraining(
            model.refiner, settings.refiner, settings.scenes, model.bank, model.conditioning, below
        )
        refining.run(split, seed, output)
    if model.voices is not None and settings.voices.train:
        _train_voices(model.voices, settings, split, output, seed)
    return joined({"network": split.kept.describe()}, *earlier)


def _spread_over(speech: Corpus) -> set[Clip]:
    """Choose recordings evenly from all of each speaker's. Voices gain little from any more."""
    return {
        clips[place * len(clips) // _CLIPS_PER_VOICE]
        for clips in speech.values()
        for place in range(_CLIPS_PER_VOICE)
    }


def _train_voices(
    network: VoiceNetwork, settings: TalkersSettings, split: Split, output: Folder, seed: int
) -> None:
    scenes, held_out = split.scenes(settings.scenes, settings.voices.minutes)
    with seeded(seed):
        classifier = VoiceClassifier(network, len(scenes.speech.speech))
    spec = TrainingSpec(
        classifier,
        lambda device: VoiceExamples(scenes.loaded(device)),
        hear,
        voice_loss,
        (scenes.depends_on, held_out.depends_on),
        partial(VoiceExamples, held_out, known=False),
        "voices",
    )
    train_network(spec, settings.voices, seed, output)


def _train_chain(model: GroupingModel, split: Split, output: Folder, seed: int) -> None:
    settings, chain = model.settings, Chain(model)
    scenes, held_out = split.scenes(
        settings.scenes, settings.network.minutes, 2, _SCENE_SAMPLES, pitched=True
    )
    depends_on = (
        settings.unvoiced.pitch,
        copy_weights(chain),
        scenes.depends_on,
        held_out.depends_on,
    )
    spec = TrainingSpec(
        chain, scenes.loaded, chain.prepare, chain.loss, depends_on, lambda: held_out, compiles=True
    )
    train_network(spec, settings.network, seed, output)


def _train_grouping(model: GroupingModel, split: Split, output: Folder, seed: int) -> None:
    settings, schedule = model.settings, model.settings.network
    if not schedule.train:
        rate = _ADAPTATION_RATE * schedule.learning_rate
        schedule = replace(schedule, steps=schedule.adaptation_steps, learning_rate=rate)
    scenes, held_out = split.scenes(settings.scenes, schedule.minutes, 2, _SCENE_SAMPLES)

    def prepare(spec: SceneSpec) -> tuple[StreamCues, Target]:
        scene = render(spec)
        cues = model.describe(feature_set.Frontend(Periphery(model.bank, scene.mixture)))
        return cues, make_target(Mixture(scene.mixture, scene.talkers), model.bank)

    front = model.unvoiced.parts()["network"], settings.unvoiced.pitch
    spec = TrainingSpec(
        model.network,
        scenes.loaded,
        prepare,
        partial(grouping_loss, resynthesis=model.resynthesis),
        (*front, scenes.depends_on, held_out.depends_on),
        lambda: held_out,
    )
    train_network(spec, schedule, seed, output)
