"""Find estimates that are out of step with their references, and say so beside the scores."""

from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE

_LEAST_LIKENESS = 0.25  # A squared correlation. Unrelated sentences stay below it at every lag.
_LEAST_COST = 10**0.1  # A delay counts if it costs 1 dB of SI-SNR.


class Timing(NamedTuple):
    """One mixture's delay and padding. These are columns of ``scores.csv``."""

    delay_ms: float = 0.0
    """How late the estimates are. It is negative if they are early."""
    padded_ms: float = 0.0
    """The zeros that were added at their end. It is negative if they were cut."""


def milliseconds(samples: int) -> float:
    """Convert a number of samples at 16 kHz."""
    return 1000 * samples / SAMPLE_RATE


def delay_samples(estimates: Tensor, references: Tensor) -> int:
    """Give the delay of the latest or earliest estimate, or 0 if all are in step.

    Both are ``(sources, samples)``, in any order. An estimate's delay is the lag at which it has
    the highest SI-SNR against any reference.
    """
    size = 2 * estimates.shape[-1]

    def spectra(signals: Tensor) -> Tensor:
        signals = signals.double() - signals.double().mean(-1, keepdim=True)
        found: Tensor = torch.fft.rfft(signals / signals.norm(dim=-1, keepdim=True), size)
        return found.nan_to_num()  # Silence correlates with nothing.

    products = spectra(estimates)[:, None] * spectra(references).conj()
    likeness = torch.fft.irfft(products, size).square().amax(1)  # (estimates, lags)
    (best, lags), as_given = likeness.max(-1), likeness[:, 0]
    # SI-SNR is likeness / (1 - likeness), here multiplied out.
    is_costly = best * (1 - as_given) > _LEAST_COST * as_given * (1 - best)
    lags = ((lags + size // 2) % size - size // 2) * (is_costly & (best > _LEAST_LIKENESS))
    return int(lags[lags.abs().argmax()])


def summarise_timing(timings: Sequence[Timing]) -> dict[str, Any]:
    """Count the mixtures whose estimates are late, early, padded or cut, with the usual amount."""
    kinds = {
        "late": [one.delay_ms for one in timings if one.delay_ms > 0],
        "early": [-one.delay_ms for one in timings if one.delay_ms < 0],
        "padded": [one.padded_ms for one in timings if one.padded_ms > 0],
        "cut": [-one.padded_ms for one in timings if one.padded_ms < 0],
    }
    return {
        kind: {"mixtures": len(values), "median_ms": median_low(values), "most_ms": max(values)}
        for kind, values in kinds.items()
        if values
    }


def timing_notes(summary: Mapping[str, Any]) -> list[str]:
    """Put the ``timing`` of a ``scores.json`` into words."""
    notes = []
    for kind, found in summary.get("timing", {}).items():
        whose = f"The estimates of {found['mixtures']} of {summary['mixtures']} mixtures"
        usual_ms, most_ms = found["median_ms"], found["most_ms"]
        amount = f"{usual_ms:g} ms" + (f" (at most {most_ms:g} ms)" * (most_ms > usual_ms))
        notes.append(
            {
                "padded": f"{whose} are {amount} short, and were padded with zeros.",
                "cut": f"{whose} are {amount} too long, and were cut at their end.",
            }.get(kind)
            or f"{whose} are {amount} {kind}, which lowers these scores. Shift them and score "
            "again: scores.csv has each one's delay_ms."
        )
    return notes
