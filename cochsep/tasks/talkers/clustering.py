"""Hu and Wang's (2013) sequential grouping: two clusters of streams, by their GFCCs."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.tasks.talkers.settings import ClusteringSettings

_TOLERATED_OVERLAP = 0.1
_CONTINUITY = 0.2


class _Streams(NamedTuple):
    """Each tensor starts with the axes ``(batch, streams)``, in the order of the search."""

    frames: Tensor
    sums: Tensor
    """The sum of the stream's GFCC vectors."""
    overlap: Tensor
    """How many frames it shares with each other stream."""
    span: Tensor
    """How many frames lie between the start and the end of the streams so far."""
    precision: Tensor
    """The inverse of the total scatter of the streams so far."""


def number_streams(pitch_hz: Tensor) -> Tensor:
    """Number the contours in ``(batch, 2, frames)`` from 1, by their start. No pitch gives 0."""
    before, pitched = F.pad(pitch_hz, (1, -1)), pitch_hz > 0
    starts = pitched & ((pitch_hz - before).abs() >= _CONTINUITY * pitch_hz.minimum(before))
    numbers = starts.mT.flatten(1).cumsum(1).unflatten(1, (-1, 2)).mT
    numbered: Tensor = (numbers * starts).cummax(2).values * pitched
    return numbered


def _describe(members: Tensor, vectors: Tensor) -> tuple[_Streams, Tensor]:
    """Summarise the streams marked in ``(batch, streams, 2, frames)``; also give their order."""
    (batch, count, _, length), present = members.shape, members.sum(2)
    overlap = (present @ present.mT).triu(1)
    pair = overlap.flatten(1).argmax(1).clamp_min(1)  # Without any overlap, the first two.
    place = torch.arange(count, device=members.device).expand(batch, -1)
    leads = (place == (pair // count)[:, None]) | (place == (pair % count)[:, None])
    order = (~leads).argsort(dim=1, stable=True)
    members = members.take_along_dim(order[..., None, None], 1).flatten(2)
    present, vectors = present.take_along_dim(order[..., None], 1), vectors.flatten(1, 2)

    frames, sums = members.sum(2), members @ vectors
    squares = members @ (vectors[..., None] * vectors[..., None, :]).flatten(2)
    total = sums.cumsum(1)
    scatter = squares.cumsum(1).unflatten(2, (total.shape[2], -1))
    scatter -= (
        total[..., None] * total[..., None, :] / frames.cumsum(1).clamp_min(1)[..., None, None]
    )
    # The first few streams may have fewer frames than the vectors have values.
    ridge = 1e-6 * scatter.diagonal(0, 2, 3).mean(2, keepdim=True) + 1e-12
    precision = torch.linalg.inv_ex(scatter + torch.diag_embed(ridge.expand_as(total))).inverse
    time = torch.arange(1, length + 1, device=members.device)
    last, first = ((present * t).amax(2).cummax(1).values for t in (time, time.flip(0)))
    return _Streams(frames, sums, present @ present.mT, last + first - length, precision), order


def _scores(
    streams: _Streams, labels: Tensor, possible: Tensor, newest: int, overlap_weight: float
) -> Tensor:
    """Score labellings ``(batch, candidates, streams)`` of the streams up to ``newest``.

    A label is 1 or -1. The score is the paper's objective J: how well the two groups are separated,
    less a penalty for streams of one group that overlap in time.
    """
    groups = torch.stack([labels > 0, labels < 0]).to(labels.dtype)
    sizes = (groups @ streams.frames[..., None]).clamp_min(1e-9)
    first, second = groups @ streams.sums / sizes
    between = ((first - second) @ streams.precision[:, newest] * (first - second)).sum(2)
    # With two groups the between-group scatter has rank one, and trace(S_B / S_W) reduces to this.
    share = (between * (sizes.prod(0) / sizes.sum(0))[..., 0]).clamp_max(1 - 1e-9)
    quality = share / (1 - share)
    worst = quality.where(possible, torch.inf).amin(1, keepdim=True)
    spread = quality.where(possible, -torch.inf).amax(1, keepdim=True) - worst
    clashes = ((groups @ streams.overlap.triu(1)) * groups).sum((0, 3))
    penalty = (
        clashes / (_TOLERATED_OVERLAP * streams.span[:, newest, None].clamp_min(1))
    ).clamp_max(1)
    score = (1 - overlap_weight) * (quality - worst) / spread.clamp_min(
        1e-12
    ) - overlap_weight * penalty
    allowed: Tensor = score.where(possible, -torch.inf)
    return allowed


def cluster_streams(numbers: Tensor, vectors: Tensor, settings: ClusteringSettings) -> Tensor:
    """Label the streams by a beam search that adds them in order of time.

    Args:
        numbers: The output of ``number_streams``.
        vectors: Each stream's GFCCs, ``(batch, 2, frames, size)``.
        settings: The beam's width, and the weight of the overlap penalty.

    Returns:
        ``(batch, 2, frames)``: 1 for the first talker, -1 for the second and 0 for no pitch.
    """
    count = max(2, int(numbers.max()))  # The only wait for a GPU.
    members = numbers[:, None] == torch.arange(1, count + 1, device=numbers.device)[:, None, None]
    streams, order = _describe(members.double(), vectors.double())
    labels = streams.frames.new_zeros(len(numbers), settings.beam, count)
    labels[..., 0], labels[..., 1] = 1.0, -1.0
    possible = (torch.arange(settings.beam, device=numbers.device) == 0).expand(len(numbers), -1)
    for newest in range(2, count):
        tried = labels.repeat(1, 2, 1)
        tried[:, : settings.beam, newest], tried[:, settings.beam :, newest] = 1.0, -1.0
        scores = _scores(streams, tried, possible.repeat(1, 2), newest, settings.overlap_weight)
        scores, best = (v[:, : settings.beam] for v in scores.sort(descending=True, stable=True))
        real = streams.frames[:, newest, None] > 0  # Other recordings may have more streams.
        labels = tried.take_along_dim(best[..., None], 1).where(real[..., None], labels)
        possible = (scores > -torch.inf).where(real, possible)
    by_number = F.pad(labels[:, 0].gather(1, order.argsort(1)), (1, 0))
    return by_number.gather(1, numbers.flatten(1)).view(numbers.shape).to(vectors.dtype)
