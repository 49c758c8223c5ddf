"""The scores that ``metrics=`` adds: the usual ones, from their libraries, and a user's own."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.errors import ConfigError, DependencyError
from cochsep.scoring.metrics import SNR_CEILING_DB, finite, stoi
from cochsep.settings.checks import require, require_choice
from cochsep.store.own_code import OwnCode

Metric = Callable[[Tensor, Tensor, Tensor], Mapping[str, float]]
"""Scores estimates against references, both ``(sources, samples)``, given the mixture."""

_BSS_TAPS = 512  # Vincent, Gribonval and Fevotte (2006).
_LONGEST_PESQ_S = 20  # The PESQ library overruns a buffer on a recording of over 50 utterances.
NARROWBAND_RATE = 8000


def _at_unit_peak(signals: Tensor) -> Tensor:
    """Normalise the peak. BSS Eval and PESQ ignore level, but their code fails on faint input."""
    return signals / signals.abs().amax(-1, keepdim=True)


def _bss(estimates: Tensor, references: Tensor, mixture: Tensor) -> dict[str, float]:
    from fast_bss_eval.torch import bss_eval_sources, sdr_loss

    count = len(references)
    if count == 1:  # All else in the mixture interferes. Its own row is not reported.
        rest = mixture - references
        references, estimates = torch.cat([references, rest]), torch.cat([estimates, rest])
    signals = torch.stack([references, estimates]).double()
    if len(mixture) < _BSS_TAPS * len(references) or not signals.any(-1).all():
        return dict.fromkeys(("sdr", "sir", "sar"), math.nan)
    references, estimates = _at_unit_peak(signals)
    try:
        values = bss_eval_sources(
            references, estimates, clamp_db=SNR_CEILING_DB, compute_permutation=False
        )
    except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
        # The references are copies of each other, so interference is undefined.
        sdr = -sdr_loss(estimates, references, clamp_db=SNR_CEILING_DB)
        values = sdr, sdr * math.nan, sdr * math.nan
    return {n: float(v[:count].mean()) for n, v in zip(("sdr", "sir", "sar"), values, strict=True)}


def _pesq(estimate: Tensor, reference: Tensor, mode: str = "wideband") -> float:
    from pesq import PesqError, pesq

    if len(reference) > _LONGEST_PESQ_S * SAMPLE_RATE or not (estimate.any() and reference.any()):
        return math.nan
    rate, band = (NARROWBAND_RATE, "nb") if mode == "narrowband" else (SAMPLE_RATE, "wb")
    signals = resample(_at_unit_peak(torch.stack([reference, estimate])), SAMPLE_RATE, rate)
    try:
        return float(pesq(rate, *signals.numpy(), band))
    except (PesqError, ValueError):  # Too short, or no speech was found.
        return math.nan


def _by_source(name: str, score: Callable[[Tensor, Tensor], Any]) -> Metric:
    def metric(estimates: Tensor, references: Tensor, mixture: Tensor) -> dict[str, float]:
        values = [score(*pair) for pair in zip(estimates, references, strict=True)]
        try:
            return {name: sum(map(float, values)) / len(values)}
        except (TypeError, ValueError, RuntimeError) as error:
            raise ConfigError(f"metrics: {name} must give one number ({error}).") from error

    return metric


_BUILT_IN: dict[str, tuple[str, Metric]] = {
    "sdr": ("fast_bss_eval", _bss),
    "pesq": ("pesq", _by_source("pesq", _pesq)),
    "estoi": ("pystoi", _by_source("estoi", lambda e, r: stoi(r, e, extended=True))),
}


class Metrics:
    """The metrics that a job asks for, by name or as a ``_target_`` with its arguments.

    Attributes:
        code: Digests of the user's own metrics, since scores made before an edit are stale.
        pesq_mode: ``wideband`` (ITU-T P.862.2), ``narrowband`` (P.862.1), or None without PESQ.
    """

    def __init__(self, asked: Sequence[Any]) -> None:
        self.code: list[str] = []
        named = [self._own(one) if isinstance(one, Mapping) else _named(one) for one in asked]
        names = [name for name, _ in named]
        require(len(set(names)) == len(names), "metrics", names, "named differently; add name:")
        self._metrics = dict(named)
        self.pesq_mode = "wideband" if _BUILT_IN["pesq"][1] in self._metrics.values() else None

    def __bool__(self) -> bool:
        return bool(self._metrics)

    def narrowband(self) -> Self:
        """Give these metrics as they are used on a set at 8 kHz."""
        other = copy(self)
        if self.pesq_mode:
            other.pesq_mode = "narrowband"
            pesq = _by_source("pesq", partial(_pesq, mode=other.pesq_mode))
            other._metrics = self._metrics | {"pesq": pesq}
        return other

    def _own(self, options: Mapping[str, Any]) -> tuple[str, Metric]:
        arguments = dict(options)
        name = str(arguments.pop("name", str(options.get("_target_")).rpartition(".")[2]))
        code = OwnCode("metrics", arguments)
        self.code.append(code.digest())
        return name, _by_source(name, code.as_function(2))

    def __call__(
        self, estimates: Tensor, references: Tensor, mixture: Tensor
    ) -> dict[str, float | None]:
        """Give each column for the estimates, and as ``mixture_<column>`` for the mixture."""
        systems = {"": estimates, "mixture_": mixture.expand_as(estimates)}
        return {
            prefix + column: finite(value)
            for prefix, signals in systems.items()
            for metric in self._metrics.values()
            for column, value in metric(signals.clone(), references.clone(), mixture).items()
        }


def _named(name: object) -> tuple[str, Metric]:
    name = str(name).lower()
    require_choice("metrics", name, _BUILT_IN)
    library, metric = _BUILT_IN[name]
    if not find_spec(library):
        raise DependencyError(f"metrics={name} needs cochsep's metrics extra. Install it with pip.")
    return name, metric
