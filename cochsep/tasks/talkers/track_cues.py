"""What the second pass needs to know of each of a chunk's two tracks, frame by frame."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import local_mean
from cochsep.tasks.talkers.speaker_embedding import VoiceNetwork

SYLLABLE_FRAMES = 21

_SHARE_RADIUS_FRAMES = 8
# Ramps of a track's energy. A small share of both tracks' energy is leakage from the other track,
# and a small share of the mixture's energy is residual noise.
_LEAK_SHARE, _OWN_SHARE = 0.01, 0.08
_RESIDUE_SHARE, _KEPT_SHARE = 0.005, 0.02
_TWO_PITCHES = 0.2  # Weak evidence of overlap, since an echo also has a pitch.
_MIXTURE_REACH_FRAMES = 25
_SURE_REACH_FRAMES = 70
_DOUBTFUL, _LIKELY, _SURE = 0.8, 0.9, 0.97  # Chosen on development speech, noise and music.


class TrackCues(NamedTuple):
    """Each tensor is ``(..., 2, frames)``, except ``embedding``."""

    amplitude: Tensor
    """Each track's amplitude, at the input's level."""
    detected: Tensor
    """The probability of speech, which must be found both on the track and in the mixture."""
    speech: Tensor
    """The same with stricter thresholds, and 0 where the track holds only leakage or noise."""
    overlap: Tensor
    """How much the two tracks overlap."""
    side: Tensor
    """From -1 on the left to 1 on the right, and 0 unless the input is stereo."""
    embedding: Tensor
    """Each frame's speaker embedding, ``(..., 2, size, frames)``."""

    def packed(self) -> Tensor:
        """Join the fields into one tensor, which is stored in ``Separation.frame_notes``."""
        return torch.cat([torch.stack(self[:-1], -2), self.embedding], -2)

    @classmethod
    def unpacked(cls, packed: Tensor) -> Self:
        """Undo ``packed``."""
        rows, embedding = packed.tensor_split([len(cls._fields) - 1], -2)
        return cls._make([*rows.unbind(-2), embedding])


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)


def _nearby(values: Tensor, reach: int) -> Tensor:
    """Give the largest value within ``reach`` frames."""
    return F.max_pool1d(values, 2 * reach + 1, 1, reach)


def describe_tracks(
    network: VoiceNetwork,
    tracks: Tensor,
    mixture: Tensor,
    pitch_hz: Tensor,
    valid_frames: Tensor,
    side: Tensor | None = None,
) -> TrackCues:
    """Describe the tracks ``(batch, 2, samples)`` of a mixture ``(batch, samples)``."""
    # Scaled first, so that the squares of very faint or very loud input stay in range.
    signals = torch.cat([tracks, mixture[:, None]], 1)
    peak = signals.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
    powers = network.powers(signals / peak)
    output = network(powers.flatten(0, 1), valid_frames.repeat_interleave(3, 0))
    speech, embedding = (part.unflatten(0, (-1, 3)) for part in output)
    speech, in_mixture = (speech.sigmoid() * valid_frames[:, None]).split(2, 1)
    # Separation can make music sound like a voice, so the mixture must hold speech too.
    detected = speech.minimum(_nearby(in_mixture, _MIXTURE_REACH_FRAMES))
    # Music and animals can score as speech, but seldom highly for a whole syllable.
    held = F.avg_pool1d(detected.amax(1, keepdim=True), SYLLABLE_FRAMES, 1, SYLLABLE_FRAMES // 2)
    surest = _nearby(held, _SURE_REACH_FRAMES)

    powers, mixed = (powers * valid_frames[:, None, :, None]).split(2, 1)
    energy, lead = powers.sum(-1), (powers - powers.flip(1)).clamp_min_(0).sum(-1)
    total = energy.sum(1, keepdim=True).expand_as(energy)
    share, lead = local_mean(torch.stack([energy, lead]), total, _SHARE_RADIUS_FRAMES)
    kept = local_mean(energy, mixed.sum(-1), _SHARE_RADIUS_FRAMES)
    own = _ramp(share, _LEAK_SHARE, _OWN_SHARE) * _ramp(kept, _RESIDUE_SHARE, _KEPT_SHARE)
    own = own * _ramp(surest, _LIKELY, _SURE)
    # Overlap needs each track to be the stronger in some bands. An unsure grouping puts the same
    # sound on both tracks, which does not count.
    overlap = 2 * lead.minimum(lead.flip(1)) + _TWO_PITCHES * (pitch_hz > 0).all(1, keepdim=True)
    return TrackCues(
        energy.sqrt() * peak,
        detected * _ramp(surest, _DOUBTFUL, _SURE),
        detected * own,
        overlap * (detected * own).amax(1, keepdim=True),
        torch.zeros_like(energy) if side is None else side,
        (embedding[:, :2] * (own * detected / speech.clamp_min(1e-6))[..., None]).mT,
    )
