"""Adapt a denoiser to clean speech and noise, or to pairs of clean and noisy recordings."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.corpora.check import CorpusCheck
from cochsep.corpora.clean_noisy import read_pairs
from cochsep.corpora.corpus import Corpus
from cochsep.corpora.leakage.overlap import HeardSounds, describe_noises
from cochsep.corpora.mixing import describe_mixtures
from cochsep.corpora.noisy import plan_noisy, utterances_of
from cochsep.corpora.partition import hold_out, shuffled
from cochsep.corpora.sources import training_corpus
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import ConfigError
from cochsep.learning.custom_training import train_custom
from cochsep.learning.learner import CUSTOM, Learner
from cochsep.learning.lineage import joined, stages_named
from cochsep.learning.refiner_training import RefinerTraining
from cochsep.network.layers import halved
from cochsep.runtime.compute import seeded
from cochsep.scenes.training_data import TrainingData
from cochsep.settings.checks import parse
from cochsep.store.model_folder import StoredModel, bundled, read_model
from cochsep.tasks.development import development_score, scores_now
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.speech.model import CustomSpeech, SpeechModel
from cochsep.tasks.speech.rumble import without_rumble
from cochsep.tasks.speech.scoring import Scorer
from cochsep.tasks.speech.settings import Architecture, Data, SpeechSettings

_MOST_PAIRED_NOISES = 2000  # They are held in memory, at 64 kB a second.
# In a shorter scene the refiner always hears an end, and never learns the middle of a held vowel.
_SCENE_SAMPLES = 399 * HOP_SAMPLES


def fit(settings: SpeechSettings, data: Data, workspace: Workspace) -> Fitted:
    """Adapt the refiner of ``data.start`` or of the bundled model, or train a custom network."""
    check, own = workspace.corpus_check, bool(settings.custom)
    learner = Learner(
        settings, data.start or (None if own else bundled("speech")), workspace.folder
    )
    # A custom network is scored on the mixtures that ours would be, so that a sweep can rank both.
    start = learner.start or read_model(bundled("speech"))
    settings = settings if own else replace(settings, architecture=_architecture(start))
    with seeded(settings.seed):
        model = CustomSpeech(settings) if own else SpeechModel(settings)
    if isinstance(model, CustomSpeech):
        learner.provide(CUSTOM, model.network.module, train=True)
    else:
        learner.provide("network", model.network, train=False)
        learner.provide("refiner", model.refiner, train=False)
    model.to(workspace.device)

    given = _training_data(data, check, settings.seed)
    earlier = stages_named(start, "network", "refiner")
    sounds = HeardSounds(earlier)
    heard_noises = [name for name, noise in given.noises.items() if noise in sounds]
    speakers = _hold_out(given.speech, check.heard_by(earlier), settings, "speaker")
    noises = _hold_out(given.noises, heard_noises, settings, "noise recording")
    split = given.divide(speakers, noises, data, check)
    held = {name: given.noises[name] for name in sorted(noises)}
    speech = utterances_of({name: given.speech[name] for name in sorted(speakers)})
    plans = plan_noisy(speech, held, settings.mixing, settings.seed)
    scores = scores_now(Scorer(model.bank, plans), model)
    score = development_score(settings.task, plans, scores)

    if isinstance(model, CustomSpeech):
        scenes = split.scenes(settings.scenes, settings.network.minutes, samples=_SCENE_SAMPLES)
        train_custom(learner, model.network, settings.network, scenes, score)
        parts = model.parts()
    else:
        RefinerTraining(
            model.refiner,
            settings.network,
            settings.scenes,
            model.bank,
            model.conditioning,
            (settings.architecture.bank, model.network.state_dict()),
            without_rumble,
            _SCENE_SAMPLES,
        ).run(learner, split, score)
        parts = {name: halved(state) for name, state in model.parts().items()}
    heard = {"network" if own else "refiner": split.kept.describe()} if learner.kept else {}
    stages = joined(heard, learner.earlier)
    stages["development"] = describe_mixtures(plans) | describe_noises(held)
    return Fitted(settings, parts, {"data": stages, **learner.record()}, plans, scores())


def _architecture(start: StoredModel) -> Architecture:
    """Read the sizes of a denoiser, or of the same stages in a model of stops."""
    own = start.card["settings"]
    if start.task not in ("speech", "stops") or "refiner" not in start.parts:
        raise ConfigError(
            f"{start.folder}: has no denoiser to start from. Give a task=speech model."
        )
    sizes = own.get("architecture") or {one.name: own[one.name] for one in fields(Architecture)}
    return parse(Architecture, sizes)


def _training_data(data: Data, check: CorpusCheck, seed: int) -> TrainingData:
    """Give the speech, noises and rooms. Pairs are split into speech and noise, and remixed."""
    if data.mixtures is None:
        if data.noise is None:
            raise ConfigError("noise= is required: a folder of noise recordings.")
        speech = check.speakers(training_corpus(data, least=1), cut=True, least=1)
        around = Surroundings.of(data, check, cut=True)
        return TrainingData(data.roots, speech, around.noises, around.rooms)
    pairs, corpus = {pair.id: pair for pair in read_pairs(data.mixtures, check)}, Corpus()
    for pair in pairs.values():  # If its name gives no speaker, a recording counts as one.
        corpus.setdefault(next(iter(pair.speakers), pair.id), []).append(pair.paths[1])
    chosen = shuffled(pairs, seed, "noises")[:_MOST_PAIRED_NOISES]
    noises = {name: noise for name in chosen if (noise := pairs[name].added_noise()) is not None}
    return TrainingData([], check.speakers(corpus, cut=True, least=1), noises, {})


def _hold_out(
    named: Mapping[str, object], heard: Collection[str], settings: SpeechSettings, kind: str
) -> set[str]:
    """Choose speakers or noises for development, preferring those not in ``heard``."""
    order = sorted(shuffled(named, settings.seed, "development"), key=lambda name: name in heard)
    return hold_out(order, settings.development_share, kind)
