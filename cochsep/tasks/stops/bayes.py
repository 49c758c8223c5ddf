"""The 2003 paper's Bayesian decision, equations 6 to 10."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.features.bursts import DECAY_REACH, template_match
from cochsep.formats.labels import STOPS
from cochsep.tasks.stops.settings import BayesSettings

_DECAY_BINS = 2 * DECAY_REACH + 1
_INTENSITY_RANGE_DB = (-20.0, 60.0)
_PUBLISHED_PRIOR_ODDS = 0.1183


class BurstFeatures(NamedTuple):
    """The paper's three features of each candidate, with any leading axes."""

    spectrum: Tensor
    """The auditory spectrum S_A, ``(..., channels)``."""
    intensity_db: Tensor
    """The relative intensity k_I."""
    decay: Tensor
    """The decay time k_D."""


def chi_square_log_density(x: Tensor, degrees: Tensor) -> Tensor:
    """Compute the logarithm of equation 10."""
    half = degrees / 2
    density = (half - 1) * x.clamp_min(1e-30).log() - x / 2 - half * math.log(2) - half.lgamma()
    return density.where(x > 0, -torch.inf)


def _scaled_chi_square(values: Tensor) -> Tensor:
    """Match the mean and variance of ``chi2(degrees) / scale``; give (scale, degrees)."""
    scale = 2 * values.mean() / values.var().clamp_min(1e-6)
    return torch.stack([scale, scale * values.mean()])


def _log_histogram(decay: Tensor) -> Tensor:
    """Give a smoothed log histogram of decay times, in which no value is impossible."""
    counts = decay.bincount(minlength=_DECAY_BINS).float()
    smooth = F.avg_pool1d(counts[None], 3, 1, 1)[0] + len(decay) / (100 * _DECAY_BINS)
    return (smooth / smooth.sum()).log()


class StopClassifier(nn.Module):
    """Give each candidate's log posterior odds of being a stop rather than interference.

    It starts with the published densities. Templates and histograms were published only as
    pictures, so they always come from ``fit``.

    Attributes:
        spectrum_densities: (scale, degrees) of ``1 - k_S``, for stops and for interference.
        intensity_density: (shift, degrees) of ``k_I`` for stops.
    """

    templates: Tensor
    spectrum_densities: Tensor
    intensity_density: Tensor
    decay_log_densities: Tensor
    prior_odds: Tensor

    def __init__(self, channels: int, settings: BayesSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("templates", torch.zeros(len(STOPS), channels))
        self.register_buffer("spectrum_densities", torch.tensor([[80.0, 18.0], [30.0, 24.0]]))
        self.register_buffer("intensity_density", torch.tensor([18.0, 32.0]))
        self.register_buffer("decay_log_densities", torch.zeros(2, _DECAY_BINS))
        self.register_buffer("prior_odds", torch.tensor(_PUBLISHED_PRIOR_ODDS))

    def match(self, spectrum: Tensor) -> Tensor:
        """Compute k_S, the spectrum's best match with a template."""
        return template_match(
            spectrum, self.templates, pearson=self.settings.correlation == "pearson"
        )

    def forward(self, features: BurstFeatures) -> Tensor:
        """Compute the logarithm of equation 6."""
        mismatch = (1 - self.match(features.spectrum)).clamp_min(1e-6)
        stop, other = (
            scale.log() + chi_square_log_density(scale * mismatch, degrees)
            for scale, degrees in self.spectrum_densities
        )
        (shift, degrees), (low, high) = self.intensity_density, _INTENSITY_RANGE_DB
        level = features.intensity_db
        intensity = chi_square_log_density(level + shift, degrees) + math.log(high - low)
        decay = (self.decay_log_densities[0] - self.decay_log_densities[1])[features.decay]
        odds: Tensor = stop - other + intensity + decay + self.prior_odds.log()
        return odds.where((level >= low) & (level <= high), -torch.inf)

    def fit(
        self, stops: BurstFeatures, kinds: Tensor, others: BurstFeatures, prior_odds: float
    ) -> None:
        """Learn from stops, whose ``kinds`` index ``p t k b d g``, and from interference."""
        members = F.one_hot(kinds, len(STOPS)).T.float()
        # A stop that the corpus lacks takes the mean of all.
        members = members.where(members.sum(1, keepdim=True) > 0, 1.0)
        self.templates.copy_(F.normalize(members, 1) @ stops.spectrum)
        self.decay_log_densities.copy_(
            torch.stack([_log_histogram(f.decay) for f in (stops, others)])
        )
        if self.settings.densities == "published":
            return
        fits = [_scaled_chi_square(1 - self.match(f.spectrum)) for f in (stops, others)]
        self.spectrum_densities.copy_(torch.stack(fits))
        level = stops.intensity_db[stops.intensity_db.isfinite()]
        degrees = (level.var() / 2).clamp_min(3)
        self.intensity_density.copy_(torch.stack([degrees - level.mean(), degrees]))
        self.prior_odds.fill_(prior_odds)
