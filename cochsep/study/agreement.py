"""Check the study's solver against the paper's, LIBSVM, on a few channels."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cochsep.runtime.progress import progress
from cochsep.scoring.metrics import count_units
from cochsep.store.cache import Entry
from cochsep.store.digests import code_digest, digest
from cochsep.study.protocol import Protocol
from cochsep.svm.bank import Machine, SvmBank, stack_machines
from cochsep.svm.exact import ExactSolver, libsvm_classifier
from cochsep.svm.thresholds import best_thresholds
from cochsep.tasks.unvoiced.cached import FeatureStore, source_pitch, tracked_pitch, training_pitch
from cochsep.tasks.unvoiced.target import one_pitch_frames
from cochsep.tasks.unvoiced.units import StoredUnits


class Agreement(NamedTuple):
    """Test counts ``(mixtures, 4, channels)`` of the proposed system with HMM pitch."""

    channels: list[int]
    solver: str
    own: Tensor
    exact: Tensor


def compare_solvers(
    store: FeatureStore, svms: SvmBank, card: Mapping[str, Any], protocol: Protocol, count: int
) -> Agreement:
    """Fit evenly spread channels again, on the same units and with the same C and gamma."""
    settings, parts = store.analyser.settings, protocol.parts
    channels = [(2 * k + 1) * settings.bank.channels // (2 * count) for k in range(count)]
    source = training_pitch(store.analyser)
    units = StoredUnits(store, parts.training, source, parts.folds, settings.svm.max_units)

    def fit(channel: int, cost: float) -> Entry:
        features, labels, _ = units.read([channel])
        points = (features - svms.mean[channel].cpu()) / svms.scale[channel].cpu()
        gamma, solver = svms.gamma[[channel]].cpu(), ExactSolver(libsvm_classifier())
        return solver.fit(points, labels, torch.tensor([cost]), gamma)[0]._asdict()

    machines = []
    for channel in progress(channels, "Fitting with LIBSVM"):
        cost = card["chosen"]["C"][channel]
        key = digest(units.key, channel, cost, svms.gamma[channel], code_digest(ExactSolver))
        machines.append(Machine(**store.cache.fetch("libsvm", key, partial(fit, channel, cost))))
    own = Machine(*(getattr(svms, name)[channels] for name in Machine._fields))
    statistics = svms.mean[channels], svms.scale[channels]
    banks = [
        SvmBank(each, *statistics, torch.zeros(count)).to(store.device)
        for each in (own, stack_machines(machines))
    ]
    development = StoredUnits(
        store, parts.development, source_pitch(), None, settings.svm.max_units
    )
    features, labels = (values.to(store.device) for values in development.read(channels)[:2])
    for bank in banks:
        bank.threshold.copy_(best_thresholds(bank(features), labels, settings.svm.threshold))
    counts = _test_counts(store.labelled_by_praat(), banks, protocol, channels)
    return Agreement(channels, card["solver"], *counts)


def _test_counts(
    store: FeatureStore, banks: Sequence[SvmBank], protocol: Protocol, channels: list[int]
) -> Tensor:
    """Give ``(banks, mixtures, 4, channels)``."""
    source, counts = tracked_pitch(store.analyser), {}
    for index, mixture in store.each(protocol.test, "Scoring"):
        features, ideal = mixture.features(source, channels), mixture.truth.mask[channels]
        masks = torch.zeros(len(banks), *ideal.shape, dtype=torch.bool)
        decided = [bank(features.to(store.device)) > bank.threshold[:, None] for bank in banks]
        masks[..., mixture.pitch(source).frames] = torch.stack(decided).cpu()
        frames = one_pitch_frames(mixture.truth.pitch_hz)
        counts[index] = torch.stack(count_units(masks, ideal, frames), 1)
    return torch.stack([counts[index] for index in range(len(counts))], 1)
