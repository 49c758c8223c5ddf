"""Fit the tracker to mixtures whose talkers' pitches are known, by maximum likelihood."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.periphery import Periphery
from cochsep.pitch.fitted.counts import CountScores, statistics
from cochsep.pitch.fitted.evidence import BINS, hz_to_bin
from cochsep.pitch.fitted.salience import FittedSalience, FittedTracker
from cochsep.pitch.fitted.search import PitchSearch
from cochsep.runtime.progress import progress

Draw = Callable[[], tuple[Periphery, Tensor]]
"""Gives fresh mixtures of one length, and their talkers' pitch in Hz, ``(batch, 2, frames)``."""

_SAME_BINS = 5  # 8 %: a guess this near a talker's pitch has found it.
_SPREAD_BINS = 0.8
_OWN_WEIGHT = 0.3
_COUNT_BATCH = 16
_COUNT_STEPS_PER_BATCH = 2
_FEWEST_COUNT_STEPS = 30


def fit_tracker(
    salience: FittedSalience, tracker: FittedTracker, draw: Draw, batches: int, seed: int
) -> None:
    """Fit the search on this many ``batches``, then the counts and dynamics on as many more."""
    search = salience.search
    _descend(search, lambda: _search_loss(search, *draw()), batches, 0.05, 0.0, "Fitting pitches")
    rows, pitches_hz = [], []
    with torch.no_grad():
        for _ in progress(range(batches), "Measuring frames"):
            periphery, pitch_hz = draw()
            rows.append(statistics(search.evidence, search(periphery), periphery.valid_frames))
            pitches_hz.append(pitch_hz)
    places = hz_to_bin(torch.cat(pitches_hz))
    steps = max(_FEWEST_COUNT_STEPS, _COUNT_STEPS_PER_BATCH * batches)
    _fit_counts(salience.counts, torch.cat(rows), places.isfinite().sum(1), steps, seed)
    tracker.fit(places)


def _descend(
    module: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float, decay: float, name: str
) -> None:
    """Run Adam with a step size that rises for a tenth of the way, and then falls to nothing."""
    optimizer = torch.optim.AdamW(module.parameters(), betas=(0.9, 0.98), weight_decay=decay)
    with torch.set_grad_enabled(True):
        for step in progress(range(steps), name):
            done = (step + 0.5) / steps
            optimizer.param_groups[0]["lr"] = rate * min(done / 0.1, (1 - done) / 0.9)
            torch.autograd.backward(loss())
            optimizer.step()
            optimizer.zero_grad()


def _surprise(odds: Tensor, places: Tensor) -> Tensor:
    """Give the mean cross-entropy. The target is either of ``places`` or, with none, no pitch."""
    log_p, present = F.pad(odds, (0, 1)).log_softmax(-1), places.isfinite()
    distance = torch.arange(BINS, device=odds.device) - places.clamp(0, BINS - 1)[..., None]
    near = (-0.5 * (distance / _SPREAD_BINS) ** 2).clamp_min(-30).softmax(-1)
    either = (near * log_p[..., None, :-1]).sum(-1).where(present, -1e4).logsumexp(-1)
    return -either.where(present.any(-1), log_p[..., -1]).mean()


def _search_loss(search: PitchSearch, periphery: Periphery, pitch_hz: Tensor) -> Tensor:
    """The first guess should be either talker's pitch, and the second the remaining talker's."""
    found, places = search(periphery), hz_to_bin(pitch_hz.mT)
    distance = (places - found.first.place[..., None]).abs()
    taken = (distance < _SAME_BINS) & (F.one_hot(distance.argmin(-1), 2) > 0)
    wanted = (found.first, places), (found.second, places.masked_fill(taken, -torch.inf))
    losses = [_surprise(g.odds, p) + _OWN_WEIGHT * _surprise(g.own_odds, p) for g, p in wanted]
    return torch.stack(losses).sum()


def _fit_counts(scores: CountScores, rows: Tensor, counts: Tensor, steps: int, seed: int) -> None:
    scores.whiten_for(rows.flatten(0, 1))
    generator = torch.Generator().manual_seed(seed)

    def loss() -> Tensor:
        chosen = torch.randperm(len(rows), generator=generator)[:_COUNT_BATCH].to(rows.device)
        log_p = scores(rows[chosen], torch.ones_like(counts[chosen]))
        return F.nll_loss(log_p.flatten(0, 1), counts[chosen].flatten())

    _descend(scores, loss, steps, 0.02, 0.02, "Fitting pitch counts")
