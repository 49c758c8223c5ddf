"""Choose the channels' thresholds on development mixtures, for one score or for all three."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.corpora.mixing import MixturePlan
from cochsep.settings import SvmSettings
from cochsep.svm.bank import SvmBank
from cochsep.svm.thresholds import best_thresholds, most_rewarding
from cochsep.tasks.unvoiced.cached import FeatureStore, source_pitch, tracked_pitch
from cochsep.tasks.unvoiced.target import one_pitch_frames
from cochsep.tasks.unvoiced.units import StoredUnits

# What a point of HIT-FA and a decibel of output SNR are worth, in points of accuracy. They were
# chosen on development speakers, as values at which all three scores stay near their best.
_HIT_FA_WORTH = 0.25
_DECIBEL_WORTH = 5.0
_ROUNDS = 3
_JOINT = ("joint", "joint_shared")


class Outcome(NamedTuple):
    """What a mixture's mask is scored by. Each is ``(channels, frames)``."""

    decisions: Tensor
    """Minus infinity outside the frames that the tracker selects."""
    ideal: Tensor
    counted: Tensor
    """The units of the reference UV frames."""
    energy: Tensor


def development_units(store: FeatureStore, plans: Sequence[MixturePlan]) -> StoredUnits:
    """Prepare the units on which thresholds are chosen.

    Accuracy and HIT-FA count the reference UV frames. The SNR also suffers from the frames that
    the tracker selects wrongly, so ``joint`` takes the tracker's.
    """
    svm = store.analyser.settings.svm
    if svm.threshold in _JOINT:
        return StoredUnits(store, plans, tracked_pitch(store.analyser))
    return StoredUnits(store, plans, source_pitch(), None, svm.max_units)


@torch.no_grad()
def choose_thresholds(units: StoredUnits, svms: SvmBank, settings: SvmSettings) -> Tensor:
    """Give the ``(channels,)`` thresholds that ``settings.threshold`` asks for."""
    if settings.threshold not in _JOINT:
        decisions = units.decisions(svms)
        return best_thresholds(decisions, units.labels.to(decisions.device), settings.threshold)
    outcomes = []
    for mixture in units.mixtures:
        (pitch_hz, ideal), store = mixture.truth, mixture.store
        decisions = torch.full(ideal.shape, -math.inf)
        selected = mixture.pitch(units.source).frames
        decisions[:, selected] = mixture.decisions(svms, units.source).cpu()
        energy = store.analyser.bank.cochleagram(mixture.audio.waveform.to(store.device)).cpu()
        counted = one_pitch_frames(pitch_hz).expand_as(ideal)
        outcomes.append(Outcome(decisions, ideal, counted, energy))
        mixture.release()
    return joint_thresholds(outcomes, shared=settings.threshold == "joint_shared")


def joint_thresholds(outcomes: Sequence[Outcome], *, shared: bool = False) -> Tensor:
    """Maximise a weighted sum of accuracy, HIT-FA and the mixtures' mean output SNR.

    A mixture's error is taken as the energy of its wrong units. Its logarithm is replaced by the
    tangent at the last round's thresholds, which lets each channel be solved on its own. The
    tangent lies above the logarithm, so no round lowers the sum. With ``shared``, all channels get
    one threshold, which few mixtures can fix far more surely.
    """
    decisions, ideal, counted, _ = (torch.cat(part, 1) for part in zip(*outcomes, strict=True))
    ones, zeros = (max(1, int((counted & marks).sum())) for marks in (ideal, ~ideal))
    points = 1 / (ones + zeros) + _HIT_FA_WORTH / torch.where(ideal, ones, zeros).double()
    selected, thresholds = decisions[0].isfinite(), decisions.new_zeros(len(decisions))
    for _round in range(_ROUNDS):
        shares = torch.cat([_shares_of_error(one, thresholds) for one in outcomes], 1)
        decibels = 10 / math.log(10) * shares / len(outcomes)
        rewards = (100 * points * counted + _DECIBEL_WORTH * decibels) * (2 * ideal - 1)
        rows = (
            one[:, selected].reshape(1 if shared else len(one), -1) for one in (decisions, rewards)
        )
        thresholds = most_rewarding(*rows).expand(len(decisions))
    return thresholds


def _shares_of_error(outcome: Outcome, thresholds: Tensor) -> Tensor:
    """Divide each unit's energy by that of the wrong ones. An empty ideal mask has no SNR."""
    decisions, ideal, _, energy = outcome
    error = energy[(decisions > thresholds[:, None]) != ideal].sum()
    return energy / error if ideal.any() and error > 0 else torch.zeros_like(energy)
