"""A hidden Markov model over zero, one and two pitches, decoded by Viterbi's algorithm."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.pitch.viterbi import best_path
from cochsep.runtime.compute import block_size
from cochsep.settings import PitchSettings

BLOCK_FRAMES = 50
"""Frames are decided in blocks of this many, counted from the recording's start."""
MARGIN_FRAMES = 15
"""Each block's path is decoded over this many further frames on both sides."""


class Salience(NamedTuple):
    """Log scores of every state. Each tensor starts with the axes ``(batch, frames)``.

    Only differences within a frame matter, and minus infinity rules a state out.

    Example:
        Four frames with three bins, in which every state is as likely as any other.

        >>> one, pitch_hz = torch.zeros(1, 4, 3), torch.tensor([100.0, 150.0, 200.0])
        >>> salience = Salience(one[..., 0], one, torch.zeros(1, 4, 3, 3), pitch_hz.expand_as(one))
        >>> salience.two.shape
        torch.Size([1, 4, 3, 3])
    """

    none: Tensor
    """No pitch."""
    one: Tensor
    """One pitch, ``(..., bins)``."""
    two: Tensor
    """Two pitches, symmetric ``(..., bins, bins)``."""
    pitch_hz: Tensor
    """The frequency that each bin stands for in each frame, ``(..., bins)``."""
    shortlist: Tensor | None = None
    """If only some bins are scored above, their numbers in each frame."""


def _log(probability: float) -> float:
    return math.log(probability) if probability > 0 else -math.inf


def best_bins(alone: Tensor, paired: Tensor, size: int) -> Tensor:
    """Choose ``size`` of ``(..., bins)``, taking in turn the best alone and the best in a pair."""
    size = min(size, alone.shape[-1])
    best = torch.stack([alone.topk(size).indices, paired.topk(size).indices], -1).flatten(-2)
    repeated = (best[..., None] == best[..., None, :]).tril(-1).any(-1)
    return best.gather(-1, repeated.argsort(dim=-1, stable=True)[..., :size])


def _shortlist(salience: Salience, size: int) -> Salience:
    none, one, two, pitch_hz, _ = salience
    bins = best_bins(one, two.amax(-1), size)
    two = two.take_along_dim(bins[..., None], -2).take_along_dim(bins[..., None, :], -1)
    return Salience(none, one.gather(-1, bins), two, pitch_hz.gather(-1, bins), bins)


class PitchTracker(nn.Module):
    """Find the best path through any saliences.

    The pitch count follows ``settings.transitions``. A new pitch is uniform over the bins. A
    continuing one takes a Laplacian step of at most ``max_step`` bins, or jumps anywhere with
    probability ``jump``. Only each frame's best ``candidates`` bins are searched. All recordings
    and blocks are decoded together, so the number of sequential steps does not grow with length.

    Args:
        bins: How many pitches the saliences tell apart.
        settings: The dynamics, and the number of ``candidates``.

    Example:
        The second of three bins scores best in each of four frames.

        >>> salience = Salience(
        ...     none=torch.zeros(1, 4),
        ...     one=torch.tensor([0.0, 9.0, 0.0]).expand(1, 4, 3),
        ...     two=torch.zeros(1, 4, 3, 3),
        ...     pitch_hz=torch.tensor([100.0, 150.0, 200.0]).expand(1, 4, 3),
        ... )
        >>> PitchTracker(3, PitchSettings())(salience).tolist()
        [[[150.0, 150.0, 150.0, 150.0], [0.0, 0.0, 0.0, 0.0]]]
    """

    moves: Tensor
    changes: Tensor

    def __init__(self, bins: int, settings: PitchSettings) -> None:
        super().__init__()
        self._candidates = min(settings.candidates, bins)
        changes = [
            [_log(p) - max(0, new - old) * math.log(bins) for new, p in enumerate(row)]
            for old, row in enumerate(settings.transitions)
        ]
        step, scale = torch.arange(bins) - torch.arange(bins)[:, None], settings.step_scale
        laplacian = -(step - settings.step_mean).abs() / scale - math.log(2 * scale)
        moves = laplacian.where(step.abs() <= settings.max_step, -math.inf)
        self.register_buffer("moves", moves.clamp_min(_log(settings.jump)), persistent=False)
        self.register_buffer("changes", torch.tensor(changes), persistent=False)

    def forward(self, salience: Salience, audible: Tensor | None = None) -> Tensor:
        """Decode a batch.

        Args:
            salience: The scores of every frame's states.
            audible: Boolean ``(batch, frames)``. Other frames have no pitch, like those beyond
                the ends.

        Returns:
            The pitch in Hz, ``(batch, 2, frames)``, with 0 for none. A single pitch is in the
            first row; of two, the lower is.
        """
        if salience.shortlist is None:
            salience = _shortlist(salience, self._candidates)
        bins = salience.shortlist
        assert bins is not None
        (batch, frames), device = salience.none.shape, bins.device
        starts = torch.arange(0, frames, BLOCK_FRAMES, device=device) - MARGIN_FRAMES
        frame = starts[:, None] + torch.arange(BLOCK_FRAMES + 2 * MARGIN_FRAMES, device=device)
        sounding = ((frame >= 0) & (frame < frames)).expand(batch, -1, -1)
        frame = frame.clamp(0, frames - 1)
        if audible is not None:
            sounding = sounding & audible[:, frame]
        windows = [sounding, *(values[:, frame] for values in (bins, *salience[:3]))]
        count = block_size(self._candidates**3, device)
        groups = zip(*(values.flatten(0, 1).split(count) for values in windows), strict=True)
        paths = torch.cat([self._decode(*group) for group in groups])
        path = paths[:, MARGIN_FRAMES:-MARGIN_FRAMES].reshape(batch, -1, 2)[:, :frames]
        found = F.pad(salience.pitch_hz, (0, 1), value=math.inf).gather(-1, path)
        return found.sort(-1).values.nan_to_num(posinf=0.0).mT

    def _decode(
        self, sounding: Tensor, bins: Tensor, none: Tensor, one: Tensor, two: Tensor
    ) -> Tensor:
        """Decode arguments that start ``(windows, frames)`` into ``(windows, frames, 2)``."""
        one = one.where(sounding[..., None], -math.inf)
        two = two.where(sounding[..., None, None], -math.inf)
        moves = self.moves[bins[:, :-1, :, None], bins[:, 1:, None]]
        return best_path(none.where(sounding, 0.0), one, two, moves, self.changes)
