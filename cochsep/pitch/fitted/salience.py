"""The fitted saliences and dynamics, in the form that the hidden Markov model decodes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.pitch.fitted.counts import CountScores, statistics
from cochsep.pitch.fitted.evidence import BINS, bin_to_hz
from cochsep.pitch.fitted.lags import peak
from cochsep.pitch.fitted.search import Guess, PitchSearch
from cochsep.pitch.tracker import PitchTracker, Salience
from cochsep.settings import PitchSettings

_LEAST_LOG_RATIO = -30.0


def _candidates(guess: Guess, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give a guess's highest peaks: their bins, exact places, and log odds against the highest."""
    odds = guess.odds
    peaks = odds == F.max_pool1d(odds, 3, 1, 1)
    relative = (odds - odds.amax(-1, keepdim=True)).where(peaks, -math.inf)
    scores, bins = relative.topk(count)
    places = torch.cat([guess.place[..., None], peak(odds, bins[..., 1:])], -1)
    return places.round().long().clamp(0, BINS - 1), places, scores.clamp_min(_LEAST_LOG_RATIO)


class FittedSalience(nn.Module):
    """Score each number of pitches by its probability, and its states against the best of them.

    Half of ``settings.candidates`` are for a frame's stronger pitch, and half for its weaker.
    """

    bins = BINS

    def __init__(self, settings: PitchSettings) -> None:
        super().__init__()
        self.settings = settings
        self.search, self.counts = PitchSearch(), CountScores()

    def forward(self, periphery: Periphery) -> Salience:
        """Give log scores, multiplied by ``sharpness``."""
        settings, valid, found = self.settings, periphery.valid_frames, self.search(periphery)
        counts = self.counts(statistics(self.search.evidence, found, valid), valid)
        none, single, double = (settings.sharpness * counts).unbind(-1)
        size = min(-(-settings.candidates // 2), BINS // 2)
        both = zip(_candidates(found.first, size), _candidates(found.second, size), strict=True)
        bins, places, scores = (torch.cat(pair, -1) for pair in both)
        stronger = torch.arange(2 * size, device=bins.device) < size
        scores = settings.sharpness * scores
        one = scores + (single + settings.one_pitch_bonus)[..., None]
        two = scores[..., None] + scores[..., None, :] + double[..., None, None]
        one, two = (
            one.where(stronger, -math.inf),
            two.where(stronger[:, None] ^ stronger, -math.inf),
        )
        return Salience(none, one, two, bin_to_hz(places), bins)


class FittedTracker(PitchTracker):
    """The tracker whose changes of count and steps of pitch are counted in speech, and stored."""

    def __init__(self, settings: PitchSettings) -> None:
        super().__init__(BINS, settings)
        self.register_buffer("moves", self.moves)
        self.register_buffer("changes", self.changes)

    def fit(self, places: Tensor) -> None:
        """Count in the true pitches ``(batch, talkers, frames)``, as bins or minus infinity."""
        counts = places.isfinite().sum(1)
        changes = (3 * counts[:, :-1] + counts[:, 1:]).flatten().bincount(minlength=9).view(3, 3)
        steps = places.round().diff().abs()
        sizes = steps[steps.isfinite()].long().clamp_max(BINS - 1).bincount(minlength=BINS) + 1.0
        sizes[1:] /= 2  # Rises and falls share their counts.
        # Long steps are too rare to count one by one, so none is likelier than a shorter one.
        sizes = sizes.cummin(0).values
        each = torch.arange(BINS, device=places.device)
        # Steps are scored against staying put. The saliences already give the probability of each
        # count, and a cost for merely having a pitch would lean the path towards fewer.
        self.moves.copy_((sizes / sizes[0]).log()[(each - each[:, None]).abs()])
        self.changes.copy_(F.normalize(changes + 1.0, 1).log())
