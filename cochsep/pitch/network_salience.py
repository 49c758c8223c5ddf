"""Pitch saliences from the network's outputs."""

import math

import torch.nn.functional as F

from cochsep.network.cues import bin_to_hz
from cochsep.network.network import NetworkOutput
from cochsep.pitch.tracker import Salience, best_bins
from cochsep.settings import PitchSettings

_PEAK_HALF_WIDTH_BINS = 2
_UNISON_PENALTY = 3.0


def network_salience(output: NetworkOutput, settings: PitchSettings) -> Salience:
    """Score each pitch count by its probability, and its states against the best among them."""
    none, single, double = (settings.sharpness * output.pitch_count).unbind(-1)
    one = F.logsigmoid(output.salience)
    # Talkers do share a pitch at times, but without a cost the highest peak would always pair
    # with itself.
    apart = _PEAK_HALF_WIDTH_BINS + 1
    below = F.pad(one.cummax(-1).values, (apart, -apart), value=-math.inf)
    above = F.pad(one.flip(-1).cummax(-1).values, (apart, -apart), value=-math.inf).flip(-1)
    best = one.amax(-1, keepdim=True)
    paired = one + below.maximum(above).maximum(best - _UNISON_PENALTY)
    bins = best_bins(one, paired, settings.candidates)
    around = F.pad(one.exp() + 1e-9, (1, 1))
    lower, middle, upper = (around.gather(-1, bins + step) for step in range(3))
    centre = bins + (upper - lower) / (lower + middle + upper)
    one = one.gather(-1, bins)
    unison = (bins[..., None] - bins[..., None, :]).abs() <= _PEAK_HALF_WIDTH_BINS
    two = (one[..., None] + one[..., None, :]).sub_(_UNISON_PENALTY * unison)
    two += (double - paired.amax(-1))[..., None, None]
    one = one + (single + settings.one_pitch_bonus)[..., None] - best
    return Salience(none, one, two, bin_to_hz(centre), bins)
