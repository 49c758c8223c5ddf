"""Train an unvoiced separator from a corpus or from premixed audio."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from cochsep.corpora.corpus import Corpus
from cochsep.corpora.mixing import MixturePlan, describe_mixtures, fingerprint_of, speakers_of
from cochsep.corpora.partition import (
    Partition,
    partition_corpus,
    partition_premixed,
    speakers_needed,
)
from cochsep.corpora.sources import training_speech
from cochsep.corpora.surroundings import Surroundings
from cochsep.errors import ConfigError
from cochsep.learning.learner import Learner
from cochsep.learning.lineage import joined
from cochsep.network.layers import halved
from cochsep.runtime import distributed
from cochsep.runtime.compute import seeded
from cochsep.scenes.training_data import TrainingData
from cochsep.scoring.figures import save_figure
from cochsep.settings.checks import require
from cochsep.store.digests import code_digest, digest
from cochsep.store.files import write_csv
from cochsep.store.locks import locked
from cochsep.store.own_code import OwnCode
from cochsep.svm.checkpoints import Checkpoints
from cochsep.svm.grid_search import BankFit, choose_solver
from cochsep.svm.search_record import draw_search, search_rows
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.unvoiced.accurate.start import all_heard, new_analyser
from cochsep.tasks.unvoiced.adapting import better_of, comparable_model, heard_before
from cochsep.tasks.unvoiced.analyser import Analyser
from cochsep.tasks.unvoiced.cached import FeatureStore, tracked_pitch, training_pitch
from cochsep.tasks.unvoiced.custom_training import train_classifier
from cochsep.tasks.unvoiced.model import UnvoicedModel
from cochsep.tasks.unvoiced.network import held_out_speakers, train_own_network
from cochsep.tasks.unvoiced.scoring import score_bank
from cochsep.tasks.unvoiced.settings import Data, UnvoicedSettings
from cochsep.tasks.unvoiced.tandem import train_tandem
from cochsep.tasks.unvoiced.thresholds import choose_thresholds, development_units
from cochsep.tasks.unvoiced.tracker import train_tracker
from cochsep.tasks.unvoiced.units import StoredUnits

_log = logging.getLogger(__name__)
_LOCK = ".training.lock"


def fit(settings: UnvoicedSettings, data: Data, workspace: Workspace) -> Fitted | None:
    """Fit those of a shard's channels that are not finished. The last shard gives the model."""
    output, device = workspace.output, workspace.device
    speech = training_speech(data, workspace.corpus_check)
    surroundings = Surroundings.of(data, workspace.corpus_check, cut=True)
    learner = Learner(settings, data.start, workspace.folder)
    if settings.custom:
        require(data.shards == 1, "shards", data.shards, "1 with a custom classifier")
        OwnCode("custom", settings.custom)  # A wrong name fails now, and not after the features.
    else:
        choose_solver(settings.svm, settings.seed, device)  # So does a missing library.
    rival = comparable_model(settings, learner.start)
    with seeded(settings.seed):
        analyser, beneath = new_analyser(settings)
    analyser.to(device)
    output.mkdir(parents=True, exist_ok=True)
    # One shard trains the network, and the others load it.
    with locked(output / _LOCK) if distributed.leads() else nullcontext():
        network = _provide_network(analyser, speech, surroundings, data, workspace, learner)
    if not (distributed.leads() or settings.custom):
        return None
    network = {"network": all_heard(network, beneath)} if beneath else network
    parts = _partition(settings, speech, workspace.corpus_check.heard_by(network))
    store = FeatureStore(analyser, workspace.cache)
    earlier = network | surroundings.stages()
    if analyser.fitted_values():
        earlier["tracker"] = describe_mixtures(train_tracker(store, parts.training, surroundings))
    place = partial(
        surroundings.around, noise_snr_db=settings.mixing.noise_snr_db, seed=settings.seed
    )
    parts = Partition(place(parts.training), place(parts.development), parts.folds)
    if analyser.tandem is not None:
        earlier["tandem"] = describe_mixtures(train_tandem(store, parts.training))
    if settings.custom:
        return _fit_custom(store, parts, earlier, learner)
    fitted = fit_model(store, parts, workspace, earlier, data.shard or 0, data.shards)
    if fitted is None:
        return None
    fitted = fitted._replace(record={**fitted.record, **learner.record()})
    return better_of(fitted, learner.start, rival, workspace) if learner.start and rival else fitted


def _fit_custom(
    store: FeatureStore, parts: Partition, earlier: dict[str, Any], learner: Learner
) -> Fitted:
    """Train a user's classifier, on the mixtures that the SVMs would get."""
    classifier, scores = train_classifier(store, parts, learner)
    if learner.start is not None and learner.was_given(classifier.network.module):
        earlier = earlier | heard_before(learner.start)
    stages = {name: describe_mixtures(getattr(parts, name)) for name in ("training", "development")}
    record = {"data": earlier | stages, **learner.record()}
    stored = dict(UnvoicedModel(store.analyser, classifier).parts())
    if "network" in stored:
        stored["network"] = halved(stored["network"])
    return Fitted(store.analyser.settings, stored, record, parts.development, scores)


def fit_model(
    store: FeatureStore,
    parts: Partition,
    workspace: Workspace,
    earlier_data: dict[str, Any],
    shard: int = 0,
    shards: int = 1,
) -> Fitted | None:
    """Fit the SVMs and thresholds of the store's analyser. See ``fit``.

    ``earlier_data`` gives the card the ``speakers`` of each stage that was trained before.
    """
    analyser, settings, device = store.analyser, store.analyser.settings, store.device
    solver_name, solver = choose_solver(settings.svm, settings.seed, device)
    tracked, limit = tracked_pitch(analyser), settings.svm.max_units
    development = development_units(store, parts.development)
    units = StoredUnits(store, parts.training, training_pitch(analyser), parts.folds, limit)
    checkpoints = _checkpoints(store, parts, workspace.output, shards > 1)
    fitting = BankFit(units, settings.svm, solver, device, checkpoints)
    if fitting.missing(shard, shards):
        _log.info("Fitting the SVMs with svm.solver=%s.", solver_name)
        checkpoints.note_solver(solver_name)
    fitting.fit(shard, shards)
    workspace.until_written.enter_context(locked(workspace.output / _LOCK))
    if fitting.missing():
        return None
    svms, cost, accuracy = fitting.merge()
    if settings.svm.searches:
        search = accuracy, analyser.bank.center_hz.cpu(), settings.svm
        with workspace.folder.writing(optional=True) as new:
            write_csv(new / "training/svm.csv", list(search_rows(*search)))
            save_figure(draw_search(*search), new / "training/svm.png")
    svms.threshold.copy_(choose_thresholds(development, svms, settings.svm))
    training = describe_mixtures(parts.training) | {"units_per_channel": len(units.folds)}
    record = {
        "solver": "+".join(checkpoints.solvers()),
        "chosen": {"C": _rounded(cost), "gamma": _rounded(svms.gamma)},
        "data": earlier_data
        | {"training": training, "development": describe_mixtures(parts.development)},
    }
    scores = score_bank(store, svms, parts.development, tracked)
    workspace.until_written.enter_context(_removed_afterwards(checkpoints))
    stored = dict(UnvoicedModel(analyser, svms).parts())
    if settings.network.train:
        stored["network"] = halved(stored["network"])
    return Fitted(settings, stored, record, parts.development, scores)


def _checkpoints(store: FeatureStore, parts: Partition, output: Path, shared: bool) -> Checkpoints:
    """Name the folder by the settings and data alone, so that shards on any devices meet in it."""
    analyser, settings = store.analyser, store.analyser.settings
    problem = replace(settings, svm=replace(settings.svm, threshold="accuracy", smoothing=0))
    name = digest(problem, fingerprint_of(parts.training), parts.folds)
    network = analyser.network.state_dict() if analyser.network else None
    code = code_digest(fit_model), [key for _, key in store.features], store.truth_key
    return Checkpoints(output / "checkpoints" / f"svm-{name}", digest(code, network), shared=shared)


@contextmanager
def _removed_afterwards(checkpoints: Checkpoints) -> Iterator[None]:
    """Delete the channels' checkpoints, unless the block fails."""
    yield
    checkpoints.remove()


def _provide_network(
    analyser: Analyser,
    speech: Corpus | Sequence[MixturePlan],
    surroundings: Surroundings,
    data: Data,
    workspace: Workspace,
    learner: Learner,
) -> dict[str, Any]:
    """Keep, adapt or train the network, and give the entries for the card."""
    settings = analyser.settings
    if analyser.network is None:
        return {"network": None}
    learner.provide("network", analyser.network, train=settings.network.train)
    if not settings.network.train:
        return learner.earlier
    if not isinstance(speech, dict):
        raise ConfigError("network.train=true draws fresh mixtures, so it needs corpus=.")
    # A trial partition, so that too few speakers or mixtures fail now and not in an hour.
    _partition(settings, speech, ())
    whole = TrainingData(data.roots, speech, surroundings.noises, surroundings.rooms)
    split = whole.divide(held_out_speakers(speech, settings), (), data, workspace.corpus_check)
    train_own_network(analyser, split, learner)
    return joined({"network": split.kept.describe()}, learner.earlier)


def _partition(
    settings: UnvoicedSettings, data: Corpus | Sequence[MixturePlan], seen: Collection[str]
) -> Partition:
    """Divide the data, keeping out the speakers that the network learned from where possible."""
    folds, share, seed = settings.svm.folds_used, settings.development_share, settings.seed
    if isinstance(data, dict):
        # The network's outputs are too good on its own speakers, and the SVMs would trust them.
        unseen = {speaker: paths for speaker, paths in data.items() if speaker not in seen}
        if speakers_needed(folds) <= len(unseen) < len(data):
            _log.info(
                "Using the %d of %d speakers that the network has not heard.",
                len(unseen),
                len(data),
            )
            data = unseen
        parts = partition_corpus(data, settings.mixing, folds, share, seed, seen)
    else:
        parts = partition_premixed(data, settings.mixing.count, folds, share, seed, seen)
        used = len(parts.training) + len(parts.development)
        _log.info(
            "Using %d of %d mixtures, within mixing.count and the speakers' split.", used, len(data)
        )
    if heard := set(seen) & set(speakers_of([*parts.training, *parts.development])):
        _log.warning(
            "The network has heard %d of these speakers, and is too good on them.", len(heard)
        )
    return parts


def _rounded(values: torch.Tensor) -> list[float]:
    return [float(f"{value:.6g}") for value in values.tolist()]
