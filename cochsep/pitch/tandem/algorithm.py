"""The initial estimate, and the passes that improve it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.periphery import Periphery
from cochsep.pitch.tandem import contours as slots
from cochsep.pitch.tandem.contours import SAME_PERIOD, STEP_LIMIT, Contours, Pitches
from cochsep.pitch.tandem.estimation import (
    mean_support,
    neighbourhoods,
    outputs_at,
    settle,
    unit_support,
    wins,
)
from cochsep.pitch.tandem.evidence import LONGEST_LAG, SHORTEST_LAG, measure, pitch_lags, to_lag
from cochsep.pitch.tandem.networks import TandemNetworks
from cochsep.pitch.tandem.segments import Segments, find_segments, join_segments
from cochsep.runtime.compute import true_float32
from cochsep.settings import TandemSettings

_VOTE = 0.5  # An output that stands for a probability of 0.75.
_PATIENT_PASSES = 20


class Observation(NamedTuple):
    """What the algorithm reads of a batch, whichever pitch it starts from."""

    support: Tensor
    """The unit networks' outputs, ``(batch, frames, channels, lags from 40)``."""
    coherent: Tensor
    """The units that agree with the next channel, boolean ``(batch, frames, channels)``."""
    segments: Segments | None = None
    """The T-segments, if the settings ask for them."""


class Voices(NamedTuple):
    """The result. A single pitch is in the first row; of two, the lower is."""

    pitch_hz: Tensor
    """``(batch, 2, frames)``, with 0 for none."""
    masks: Tensor
    """The units that each pitch dominates, boolean ``(batch, 2, channels, frames)``."""

    @property
    def unvoiced_mask(self) -> Tensor:
        """The 2012 paper's baseline: the units outside the voiced mask, in one-pitch frames."""
        return ~self.masks[:, 0] & ((self.pitch_hz > 0).sum(1, keepdim=True) == 1)


class Tandem(nn.Module):
    """Estimate up to two pitches a frame, and the voiced mask of each."""

    def __init__(self, channels: int, settings: TandemSettings) -> None:
        super().__init__()
        self.settings = settings
        self.networks = TandemNetworks(channels)

    @torch.no_grad()
    def observe(self, periphery: Periphery) -> Observation:
        """Compute what all passes share. Digital silence and padding support no period."""
        audible = periphery.audible_frames & periphery.valid_frames
        with true_float32(audible.device):
            evidence = measure(periphery)
            support = unit_support(self.networks.unit, evidence).unflatten(0, audible.shape)
            coherent = (evidence.coherence() > self.settings.coherence).T
            segments = find_segments(periphery) if self.settings.segments else None
        support.masked_fill_(~audible[..., None, None], -1.0)
        return Observation(support, coherent.unflatten(0, audible.shape), segments)

    @torch.no_grad()
    def forward(self, observation: Observation, start_hz: Tensor | None = None) -> Voices:
        """Iterate from the algorithm's own estimate, or from a tracker's ``(batch, 2, frames)``.

        Each recording has its own stopping test, so the rest of the batch does not affect it.
        """
        with true_float32(observation.support.device):
            contours = self.start(observation, start_hz)
            running = torch.ones_like(observation.coherent[:, 0, 0])
            for number in range(1, self.settings.passes + 1):
                improved = self.improve(observation.support, contours)
                old, new = (c.pitches.lag.sort().values.flatten(1) for c in (contours, improved))
                contours = _either(running, improved, contours)
                running = running & (old != new).any(1)
                if number >= _PATIENT_PASSES:
                    running = running & ((new > 0).sum(1) > (old > 0).sum(1))
                if not running.any():
                    break
            return self.finish(observation, contours)

    def start(self, observation: Observation, start_hz: Tensor | None = None) -> Contours:
        """Give each frame's pitches the units that support them, and keep the continuous runs."""
        lag = self._initial_lags(observation) if start_hz is None else to_lag(start_hz).mT
        return slots.prune(slots.link(Pitches(lag, outputs_at(observation.support, lag) > 0)))

    def improve(self, support: Tensor, contours: Contours) -> Contours:
        """Make one pass: extend, estimate periods and masks again, and relink the contours."""
        (lag, mask), linked = self._extend(support, contours)
        if (
            self.settings.compete
        ):  # This keeps a weak voice's period from moving to the strong one's.
            mask = wins(outputs_at(support, lag).where(mask, -1.0))
        lag = self._search(support, Pitches(lag, mask))
        lag = lag * slots.distinct(lag, outputs_at(support, lag) > 0)
        linked = linked & (lag > 0) & slots.later(lag > 0)
        contours = slots.prune(slots.link(Pitches(lag, self._masks(support, lag, linked))))
        broken = (contours.pitches.lag > 0).sum(2) < (lag > 0).sum(2)
        return slots.prune(self._extend(support, contours, broken))

    def finish(self, observation: Observation, contours: Contours) -> Voices:
        """Discard the contours that come near the ends of the pitch range, and mask the rest."""
        lag = contours.pitches.lag
        extreme = (lag < 1.1 * SHORTEST_LAG) | (lag > 0.9 * LONGEST_LAG)
        lag = lag * ~slots.anywhere(extreme, contours.linked)
        pitches = Pitches(lag, self._masks(observation.support, lag, contours.linked))
        if observation.segments is not None:
            filled = join_segments(observation.segments, Contours(pitches, contours.linked))
            pitches = Pitches(lag, filled)
        lag, mask = pitches.of_slots(lag.argsort(dim=2, descending=True, stable=True))
        return Voices((SAMPLE_RATE / lag).where(lag > 0, 0.0).mT, mask.movedim(1, -1))

    def _initial_lags(self, observation: Observation) -> Tensor:
        """Let the coherent channels vote for a period, and those that it leaves for another."""
        support, voters = observation.support, observation.coherent[:, :, None]
        votes = (support > _VOTE).to(support.dtype)

        def elect(voters: Tensor) -> Tensor:
            score = mean_support(support, voters)
            # Neighbouring lags often tie on votes. The mean output is too small to outweigh one.
            best = (voters.to(votes.dtype) @ votes + 0.4 * score).argmax(-1) + SHORTEST_LAG
            backers = voters & (outputs_at(support, best) > _VOTE)
            best = settle(self.networks.octave, mean_support(support, backers), best, None)
            return best * ((voters.sum(-1) >= self.settings.min_channels) & backers.any(-1))

        first = elect(voters)
        second = elect(voters & (outputs_at(support, first) <= _VOTE))
        return torch.cat([first, second * ~slots.near(first, second, SAME_PERIOD)], 2)

    def _search(self, support: Tensor, guide: Pitches) -> Tensor:
        """Find the period, near each of the guide's, that its mask supports best."""
        if support.device.type != "cpu":  # Picking the frames would make the host wait.
            return self._best_near(support, guide)
        wanted, lag = guide.mask.any(-1).any(-1), torch.zeros_like(guide.lag)
        if 4 * wanted.sum() > wanted.numel():  # Copying so many frames out would cost more.
            return self._best_near(support, guide)
        few = Pitches(guide.lag[wanted], guide.mask[wanted])
        lag[wanted] = self._best_near(support.mT[wanted].mT, few)
        return lag

    def _best_near(self, support: Tensor, guide: Pitches) -> Tensor:
        score = mean_support(support, guide.mask)
        allowed = slots.near(pitch_lags(score.device), guide.lag[..., None], STEP_LIMIT)
        best = score.where(allowed, -2.0).argmax(-1) + SHORTEST_LAG
        return settle(self.networks.octave, score, best, allowed) * guide.mask.any(-1)

    def _masks(self, support: Tensor, lag: Tensor, linked: Tensor) -> Tensor:
        outputs = self.networks.neighbourhood(neighbourhoods(outputs_at(support, lag), linked))
        return wins(outputs * (lag[..., None] > 0))

    def _extend(self, support: Tensor, contours: Contours, into: Tensor | None = None) -> Contours:
        """Grow both ends of every contour by a frame, if it has a free slot and is in ``into``."""
        pitches, linked = contours
        guide = slots.joined(
            Pitches(*map(slots.later, pitches.only(~slots.earlier(linked)))),
            Pitches(*map(slots.earlier, pitches.only(~linked))),
        )
        lag = self._search(support, guide)
        outputs = outputs_at(support, lag)
        mask = guide.mask & (outputs > 0)
        if self.settings.compete:  # This keeps a contour out of the other voice's units.
            held = outputs_at(support, pitches.lag).where(pitches.mask, -1.0)
            mask = mask & (outputs > held.amax(2, keepdim=True))
            votes = (mask & (outputs > _VOTE)).sum(-1, keepdim=True)
            mask = mask & (votes >= self.settings.min_channels)
        continuous = 2 * mask.sum(-1) > guide.mask.sum(-1)
        grown = Pitches(lag, mask).only(
            continuous if into is None else continuous & into[..., None]
        )
        # Pitches that are there already come first, and then the new ones with the most units.
        order = grown.mask.sum(-1).argsort(dim=2, descending=True, stable=True)
        every = slots.joined(pitches, grown.of_slots(order))
        kept = slots.distinct(every.lag, outputs_at(support, every.lag) > 0)
        first_two = (~kept).byte().argsort(dim=2, stable=True)[..., :2]
        return slots.link(every.only(kept).of_slots(first_two))


def _either(chosen: Tensor, first: Contours, second: Contours) -> Contours:
    """Take the ``chosen`` recordings from the first, and the others from the second."""
    rows = chosen[:, None, None]
    lag = first.pitches.lag.where(rows, second.pitches.lag)
    mask = first.pitches.mask.where(rows[..., None], second.pitches.mask)
    return Contours(Pitches(lag, mask), first.linked.where(rows, second.linked))
