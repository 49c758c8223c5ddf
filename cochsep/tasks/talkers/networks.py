"""Keep, adapt or train each network of a model for ``task=talkers``."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.auditory.periphery import Periphery
from cochsep.corpora.corpus import Clip, Corpus
from cochsep.corpora.mixing import Mixture
from cochsep.features import feature_set
from cochsep.learning.choice import DevelopmentScore
from cochsep.learning.learner import Learner, Lesson
from cochsep.learning.lineage import Stages, joined
from cochsep.learning.refiner_training import RefinerTraining, Wanted, refiner_loss, separation_loss
from cochsep.runtime.compute import seeded
from cochsep.scenes.rendering import SceneSpec, render
from cochsep.scenes.training_data import Split
from cochsep.tasks.talkers.end_to_end import Answers, Chain, ChainTarget
from cochsep.tasks.talkers.grouping import Grouping
from cochsep.tasks.talkers.losses import Target, grouping_loss, make_target
from cochsep.tasks.talkers.model import GroupingModel
from cochsep.tasks.talkers.settings import TalkersSettings
from cochsep.tasks.talkers.speaker_embedding import VoiceNetwork
from cochsep.tasks.talkers.speaker_examples import TURN_SAMPLES, VoiceExamples, band_powers
from cochsep.tasks.talkers.speaker_training import VoiceClassifier, voice_loss
from cochsep.tasks.talkers.streams import StreamCues

SCENE_SAMPLES = 399 * HOP_SAMPLES
"""Four seconds, so that a voice must be followed over pauses."""
_ADAPTATION_RATE = 0.1
_CLIPS_PER_VOICE = 56


def provide_networks(
    model: GroupingModel, split: Split, learner: Learner, score: DevelopmentScore
) -> Stages:
    """Keep, adapt or train each network, and give the model card's record of the data used."""
    settings, refiner = model.settings, model.refiner
    trained = {
        "grouping": settings.network.train,
        "voices": settings.voices.train,
        "refiner": settings.refiner.train,
    }
    if not any(trained.values()):
        # Fingerprinting all of a large corpus for the card would take far longer than adapting.
        drawn = 2 * settings.network.batch_size * max(1, settings.network.adaptation_steps)
        split = split._replace(kept=split.kept.at_most(max(drawn, len(split.kept.speech))))
    elif not (settings.network.train or settings.refiner.train):
        split = split._replace(kept=split.kept.only(_spread_over(split.kept.speech)))
    for part, network in model.networks().items():
        learner.provide(part, network, train=trained[part])
    # The voice network is trained first, since the later development scores depend on it.
    if model.voices is not None and settings.voices.train:
        _train_voices(model.voices, settings, split, learner)
    is_whole = refiner is None or learner.was_given(refiner)  # A new refiner gives only noise.
    if settings.end_to_end:
        _train_chain(model, split, learner, score, is_whole and learner.was_given(model.network))
    else:
        _train_grouping(model, split, learner, score if is_whole else None)
    if refiner is not None and settings.refiner.train and not settings.end_to_end:
        below = settings.unvoiced, model.unvoiced.parts()["network"], model.network.state_dict()
        refining = RefinerTraining(
            refiner, settings.refiner, settings.scenes, model.bank, model.conditioning, below
        )
        refining.run(learner, split, score)
    return joined({"network": split.kept.describe()}, learner.earlier)


def _spread_over(speech: Corpus) -> set[Clip]:
    """Choose a limited, evenly spaced set of each speaker's recordings, for the voice network."""
    return {
        clips[place * len(clips) // _CLIPS_PER_VOICE]
        for clips in speech.values()
        for place in range(_CLIPS_PER_VOICE)
    }


def _train_voices(
    network: VoiceNetwork, settings: TalkersSettings, split: Split, learner: Learner
) -> None:
    voices, known = settings.voices, list(split.kept.speech)
    with seeded(settings.seed):
        classifier = VoiceClassifier(network, len(known), voices.traits).to(network.bands.device)
    scenes = split.scenes(settings.scenes, voices.minutes, samples=TURN_SAMPLES)
    lesson = Lesson(*scenes, band_powers, voice_loss, examples=partial(VoiceExamples, known=known))
    learner.train("voices", classifier, voices, lesson, adapts=learner.was_given(network))


def _train_chain(
    model: GroupingModel, split: Split, learner: Learner, score: DevelopmentScore, adapts: bool
) -> None:
    settings, chain = model.settings, Chain(model)

    def loss(answers: Answers, truth: ChainTarget) -> dict[str, Tensor]:
        terms = chain.loss(answers, truth)
        if learner.own_loss is None:
            return terms
        inner = {name: term for name, term in terms.items() if not name.startswith("last_")}
        last = refiner_loss(answers.refined, Wanted(*truth.target.mixture), learner.own_loss)
        return inner | {f"last_{name}": term for name, term in last.items()}

    scenes = split.scenes(settings.scenes, settings.network.minutes, 2, SCENE_SAMPLES, pitched=True)
    lesson = Lesson(*scenes, chain.prepare, loss, settings.unvoiced.pitch, compiles=True)
    learner.train("network", chain, settings.network, lesson, score, adapts=adapts)


def _train_grouping(
    model: GroupingModel, split: Split, learner: Learner, score: DevelopmentScore | None
) -> None:
    settings, schedule = model.settings, model.settings.network
    if not schedule.train:
        rate = max(1e-6, _ADAPTATION_RATE * schedule.learning_rate)
        schedule = replace(schedule, steps=schedule.adaptation_steps, learning_rate=rate)

    def prepare(spec: SceneSpec) -> tuple[StreamCues, Target]:
        scene = render(spec)
        cues = model.describe(feature_set.Frontend(Periphery(model.bank, scene.mixture)))
        return cues, make_target(Mixture(scene.mixture, scene.talkers), model.bank)

    def loss(output: Grouping, target: Target) -> dict[str, Tensor]:
        if learner.own_loss is None:
            return grouping_loss(output, target, model.resynthesis)
        wanted = Wanted(*target.mixture)
        first = model.resynthesis(wanted.mixture, output.talkers.sigmoid().mT)
        estimates = torch.stack([first, wanted.mixture - first], 1)
        return separation_loss(estimates, wanted, learner.own_loss)

    scenes = split.scenes(settings.scenes, schedule.minutes, 2, SCENE_SAMPLES)
    front = model.unvoiced.parts()["network"], settings.unvoiced.pitch
    learner.train("network", model.network, schedule, Lesson(*scenes, prepare, loss, front), score)
