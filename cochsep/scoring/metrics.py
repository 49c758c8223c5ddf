"""Scores of masks, waveforms and pitch tracks. Counts add up, so that they can be pooled."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE

GROSS_ERROR = 0.2
MATCH_S = 0.025
SNR_CEILING_DB = 100.0


def finite(value: Tensor | float) -> float | None:
    """Give a score as JSON can hold it: ``None`` where it is not defined."""
    return float(value) if math.isfinite(value) else None


def _percent(part: Tensor, whole: Tensor) -> Tensor:
    return 100 * part.double() / whole


class UnitCounts(NamedTuple):
    """How units were labelled. Rates are percentages, and NaN where they have no units."""

    hits: Tensor
    misses: Tensor
    false_alarms: Tensor
    correct_rejections: Tensor

    @property
    def accuracy(self) -> Tensor:
        """The share of units labelled as the ideal mask labels them."""
        return _percent(self.hits + self.correct_rejections, torch.stack(self).sum(0))

    @property
    def hit(self) -> Tensor:
        """HIT: the share of the ideal mask's ones that were found."""
        return _percent(self.hits, self.hits + self.misses)

    @property
    def fa(self) -> Tensor:
        """FA: the share of the ideal mask's zeros that were labelled 1."""
        return _percent(self.false_alarms, self.false_alarms + self.correct_rejections)

    def pooled(self) -> "UnitCounts":
        """Add up every axis."""
        return UnitCounts(*(count.sum() for count in self))

    def of_all_zero_mask(self) -> "UnitCounts":
        """Give the counts that a mask of zeros would have on the same units."""
        none = torch.zeros_like(self.hits)
        return UnitCounts(
            none, self.hits + self.misses, none, self.false_alarms + self.correct_rejections
        )


def count_units(estimate: Tensor, ideal: Tensor, frames: Tensor) -> UnitCounts:
    """Compare boolean masks ``(..., channels, frames)`` within the marked ``(..., frames)``.

    Returns:
        Counts per channel, ``(..., channels)``.
    """
    cases = (estimate & ideal, ~estimate & ideal, estimate & ~ideal, ~estimate & ~ideal)
    return UnitCounts(*((case & frames[..., None, :]).sum(-1) for case in cases))


def snr_db(reference: Tensor, estimate: Tensor) -> Tensor:
    """Compute the 2012 paper's equation 7 over the last axis.

    A perfect estimate scores 100 dB. Against a silent reference the result is NaN.
    """
    signal = reference.double().square().sum(-1)
    error = (reference.double() - estimate).square().sum(-1)
    return (10 * torch.log10(signal / error)).clamp_max(SNR_CEILING_DB).where(signal > 0, torch.nan)


def si_snr_db(reference: Tensor, estimate: Tensor) -> Tensor:
    """Compute scale-invariant SNR over the last axis, within 100 dB of 0. Silence scores -100."""
    reference, estimate = (x.double() - x.double().mean(-1, True) for x in (reference, estimate))
    target = reference * ((reference * estimate).sum(-1, True) / reference.square().sum(-1, True))
    return snr_db(target, estimate).nan_to_num(-SNR_CEILING_DB).clamp_min(-SNR_CEILING_DB)


def best_order(references: Tensor, estimates: Tensor) -> Tensor:
    """Put two estimates ``(..., 2, samples)`` in the order with the higher mean SI-SNR."""
    kept, swapped = (si_snr_db(references, e).sum(-1) for e in (estimates, estimates.flip(-2)))
    return estimates.where((kept >= swapped)[..., None, None], estimates.flip(-2))


def stoi(speech: Tensor, estimate: Tensor) -> float:
    """Give pystoi's intelligibility of ``(samples,)`` at 16 kHz; NaN under 0.4 s of speech."""
    import pystoi  # Imports SciPy, which separation does not need.

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            signals = (signal.double().numpy(force=True) for signal in (speech, estimate))
            return float(pystoi.stoi(*signals, SAMPLE_RATE))
        except (RuntimeWarning, ValueError):
            return math.nan


def match_times(reference_s: Sequence[float], found_s: Sequence[float]) -> list[tuple[int, int]]:
    """Pair as many times as possible, one to one and within 25 ms; give the pairs' indices."""
    waiting = sorted(range(len(found_s)), key=found_s.__getitem__, reverse=True)
    pairs, limit_s = [], MATCH_S + 1e-7
    # On a line, giving each reference the earliest time that fits it is optimal.
    for index in sorted(range(len(reference_s)), key=reference_s.__getitem__):
        while waiting and found_s[waiting[-1]] < reference_s[index] - limit_s:
            waiting.pop()
        if waiting and found_s[waiting[-1]] <= reference_s[index] + limit_s:
            pairs.append((index, waiting.pop()))
    return pairs


class PitchCounts(NamedTuple):
    """How a tracker did."""

    confusion: Tensor
    """Frames by reference and estimated number of pitches, ``(3, 3)``."""
    compared: Tensor
    """Estimated pitches in frames that have a reference pitch."""
    gross_errors: Tensor
    """Those of them more than 20 % from every reference pitch."""

    @property
    def count_accuracy(self) -> Tensor:
        """The percentage of frames with the right number of pitches."""
        return _percent(self.confusion.trace(), self.confusion.sum())

    @property
    def commonest_count_accuracy(self) -> Tensor:
        """The same for always answering the commonest number."""
        return _percent(self.confusion.sum(1).max(), self.confusion.sum())

    @property
    def gross_error(self) -> Tensor:
        """The percentage of compared pitches that are gross errors."""
        return _percent(self.gross_errors, self.compared)


def count_pitches(estimate_hz: Tensor, reference_hz: Tensor) -> PitchCounts:
    """Compare tracks ``(..., 2, frames)``, pooling all frames. The rows' order does not matter."""
    estimated, expected = (estimate_hz > 0).sum(-2), (reference_hz > 0).sum(-2)
    confusion = (3 * expected + estimated).flatten().bincount(minlength=9).view(3, 3)
    reference = reference_hz[..., None, :, :]
    near = ((estimate_hz[..., None, :] - reference).abs() <= GROSS_ERROR * reference).any(-2)
    compared = (estimate_hz > 0) & (expected > 0)[..., None, :]
    return PitchCounts(confusion, compared.sum(), (compared & ~near).sum())
