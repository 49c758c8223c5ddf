"""Two simultaneous streams, each following a pitch contour. One without a pitch is unvoiced."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.periphery import CHANNELS_PER_BAND
from cochsep.auditory.regions import last_marked
from cochsep.network.cues import BAND_CUES, PITCH_BINS, PITCHED_CUES, CueExtractor, Cues, hz_to_bin
from cochsep.network.network import NetworkOutput

_JUMP_OCTAVES = 0.25
"""A pitch this far from the last frame's starts a new contour."""

STREAM_CUES = PITCHED_CUES + 2 * CHANNELS_PER_BAND
SHARED_CUES = BAND_CUES + 2 * CHANNELS_PER_BAND


def swap_where(pair: Tensor, swapped: Tensor) -> Tensor:
    """Exchange the two rows of ``(batch, 2, ...)`` where ``swapped``, which broadcasts, is set."""
    return torch.where(swapped, pair.flip(1), pair)


def follow_contours(pitch_hz: Tensor) -> Tensor:
    """Reorder each frame of ``(batch, 2, frames)`` so that a contour stays in one row."""
    pitched = pitch_hz > 0
    latest = F.pad(last_marked(pitched.any(1)), (1, -1)).clamp_min(0)
    before = pitch_hz.take_along_dim(latest[:, None], 2)

    def nearness(earlier: Tensor) -> Tensor:
        octaves = (pitch_hz.clamp_min(1) / earlier.clamp_min(1)).log2().abs()
        return ((_JUMP_OCTAVES - octaves).clamp_min(-0.01) * (pitched & (earlier > 0))).sum(1)

    crossed = nearness(before.flip(1)) > nearness(before)
    return swap_where(pitch_hz, crossed.cumsum(1)[:, None] % 2 == 1)


class StreamCues(NamedTuple):
    """The grouping network's input."""

    shared: Tensor
    """Each band's state in the tracker's network, and ``SHARED_CUES``: ``(batch, frames, ...)``."""
    own: Tensor
    """How each band agrees with a stream's pitch, ``(batch, 2, frames, bands, STREAM_CUES)``."""
    prior: Tensor
    """Rough log odds that the first stream leads in a unit, ``(batch, frames, channels)``."""
    level: Tensor
    """Each unit's log energy, ``(batch, frames, channels)``."""
    pitch_hz: Tensor
    """``(batch, 2, frames)``."""
    confidence: Tensor
    """The pitch's salience, and the pitch count's probabilities: ``(batch, 2, frames, 4)``."""


def pitch_belief(pitch_hz: Tensor) -> Tensor:
    """Spread each pitch of ``(batch, 2, frames)`` over the nearest bins."""
    place = hz_to_bin(pitch_hz.clamp_min(1))[..., None].clamp(0, PITCH_BINS - 1)
    offset = torch.arange(PITCH_BINS, device=pitch_hz.device) - place
    return (-2 * offset.square()).clamp_min(-20).softmax(-1)


def _lead(shares: Tensor) -> Tensor:
    return torch.unflatten(shares[:, 0] - shares[:, 1], -1, (-1, 2)).sum(-1).flatten(2)


def harmonic_lead(extractor: CueExtractor, cues: Cues, pitch_hz: Tensor) -> Tensor:
    """Give ``(batch, frames, channels)``, positive where a unit fits the first pitch better.

    Resolved harmonics decide in the low channels, and the envelope's period in the high ones.
    """
    belief = pitch_belief(pitch_hz)
    shares = extractor.harmonic_shares(cues, belief, (pitch_hz > 0)[..., None])
    envelope = (cues.envelope_correlation * (belief[:, 0] - belief[:, 1])[:, :, None]).sum(-1)
    return _lead(shares) + envelope.repeat_interleave(CHANNELS_PER_BAND, -1)


def describe_streams(
    extractor: CueExtractor, cues: Cues, output: NetworkOutput, pitch_hz: Tensor
) -> StreamCues:
    """Describe both streams, from the cues and the output of the tracker's network."""
    belief, pitched = pitch_belief(pitch_hz), (pitch_hz > 0).float()[..., None]
    agreement = torch.stack([extractor.pitched(cues, one) for one in belief.unbind(1)], 1)
    shares = extractor.harmonic_shares(cues, belief, pitched)
    (first, second), dominance = pitched.unbind(1), output.dominance.clamp(-6, 6)
    count = output.pitch_count.exp()[:, None].expand(-1, 2, -1, -1)
    salience = (belief * output.salience.sigmoid()[:, None]).sum(-1, keepdim=True)
    shared = [
        F.layer_norm(output.bands, output.bands.shape[-1:]),
        cues.bands,
        0.3 * dominance.view(*cues.bands.shape[:3], -1),
    ]
    return StreamCues(
        shared=torch.cat(shared, -1),
        own=torch.cat([agreement * pitched[..., None], 3 * shares], -1),
        prior=dominance[..., 0] * (second - first) + 2 * _lead(shares) * first * second,
        level=cues.log_energy(),
        pitch_hz=pitch_hz,
        confidence=torch.cat([salience * pitched, count], -1),
    )
