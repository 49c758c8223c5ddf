"""Pitch saliences from the network's outputs."""

import torch
import torch.nn.functional as F

from cochsep.features.cues import bin_to_hz
from cochsep.features.network import NetworkOutput
from cochsep.pitch.tracker import Salience
from cochsep.settings import PitchSettings

_PEAK_HALF_WIDTH_BINS = 2
_UNISON_PENALTY = 3.0


def network_salience(output: NetworkOutput, settings: PitchSettings) -> Salience:
    """Score each pitch count by its probability, and its states against the best among them."""
    none, single, double = (settings.sharpness * output.pitch_count).unbind(-1)
    one = F.logsigmoid(output.salience)
    bins = torch.arange(one.shape[-1], device=one.device)
    # Talkers do share a pitch at times, but without a cost the highest peak would always pair
    # with itself.
    unison = (bins[:, None] - bins).abs() <= _PEAK_HALF_WIDTH_BINS
    two = (one[..., None] + one[..., None, :]).sub_(_UNISON_PENALTY * unison)
    two += (double - two.amax((2, 3)))[..., None, None]
    around = F.pad(one.exp() + 1e-9, (1, 1)).unfold(-1, 3, 1)
    centre = bins + (around[..., 2] - around[..., 0]) / around.sum(-1)
    one = one + (single + settings.one_pitch_bonus - one.amax(-1))[..., None]
    return Salience(none, one, two, bin_to_hz(centre))
