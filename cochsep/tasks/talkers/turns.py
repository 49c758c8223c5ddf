"""Say whose voice is on each track in each stretch of a recording, and how many voices there are.

A stretch runs from one dip in the level to the next, so it is about a word long. Each of its two
tracks goes to one of two people, which makes four routes. A hidden Markov model over the routes,
and the two people's voices, are fitted in turn from several starts.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_ROUTES = ((0, 1), (1, 0), (0, 0), (1, 1))
"""The person who gets each track: kept, swapped, or both to one."""

# These were chosen on development speakers. Costs are in units of log likelihood.
_CHANGE_COST = 1.0
_INTERRUPTION_COST = 1.5
_MERGING_COST_PER_S = 30.0
_DISTANCE = 0.72
_DISTANCE_S = 0.585
_OVERLAP = 40.0
_ECHO_OVERLAP = 0.02  # One person and their own echoes can seem to overlap this much.
UNSURE = 0.2
LEAST_THIRD_S = 2.0
_THIRD_LEAD = 0.15

_SEEDS = 6
_SEED_REACH = 2
_PASSES = 4


class Stretches(NamedTuple):
    """Every tensor starts with the axis of the stretches."""

    traits: Tensor
    """Each track's sum, ``(stretches, 2, size)``."""
    speech_s: Tensor
    """How long each track speaks, ``(stretches, 2)``."""
    overlap_s: Tensor
    """How long both do, by the energy in which the weaker one leads, and by their pitches."""
    speaking_on: Tensor
    """How surely each track's speech runs on from the stretch before, ``(stretches, 2)``."""


class Division(NamedTuple):
    """A recording's tracks, shared between two people."""

    people: Tensor
    """Who gets each track, 0 or 1: ``(stretches, 2)``."""
    lead: Tensor
    """Above 0 if they are really two. Six times this is about the log odds."""
    least_s: Tensor
    """How long the one who says less speaks."""


def _log_product(first: Tensor, second: Tensor) -> Tensor:
    """Multiply log matrices. A column of ``second`` spans only the cost of a change of route."""
    rows, columns = first.amax(-1, keepdim=True), second.amax(-2, keepdim=True)
    # What is far smaller adds nothing, and an exponential that underflows is slow.
    left, right = (part.clamp_min_(-80).exp_() for part in (first - rows, second - columns))
    return (left @ right).log_().add_(rows).add_(columns)


def _running_products(steps: Tensor) -> Tensor:
    """Multiply each log matrix of ``(..., count, 4, 4)`` by all before it, by doubling."""
    for power in range((steps.shape[-3] - 1).bit_length()):
        reach = 2**power
        joined = _log_product(steps[..., :-reach, :, :], steps[..., reach:, :, :])
        steps = torch.cat([steps[..., :reach, :, :], joined], -3)
    return steps


def posteriors(scores: Tensor, changes: Tensor) -> tuple[Tensor, Tensor]:
    """Run the forward-backward algorithm, without a step for each stretch.

    Args:
        scores: Each route's log likelihood, ``(..., stretches, 4)``.
        changes: The log odds of going from one route to another, ``(stretches - 1, 4, 4)``.

    Returns:
        Each route's probability, shaped like ``scores``, and the log of the sum over all paths.
    """
    forwards = F.pad(changes, (0, 0, 0, 0, 1, 0)) + scores[..., None, :]
    backwards = F.pad(changes.flip(0).mT, (0, 0, 0, 0, 1, 0)) + scores.flip(-2)[..., None, :]
    before, after = _running_products(torch.stack([forwards, backwards]))[..., 0, :]
    return (before + after.flip(-2) - scores).softmax(-1), before[..., -1, :].logsumexp(-1)


def _first_voices(traits: Tensor, speech_s: Tensor) -> Tensor:
    """Give pairs of voices to start from: the tracks' own, and single moments against the rest."""
    whole = F.normalize(traits.sum((0, 1)), dim=0)
    width = 2 * _SEED_REACH + 1
    nearby = F.pad(traits, (0, 0, 0, 0, _SEED_REACH, _SEED_REACH)).unfold(0, width, 1).sum(-1)
    nearby = nearby.flatten(0, 1)
    # The strangest moment of each part of the speech, so that someone who says little is found.
    strangeness = nearby.norm(dim=-1) - nearby @ whole
    heard = speech_s.flatten().cumsum(0)
    part = (_SEEDS * heard / heard[-1].clamp_min(1e-9)).long().clamp_max(_SEEDS - 1)
    own = part == torch.arange(_SEEDS, device=part.device)[:, None]
    seeds = nearby[strangeness.where(own, -1.0).argmax(1)]
    pairs = torch.stack([whole.expand_as(seeds), seeds], 1)
    return torch.cat([traits.sum(0)[None], pairs, pairs.flip(1)[::2]])


def divide(stretches: Stretches) -> Division:
    """Find the likeliest way to share the tracks between two people."""
    traits, speech_s, overlap_s, speaking_on = (part.double() for part in stretches)
    routes = torch.tensor(_ROUTES, device=traits.device)
    gets = F.one_hot(routes, 2).double()  # (routes, tracks, people)
    cost = _CHANGE_COST + _INTERRUPTION_COST * speaking_on[1:]
    changes = -((routes[:, None] != routes) * cost[:, None, None]).sum(-1)
    merging = _MERGING_COST_PER_S * overlap_s[:, None] * (routes[:, 0] == routes[:, 1])
    voices = _first_voices(traits, speech_s)
    for _ in range(_PASSES):
        fits = torch.einsum("ntd,spd->sntp", traits, F.normalize(voices, dim=-1))
        scores = fits.flatten(2) @ gets.flatten(1).T - merging
        belief, likelihood = posteriors(scores, changes)
        shares = (belief @ gets.flatten(1)).unflatten(-1, (2, 2))
        voices = torch.einsum("sntp,ntd->spd", shares, traits)

    spoken_s = (shares * speech_s[..., None]).sum((1, 2)).clamp_min(0.05)
    distance = (voices / spoken_s[..., None]).diff(dim=1)[:, 0].norm(dim=-1)
    # Echoes and a narrow band make all traits fainter, so the distance is relative to their size.
    distance = distance * spoken_s.sum(1) / voices.norm(dim=-1).sum(1).clamp_min(1e-9)
    # The less that someone says, the further their words alone can lead from their usual voice.
    doubt = _DISTANCE_S / (spoken_s.prod(1) / spoken_s.sum(1) + 0.3)
    together = overlap_s.sum() / speech_s.amax(1).sum().clamp_min(1e-9)
    lead = (
        (distance / _DISTANCE + 0.01).log() - doubt + _OVERLAP * (together - _ECHO_OVERLAP).relu()
    )
    best = likelihood.where(lead >= lead.max().clamp_max(0), -torch.inf).argmax()
    people = routes[belief[best].argmax(-1)]
    # Of the two ways to name them, take the one that moves less.
    moved = ((people != routes[0]) * speech_s).sum() > speech_s.sum() / 2
    return Division(people.where(~moved, 1 - people), lead[best], spoken_s[best].min())


def has_third_voice(stretches: Stretches, people: Tensor) -> Tensor:
    """Say whether what one person got would itself be divided between two."""
    leads = []
    for person in (0, 1):
        own = people == person
        part = divide(
            stretches._replace(
                traits=stretches.traits * own[..., None],
                speech_s=stretches.speech_s * own,
                overlap_s=stretches.overlap_s * own.all(1),
            )
        )
        leads.append((part.lead > _THIRD_LEAD) & (part.least_s > LEAST_THIRD_S))
    return torch.stack(leads).any()
