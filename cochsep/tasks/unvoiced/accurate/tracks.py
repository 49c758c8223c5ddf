"""Each talker's track and its pitch, and what they say about the mixture's units."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.features.feature_set import Feature, Frontend
from cochsep.pitch.boersma import choose_pitch, pitch_candidates
from cochsep.runtime.compute import true_float32
from cochsep.tasks.talkers.model import GroupingModel

# A track this far below the mixture's peak is what leaked from the other, and no quiet talker.
_LEAST_PEAK = 0.1
_RATIO_LIMIT_DB = 20.0
_NEARBY_CHANNELS = 9
_UNPITCHED_DISTANCE = 10.0  # More octaves than lie between any two pitches.


class PitchedTracks(NamedTuple):
    """What is known of a batch once its talkers are apart."""

    pitch_hz: Tensor
    """Each track's own, ``(batch, 2, frames)``."""
    voicing: Tensor
    """By how much the best pitch beats "unvoiced" in each frame, of the same shape."""
    ratio_db: Tensor
    """The first track's energy over the second's, ``(batch, channels, frames)``."""
    log_odds: Tensor
    """The grouping network's, that the first talker leads in each unit."""
    voices: Tensor
    """For keeping the talkers in one order from chunk to chunk."""

    def first_is_unpitched(self, pitch_hz: Tensor) -> Tensor:
        """Mark the ``(batch, frames)`` in which a lone pitch is the second talker's.

        A pitch from elsewhere is given to the track whose own is nearer or, if neither has one,
        to the more nearly voiced.
        """
        distance = (self.pitch_hz / pitch_hz[:, None].clamp_min(1)).log2().abs()
        distance = distance.where(self.pitch_hz > 0, _UNPITCHED_DISTANCE - self.voicing)
        return distance[:, 1] < distance[:, 0]


# A batch's tracks give both its pitch and its features, and are kept while the batch is.
_known = WeakKeyDictionary[Frontend, dict[GroupingModel, PitchedTracks]]()


def find_tracks(talkers: GroupingModel, frontend: Frontend) -> PitchedTracks:
    """Separate the talkers, and track each one's pitch by Boersma's method."""
    known = _known.setdefault(frontend, {})
    if talkers not in known:
        with true_float32(talkers.device):
            known[talkers] = _find_tracks(talkers, frontend)
    return known[talkers]


def _find_tracks(talkers: GroupingModel, frontend: Frontend) -> PitchedTracks:
    periphery, split = frontend.periphery, talkers.split(frontend)
    peak = periphery.centred.abs().amax(1).clamp_min(torch.finfo(split.sources.dtype).tiny)
    valid = periphery.valid_samples[:, None].expand_as(split.sources)
    sources = split.sources * valid / peak[:, None, None]
    lengths = periphery.lengths[:, None].expand(-1, 2).flatten()
    least_peak = sources.new_full(lengths.shape, _LEAST_PEAK)
    candidates = pitch_candidates(sources.flatten(0, 1), lengths, least_peak)
    voicing = candidates.strength[..., 1:].amax(-1) - candidates.strength[..., 0]
    first, second = (talkers.bank.cochleagram(sources, valid) + 1e-12).log10().unbind(1)
    return PitchedTracks(
        pitch_hz=choose_pitch(candidates).unflatten(0, (-1, 2)),
        voicing=voicing.clamp_min(-0.3).unflatten(0, (-1, 2)),
        ratio_db=(10 * (first - second)).clamp(-_RATIO_LIMIT_DB, _RATIO_LIMIT_DB),
        log_odds=split.masks[:, 0].logit(1e-3),
        voices=split.voices,
    )


def track_features(tracks: PitchedTracks, pitch_hz: Tensor) -> Tensor:
    """Describe each unit for the unpitched talker, given the other's pitch ``(batch, frames)``.

    Returns:
        ``(batch, channels, frames, 5)``: that talker's lead in dB, the same over nearby channels,
        its log odds of leading, and the voicing of its own track and of the other.
    """
    first = tracks.first_is_unpitched(pitch_hz)[:, None]
    nearby = F.avg_pool1d(
        tracks.ratio_db.mT, _NEARBY_CHANNELS, 1, _NEARBY_CHANNELS // 2, count_include_pad=False
    )
    leads = torch.stack([tracks.ratio_db, nearby.mT, tracks.log_odds], -1)
    voicing = tracks.voicing.where(first, tracks.voicing.flip(1)).mT[:, None]
    voicing = voicing.expand(-1, leads.shape[1], -1, -1)
    return torch.cat([leads.where(first[..., None], -leads), voicing], -1)


class TrackFeature(Feature):
    """``track_features`` as one of a model's features. It holds the ``talkers`` model."""

    def __init__(self, talkers: GroupingModel) -> None:
        super().__init__("tracks", {"_target_": f"{__name__}.track_features"})
        self.talkers = talkers

    def forward(self, frontend: Frontend, pitch_hz: Tensor) -> Tensor:
        """See ``Feature``."""
        return track_features(find_tracks(self.talkers, frontend), pitch_hz)
