"""The 2003 paper's three features of a stop candidate. Every frame has a position t_m."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import FRAME_SAMPLES, STEP_SAMPLES, frame_sums, hop_sums
from cochsep.auditory.regions import last_marked, next_marked

DECAY_REACH = 32
"""Steps of five samples that are searched on each side, so k_D is at most 64."""

_INTENSITY_REACH = 20  # T, 1.25 ms.
_DECAY_STEP = 5
_VOICED_SEARCH_FRAMES = 50
_VOICED_REACH_FRAMES = 30


def auditory_spectrum(average: Tensor, position: Tensor) -> Tensor:
    """Compute equation 3: ``(batch, channels, steps)`` to ``(batch, frames, channels)``."""
    return F.normalize(average.take_along_dim(position[:, None] // STEP_SAMPLES, 2).mT, dim=-1)


def template_match(spectrum: Tensor, templates: Tensor, *, pearson: bool) -> Tensor:
    """Compute k_S, the best correlation of ``(..., channels)`` with any of the templates."""
    if pearson:
        spectrum, templates = (v - v.mean(-1, keepdim=True) for v in (spectrum, templates))
    return (F.normalize(spectrum, dim=-1) @ F.normalize(templates, dim=-1).T).amax(-1)


def intensity_profile(waveform: Tensor, position: Tensor) -> Tensor:
    """Compute equation 5 every five samples around each position: ``(batch, frames, 65)``."""
    reach = DECAY_REACH * _DECAY_STEP + _INTENSITY_REACH
    index = position[..., None] + torch.arange(2 * reach + 1, device=position.device)
    power = F.pad(waveform.square(), (reach, reach)).gather(1, index.flatten(1)).view(index.shape)
    return power.unfold(-1, 2 * _INTENSITY_REACH + 1, _DECAY_STEP).sum(-1) / (2 * _INTENSITY_REACH)


def decay_time(profile: Tensor) -> Tensor:
    """Compute k_D: the steps between the nearest points on each side below 0.9 of the centre."""
    above = profile >= 0.9 * profile[..., DECAY_REACH, None]
    sides = (above[..., DECAY_REACH + 1 : -1], above[..., 1:DECAY_REACH].flip(-1))
    return 2 + sides[0].cumprod(-1).sum(-1) + sides[1].cumprod(-1).sum(-1)


def relative_intensity(profile: Tensor, waveform: Tensor, pitched: Tensor) -> Tensor:
    """Compute k_I (equation 4) in dB, against the nearest run of ``pitched`` ``(batch, frames)``.

    The run must begin within 0.5 s, and its nearest 0.3 s counts. Without one, k_I is minus
    infinity.
    """
    frames = pitched.shape[1]
    frame = torch.arange(frames, device=pitched.device)
    before, after = last_marked(pitched), next_marked(pitched)
    earlier = (before >= 0) & ((after == frames) | (frame - before < after - frame))
    nearest = before.where(earlier, after).clamp_max(frames - 1)
    exists = pitched.gather(1, nearest) & ((nearest - frame).abs() <= _VOICED_SEARCH_FRAMES)
    first = (last_marked(~pitched).gather(1, nearest) + 1).maximum(nearest - _VOICED_REACH_FRAMES)
    stop = next_marked(~pitched).gather(1, nearest).minimum(nearest + _VOICED_REACH_FRAMES + 1)
    totals = F.pad(frame_sums(hop_sums(waveform.double().square())).cumsum(1), (1, 0))
    voiced = (totals.gather(1, stop) - totals.gather(1, first)) / ((stop - first) * FRAME_SAMPLES)
    ratio = voiced.to(profile.dtype) / profile[..., DECAY_REACH].clamp_min(
        torch.finfo(profile.dtype).tiny
    )
    return (10 * ratio.log10()).where(exists, -torch.inf)
