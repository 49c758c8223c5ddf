"""Scores of masks, waveforms and pitch: HIT, FA, SNR, SI-SNR, STOI and pitch errors.

Counts can be added across recordings, to pool them.
"""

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
    """Count how a binary mask agrees with the ideal one.

    Args:
        estimate: Boolean ``(..., channels, frames)``.
        ideal: The same for the ideal mask.
        frames: The frames that count, boolean ``(..., frames)``.

    Returns:
        Counts per channel, ``(..., channels)``, which give ``accuracy``, ``hit`` and ``fa``.

    Example:
        >>> ideal = torch.tensor([[True, True, False, False]])
        >>> estimate = torch.tensor([[True, False, False, False]])
        >>> counts = count_units(estimate, ideal, torch.ones(4, dtype=torch.bool)).pooled()
        >>> float(counts.accuracy), float(counts.hit), float(counts.fa)
        (75.0, 50.0, 0.0)
    """
    cases = (estimate & ideal, ~estimate & ideal, estimate & ~ideal, ~estimate & ~ideal)
    return UnitCounts(*((case & frames[..., None, :]).sum(-1) for case in cases))


def snr_db(reference: Tensor, estimate: Tensor) -> Tensor:
    """Compare a reference's energy with that of an estimate's error (the 2012 paper's equation 7).

    Args:
        reference: ``(..., samples)``.
        estimate: Of a shape that broadcasts with it.

    Returns:
        Decibels ``(...)``, in float64. A perfect estimate scores 100, and a silent reference NaN.

    Example:
        >>> reference = torch.tensor([1.0, -1.0])
        >>> round(float(snr_db(reference, 0.9 * reference)), 2)
        20.0
    """
    signal = reference.double().square().sum(-1)
    error = (reference.double() - estimate).square().sum(-1)
    return (10 * torch.log10(signal / error)).clamp_max(SNR_CEILING_DB).where(signal > 0, torch.nan)


def si_snr_db(reference: Tensor, estimate: Tensor) -> Tensor:
    """Compute scale-invariant SNR, which ignores the estimate's gain and both signals' offsets.

    Args:
        reference: ``(..., samples)``.
        estimate: Of a shape that broadcasts with it.

    Returns:
        Decibels ``(...)``, in float64 and within 100 of 0. If either is silent, -100.

    Example:
        >>> reference, noise = torch.tensor([[1.0, -1.0, 1.0, -1.0], [1.0, 1.0, -1.0, -1.0]])
        >>> round(float(si_snr_db(reference, 5 * (reference + 0.1 * noise))), 2)
        20.0
    """
    reference, estimate = (x.double() - x.double().mean(-1, True) for x in (reference, estimate))
    target = reference * ((reference * estimate).sum(-1, True) / reference.square().sum(-1, True))
    return snr_db(target, estimate).nan_to_num(-SNR_CEILING_DB).clamp_min(-SNR_CEILING_DB)


def best_order(references: Tensor, estimates: Tensor) -> Tensor:
    """Put two estimates in the order with the higher mean SI-SNR.

    Args:
        references: ``(..., 2, samples)``.
        estimates: The same shape.

    Returns:
        The estimates, each pair swapped or not.

    Example:
        >>> references = torch.tensor([[1.0, -1.0, 0.0], [0.0, 1.0, -1.0]])
        >>> best_order(references, references.flip(0)).equal(references)
        True
    """
    kept, swapped = (si_snr_db(references, e).sum(-1) for e in (estimates, estimates.flip(-2)))
    return estimates.where((kept >= swapped)[..., None, None], estimates.flip(-2))


def stoi(speech: Tensor, estimate: Tensor, *, extended: bool = False) -> float:
    """Compute short-time objective intelligibility with pystoi, on the CPU.

    Args:
        speech: The clean signal, ``(samples,)`` at 16 kHz.
        estimate: The same shape.
        extended: Give ESTOI (Jensen and Taal, 2016), which suits modulated interference.

    Returns:
        At most 1. NaN if ``speech`` has less than 0.4 s that is not silence.

    Example:
        >>> speech = torch.randn(16_000, generator=torch.Generator().manual_seed(0))
        >>> round(stoi(speech, 0.5 * speech), 3), stoi(speech[:1600], speech[:1600])
        (1.0, nan)
    """
    import pystoi  # Imports SciPy, which separation does not need.

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            signals = (signal.double().numpy(force=True) for signal in (speech, estimate))
            return float(pystoi.stoi(*signals, SAMPLE_RATE, extended))
        except (RuntimeWarning, ValueError):
            return math.nan


def match_times(reference_s: Sequence[float], found_s: Sequence[float]) -> list[tuple[int, int]]:
    """Pair as many times as possible, one to one and within 25 ms.

    Args:
        reference_s: The true times, in any order.
        found_s: The detected times, in any order.

    Returns:
        Each pair's index in ``reference_s`` and in ``found_s``, from the earliest on.

    Example:
        >>> match_times([0.5, 1.0], [0.2, 1.01, 0.49])
        [(0, 2), (1, 1)]
    """
    waiting = sorted(range(len(found_s)), key=found_s.__getitem__, reverse=True)
    pairs, limit_s = [], MATCH_S + 1e-7
    # In one dimension, this greedy matching is optimal.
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
    """Compare two sets of pitch tracks, pooling all frames. The rows' order does not matter.

    Args:
        estimate_hz: ``(..., 2, frames)``, with 0 for no pitch.
        reference_hz: The same shape.

    Returns:
        Counts, which give ``count_accuracy`` and ``gross_error``.

    Example:
        >>> reference_hz = torch.tensor([[100.0, 100.0], [0.0, 0.0]])
        >>> counts = count_pitches(torch.tensor([[0.0, 0.0], [101.0, 200.0]]), reference_hz)
        >>> float(counts.count_accuracy), float(counts.gross_error)
        (100.0, 50.0)
    """
    estimated, expected = (estimate_hz > 0).sum(-2), (reference_hz > 0).sum(-2)
    confusion = (3 * expected + estimated).flatten().bincount(minlength=9).view(3, 3)
    reference = reference_hz[..., None, :, :]
    near = ((estimate_hz[..., None, :] - reference).abs() <= GROSS_ERROR * reference).any(-2)
    compared = (estimate_hz > 0) & (expected > 0)[..., None, :]
    return PitchCounts(confusion, compared.sum(), (compared & ~near).sum())
