"""Teach a user's own classifier on the units that the SVMs would be fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.corpora.partition import Partition
from cochsep.learning.learner import CUSTOM, Learner, Lesson
from cochsep.runtime.compute import seeded
from cochsep.tasks.development import development_score
from cochsep.tasks.unvoiced.cached import FeatureStore, tracked_pitch, training_pitch
from cochsep.tasks.unvoiced.custom import CustomClassifier
from cochsep.tasks.unvoiced.measures import MixtureScore
from cochsep.tasks.unvoiced.scoring import score_bank
from cochsep.tasks.unvoiced.thresholds import choose_thresholds, development_units
from cochsep.tasks.unvoiced.units import StoredUnits

_FRAMES_PER_EXAMPLE = 32  # As ``network.batch_size`` counts them.


class _Batch(NamedTuple):
    features: Tensor
    labels: Tensor


@dataclass(frozen=True)
class _Frames:
    """Units in memory, from which random frames are drawn with all their channels."""

    features: Tensor
    labels: Tensor
    depends_on: str

    @classmethod
    def of(cls, units: StoredUnits) -> Self:
        return cls(units.read(range(len(units.labels))).features, units.labels, units.key)

    def loaded(self, device: torch.device) -> Self:
        return self

    def draw(self, size: int, rng: Random) -> _Batch:
        frames = rng.choices(range(self.labels.shape[1]), k=size * _FRAMES_PER_EXAMPLE)
        return _Batch(self.features[:, frames], self.labels[:, frames].float())


def _standardising(features: Tensor) -> tuple[Tensor, Tensor]:
    """Give each channel's means and scales. A constant feature is left at its own scale."""
    deviation, mean = torch.std_mean(features, 1, correction=0)
    return mean, deviation.where(deviation > 1e-6 * mean.abs() + 1e-12, 1.0)


def train_classifier(
    store: FeatureStore, parts: Partition, learner: Learner
) -> tuple[CustomClassifier, Sequence[MixtureScore]]:
    """Give the classifier with its thresholds, and its score on each development mixture."""
    analyser, settings = store.analyser, store.analyser.settings
    source, limit = training_pitch(analyser), settings.svm.max_units
    training = _Frames.of(StoredUnits(store, parts.training, source, parts.folds, limit))
    development = development_units(store, parts.development)
    with seeded(settings.seed):
        classifier = CustomClassifier(settings.custom, *_standardising(training.features))
    giver = learner.provide(CUSTOM, classifier.network.module, train=True)
    if giver and giver.parts["classifier"]["mean"].shape == classifier.mean.shape:
        classifier.mean.copy_(giver.parts["classifier"]["mean"])
        classifier.scale.copy_(giver.parts["classifier"]["scale"])
    classifier.to(store.device)

    def prepare(batch: _Batch) -> tuple[Tensor, Tensor]:
        return (batch.features - classifier.mean[:, None]) / classifier.scale[:, None], batch.labels

    def cross_entropy(log_odds: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"units": F.binary_cross_entropy_with_logits(log_odds, labels)}

    def scores() -> Sequence[MixtureScore]:
        classifier.threshold.copy_(choose_thresholds(development, classifier, settings.svm))
        return score_bank(store, classifier, parts.development, tracked_pitch(analyser))

    loss = learner.own_loss or cross_entropy
    lesson = Lesson(training, _Frames.of(development), prepare, loss, settings.svm)
    score = development_score(settings.task, parts.development, scores)
    learner.train("classifier", classifier.network, settings.network, lesson, score, adapts=True)
    return classifier, scores()
