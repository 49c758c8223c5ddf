"""Train an unvoiced separator from a corpus or from premixed audio."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch

from cochsep.data.corpus import Corpus
from cochsep.data.mixing import MixturePlan, speakers_of
from cochsep.data.partition import Partition, partition_corpus, partition_premixed, speakers_needed
from cochsep.errors import ConfigError
from cochsep.separator import Separator
from cochsep.settings import UnvoicedSettings
from cochsep.svm.thresholds import best_thresholds
from cochsep.svm.training import choose_solver, fit_bank
from cochsep.tasks.model_folder import write_model
from cochsep.tasks.network_training import load_bundled_network
from cochsep.tasks.unvoiced.evaluation import score_model
from cochsep.tasks.unvoiced.model import Analyser, UnvoicedModel
from cochsep.tasks.unvoiced.network import train_own_network
from cochsep.tasks.unvoiced.scoring import summarise
from cochsep.tasks.unvoiced.units import collect_units

_log = logging.getLogger(__name__)


def train(
    settings: UnvoicedSettings,
    data: Corpus | Sequence[MixturePlan],
    output: Path,
    device: torch.device,
) -> dict[str, Any]:
    """Write a model to ``output``, and give its card.

    Args:
        settings: What to train.
        data: Speakers' recordings to mix, or mixtures.
        output: The model's folder.
        device: Where to compute.
    """
    solver_name, solver = choose_solver(settings.svm, settings.seed, device)
    output.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        analyser = Analyser(settings).to(device)
    network = _provide_network(analyser, data, output)
    parts = _partition(settings, data, network["speakers"] if network else ())

    limit = settings.svm.max_units
    development = collect_units(analyser, parts.development, {}, limit)
    units = collect_units(analyser, parts.training, parts.folds, limit)
    svms, cost = fit_bank(units, settings.svm, solver, device)
    decisions = svms(development.features.to(device))
    svms.threshold.copy_(
        best_thresholds(decisions, development.labels.to(device), settings.svm.threshold)
    )

    model = UnvoicedModel(analyser, svms).to(device)
    record = {
        "solver": solver_name,
        "chosen": {"C": _rounded(cost), "gamma": _rounded(svms.gamma)},
        "data": {
            "network": network,
            "training": _describe(parts.training) | {"units_per_channel": len(units.folds)},
            "development": _describe(parts.development),
        },
        "scores": summarise(score_model(Separator(model, {}), parts.development)),
    }
    return write_model(output, settings, model.parts(), record)


def _folds(settings: UnvoicedSettings) -> int:
    return settings.svm.folds if settings.svm.searches else 1


def _provide_network(
    analyser: Analyser, data: Corpus | Sequence[MixturePlan], output: Path
) -> dict[str, Any] | None:
    settings = analyser.settings
    if analyser.network is None:
        return None
    if not settings.network.train:
        return load_bundled_network(analyser.network, settings)
    if not isinstance(data, dict):
        raise ConfigError("network.train=true draws fresh mixtures, so it needs corpus=.")
    # A trial partition, so that too few speakers or mixtures fail now and not in an hour.
    _partition(settings, data, ())
    return train_own_network(analyser, data, speakers_needed(_folds(settings)), output)


def _partition(
    settings: UnvoicedSettings, data: Corpus | Sequence[MixturePlan], seen: Collection[str]
) -> Partition:
    """Divide the data, keeping out the speakers that the network learned from where possible."""
    folds, share, seed = _folds(settings), settings.development_share, settings.seed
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


def _describe(plans: Sequence[MixturePlan]) -> dict[str, Any]:
    return {"mixtures": len(plans), "speakers": speakers_of(plans)}


def _rounded(values: torch.Tensor) -> list[float]:
    return [float(f"{value:.6g}") for value in values.tolist()]
