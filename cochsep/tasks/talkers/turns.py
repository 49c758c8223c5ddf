"""Diarization: count the people in a recording, and find who is on each track in each stretch.

A stretch runs from one dip in the level to the next, so it is about a word long. The clustering is
agglomerative, and starts with too many people. It alternates between assigning stretches to people
and estimating their speaker embeddings (``voices``). It then merges the two who are most alike, and
repeats until all who remain are distinct.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.tasks.talkers.routing import posteriors

MOST_PEOPLE = 8

# All of these were chosen on development speakers.
_DISTANCE = 0.19  # The cosine distance above which two voices with much speech are two people.
_BREVITY = 0.9  # Raises that threshold for a voice with few seconds of speech.
_RARITY = 0.4  # Raises it for a voice with a small share of all the speech.
_OVERLAP = 15.0  # Lowers it for two voices that speak at once.
_STRAY_OVERLAP = 0.05  # Overlap below this share of a voice is put down to echoes and leakage.
_USUAL_OVERLAP = 0.04  # Conversations overlap for less of their speech, mixtures for far more.
_MIXTURE = 0.5  # Raises the threshold in such a mixture, while more than two voices remain.
_UNSURE = 0.2

# These are in units of log likelihood.
_CHANGE_COST = 4.0
_INTERRUPTION_COST = 6.0
_MERGING_COST_PER_S = 30.0
_SIDE_COST_PER_S = 30.0

_SEGMENT_S = 1.0
_MOST_SEEDS = 48
_MOST_ROUTED = 10


class Stretches(NamedTuple):
    """A recording's stretches. Each tensor is ``(stretches, 2)``, for two tracks, unless noted."""

    embedding: Tensor
    """The sum of the frames' speaker embeddings, ``(stretches, 2, size)``."""
    speech_s: Tensor
    """How long each track speaks."""
    side: Tensor
    """Each track's stereo position, from -1 on the left to 1 on the right."""
    speaking_on: Tensor
    """The probability that a track's speech continues from the stretch before."""
    overlap_s: Tensor
    """How long both tracks speak at once, ``(stretches,)``. ``describe_tracks`` estimates it."""


class Division(NamedTuple):
    """The result of diarization. People are numbered in the order in which they first speak."""

    people: Tensor
    """Who gets each track: ``(stretches, 2)``."""
    talkers: int
    unsure: bool
    """Whether another number of people was nearly as likely, or more so."""


def _sums(stretches: Stretches) -> Tensor:
    """Join the values that are summed for each person: embedding, seconds, and seconds x side."""
    seconds = stretches.speech_s[..., None]
    return torch.cat([stretches.embedding, seconds, seconds * stretches.side[..., None]], -1)


def _side(sums: Tensor) -> Tensor:
    return sums[..., -1] / sums[..., -2].clamp_min(1e-6)


def _apart(first: Tensor, second: Tensor) -> Tensor:
    """Give 1 for opposite stereo positions, and 0 for any that one moving person could have."""
    return ((first - second).abs() - 0.8).clamp(0, 1)


def _fits(sums: Tensor, voices: Tensor) -> Tensor:
    """Give the log likelihood of each of ``(..., size)`` under each voice, up to a constant."""
    alike = sums[..., :-2] @ F.normalize(voices[:, :-2], dim=-1).T
    elsewhere = sums[..., -2:-1] * _apart(_side(sums)[..., None], _side(voices))
    return alike - _SIDE_COST_PER_S * elsewhere


def _seeds(sums: Tensor, fewest: int) -> Tensor:
    """Give the initial voices: segments of each track's speech, clustered if there are many."""
    sums = sums.transpose(0, 1)
    seconds = sums[..., -2]
    length_s = min(_SEGMENT_S, float(seconds.sum()) / (2 * fewest))
    places = ((seconds.cumsum(1) - seconds / 2) / length_s).long()
    places[1] += places[0, -1] + 1
    segments = sums.new_zeros(max(fewest, int(places.max()) + 1), sums.shape[-1])
    segments.index_add_(0, places.flatten(), sums.flatten(0, 1))
    if len(segments) <= _MOST_SEEDS:
        return segments
    # Half are spread over the recording. The others start at whatever fits those worst, so that
    # someone who says little is found.
    voices = segments[torch.linspace(0, len(segments) - 1, _MOST_SEEDS // 2).long()]
    for _ in range(4):
        fit, nearest = _fits(segments, voices).max(1)
        worst = (segments[:, :-2].norm(dim=1) - fit).topk(_MOST_SEEDS // 8).indices
        voices = torch.zeros_like(voices).index_add_(0, nearest, segments)
        voices = torch.cat([voices, segments[worst]])
    nearest = _fits(segments, voices).argmax(1)
    return torch.zeros_like(voices).index_add_(0, nearest, segments)


def _route(stretches: Stretches, sums: Tensor, voices: Tensor) -> Tensor:
    """Give the probability of each pair of people in each stretch; see ``posteriors``."""
    first, second = _fits(sums, voices).unbind(1)
    scores = first[:, :, None] + second[:, None]
    scores.diagonal(0, 1, 2).sub_(_MERGING_COST_PER_S * stretches.overlap_s[:, None])
    return posteriors(scores, _CHANGE_COST + _INTERRUPTION_COST * stretches.speaking_on)


def _leads(voices: Tensor, together_s: Tensor) -> Tensor:
    """Score how distinct each pair of voices is. Above 0, they count as two people."""
    directions, seconds = F.normalize(voices[:, :-2], dim=-1), voices[:, -2]
    distance = (1 - directions @ directions.T).clamp_min(1e-4)
    # An embedding from little speech is unreliable, because it depends on the words spoken.
    doubt = 1 / (seconds.clamp_max(10) + 0.3)
    shorter_s = seconds.minimum(seconds[:, None]).clamp_min(1e-6)
    evidence_s = shorter_s.clamp_max(2)
    leads = (distance / _DISTANCE).log() - _BREVITY * (doubt + doubt[:, None])
    at_once = (together_s / shorter_s - _STRAY_OVERLAP).clamp(0, 0.3) * evidence_s
    if len(voices) > 2:
        # If two people overlap throughout, badly separated words look like a third who overlaps.
        mixed = (together_s.sum() / (2 * seconds.sum() * _USUAL_OVERLAP) - 1).clamp(0, 1)
        at_once *= 1 - mixed
        leads -= _MIXTURE * mixed
    leads += _OVERLAP * at_once
    # The more speech there is, the likelier that some of it sounds odd by chance.
    leads -= _RARITY * (seconds.sum() / (2 * shorter_s)).clamp_max(8).log()
    leads += 4 * _apart(_side(voices), _side(voices)[:, None]) * evidence_s
    return leads.fill_diagonal_(math.inf)


def _merged(voices: Tensor, leads: Tensor) -> tuple[Tensor, float]:
    """Merge the indistinct pair that loses the least likelihood. Also give its ``leads`` score."""
    lengths = voices[:, :-2].norm(dim=-1)
    costs = lengths + lengths[:, None] - torch.cdist(voices[:, :-2], -voices[:, :-2])
    costs = costs.where(leads <= leads.min().clamp_min(0), math.inf)
    kept, gone = sorted(divmod(int(costs.argmin()), len(voices)))
    joined = torch.cat([voices[:gone], voices[gone + 1 :]])
    joined[kept] += voices[gone]
    return joined, float(leads[kept, gone])


def divide(stretches: Stretches, talkers: int | None = None) -> Division:
    """Assign the tracks of a recording that has speech to people. ``talkers`` fixes how many."""
    sums = _sums(stretches)
    voices, last_lead = _seeds(sums, max(2, talkers or 0)), -math.inf
    while len(voices) > _MOST_ROUTED:
        voices = _merged(voices, _leads(voices, sums.new_zeros(())))[0]
    while True:
        for _ in range(2):
            belief = _route(stretches, sums, voices)
            voices = belief.sum(2).T @ sums[:, 0] + belief.sum(1).T @ sums[:, 1]
        together_s = torch.tensordot(stretches.overlap_s, belief, 1)
        leads = _leads(voices, together_s + together_s.T)
        least = float(leads.min())
        if len(voices) == talkers or (not talkers and least > 0 and len(voices) <= MOST_PEOPLE):
            break
        voices, last_lead = _merged(voices, leads)
    margin = -_UNSURE if talkers else _UNSURE
    best = belief.flatten(1).argmax(1)
    people = torch.stack([best // len(voices), best % len(voices)], 1)
    return Division(
        _by_first_speech(people, stretches.speech_s, len(voices)),
        len(voices),
        least < margin or last_lead > -margin,
    )


def _by_first_speech(people: Tensor, speech_s: Tensor, count: int) -> Tensor:
    spoken_s = (F.one_hot(people.flatten(), count) * speech_s.reshape(-1, 1)).cumsum(0)
    return (spoken_s < 0.1).sum(0).argsort(stable=True).argsort()[people]
