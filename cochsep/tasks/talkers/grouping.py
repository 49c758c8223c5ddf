"""The grouping network of ``recipe=default``: from two pitch contours to two talkers' masks.

Simultaneous grouping comes first. It divides each frame's units between two streams, one for each
contour. Both streams go through the same weights, so the order of the contours does not matter.

Sequential grouping then assigns the streams to talkers. For every pair of frames, the network gives
the log odds that their first streams are the same talker. The assignment that agrees best with all
pairs is chosen, and the last layers correct the talkers' mask.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.periphery import CHANNELS_PER_BAND
from cochsep.network.cues import PITCH_BINS, hz_to_bin
from cochsep.network.layers import FrameStack, Gather, Linear, Spread, Stack, padding_gains
from cochsep.runtime.compute import no_autocast
from cochsep.tasks.talkers.settings import GroupingSettings
from cochsep.tasks.talkers.streams import SHARED_CUES, STREAM_CUES, StreamCues

_VOICE_SIZE = 44
_OPPOSED_SIZE = 4
_NEARBY_SIZE = 20
_NEARBY_FRAMES = 30.0
_ATTENTION_FRAMES = 150.0
_DISTANT_WEIGHT = 0.15
_VOICE_DILATIONS = ((1, 2, 4), (8, 16, 1), (3, 24))
_PITCH_BUMPS = 32
_STARTS = 6
_VOTING_STRIDE = 3  # Comparing all pairs of frames is costly, and neighbours are much alike.
_SOLO_OVERLAP = 0.05


class Grouping(NamedTuple):
    """The network's outputs."""

    streams: Tensor
    """Log odds that the first stream is the stronger in a unit, ``(batch, frames, channels)``."""
    pairs: Tensor
    """Log odds that two frames' first streams are the same talker, ``(batch, frames, frames)``.

    Outside training, the last axis has only every third frame.
    """
    order: Tensor
    """Whose the first stream is, from 1 (first talker) to -1 (second): ``(batch, frames)``."""
    talkers: Tensor
    """The first talker's soft mask as logits, ``(batch, frames, channels)``."""
    voices: Tensor
    """The first talker's embedding minus the second's, ``(batch, size)``; see ``same_order``."""


def agree(correlation: Tensor, weight: Tensor) -> Tensor:
    """Give each frame a sign, so that the signs' products agree with ``correlation``.

    ``correlation`` is ``(batch, frames, frames)``. Power iteration approaches its leading
    eigenvector, and a tanh of rising gain then pushes the values towards 1 or -1. It starts from
    several frames, spread evenly by ``weight``, and keeps the best result. The overall sign is
    arbitrary.
    """
    marks = (torch.arange(_STARTS, device=weight.device) + 0.5) / _STARTS
    totals = weight.cumsum(1)
    starts = torch.searchsorted(totals, marks * totals[:, -1:]).clamp_max(weight.shape[1] - 1)
    field, weight = correlation.take_along_dim(starts[..., None], 1), weight[:, None]
    for gain in (0.3,) * 6 + (1.0, 1.5, 2.0, 3.0):
        size = (field.abs() * weight).sum(2, True) / totals[:, -1:, None].clamp_min(1e-12)
        signs = torch.tanh(gain * field / size.clamp_min(1e-12))
        field = (signs * weight) @ correlation
    best = (field * signs * weight).sum(2).argmax(1)
    return signs.take_along_dim(best[:, None, None], 1)[:, 0]


def _other(streams: Tensor) -> Tensor:
    chosen: Tensor = torch.unflatten(streams, 0, (-1, 2)).flip(1).flatten(0, 1)
    return chosen


def _apart(streams: Tensor) -> tuple[Tensor, Tensor]:
    """Give the sum and the difference of the two streams in ``(2 batch, ...)``."""
    first, second = torch.unflatten(streams, 0, (-1, 2)).unbind(1)
    return first + second, first - second


class GroupingNetwork(nn.Module):
    """Map the cues of two streams to a soft mask for the first of two talkers."""

    def __init__(self, channels: int, front_width: int, settings: GroupingSettings) -> None:
        super().__init__()
        band, voice = settings.band_width, settings.voice_width
        bands = channels // CHANNELS_PER_BAND
        self.shared_input = Linear(front_width + SHARED_CUES, 2 * band)
        self.places = nn.Parameter(torch.zeros(bands * 2 * band))
        self.own_input = Linear(STREAM_CUES + 1, 2 * band, bias=False)
        self.stream_stack = Stack(band, 1)
        self.stream_output = Linear(band, CHANNELS_PER_BAND, bias=False)

        self.voice_input = Linear(2 * channels + _PITCH_BUMPS + 7, voice)
        self.voice_stacks = nn.ModuleList(FrameStack(voice, d) for d in _VOICE_DILATIONS)
        self.exchanges = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(voice), nn.GELU(), Linear(voice, voice))
            for _ in _VOICE_DILATIONS[1:]
        )
        self.voice_output = nn.Sequential(
            nn.LayerNorm(voice), Linear(voice, _VOICE_SIZE + _NEARBY_SIZE)
        )
        self.solo_bias = nn.Parameter(torch.tensor(1.5))
        self.decisiveness = nn.Parameter(torch.tensor(3.0))

        self.talker_input = Linear(2 * band + CHANNELS_PER_BAND, band)
        self.talker_stacks = nn.ModuleList(Stack(band, layers) for layers in (1, 3))
        self.from_voices = Linear(2 * voice + 2, voice)
        self.from_bands = Gather(band, bands, voice)
        self.frame_stack = FrameStack(voice, (1, 2, 4, 8))
        self.to_bands = Spread(band, bands, voice)
        self.talker_output = Linear(band, 2 * CHANNELS_PER_BAND)
        for layer in (self.stream_output, self.talker_output):
            nn.init.normal_(layer.weight, std=0.01)

    def forward(self, cues: StreamCues, valid_frames: Tensor | None = None) -> Grouping:
        """``valid_frames`` is needed if the batch is padded."""
        valid = padding_gains(valid_frames)
        twice = None if valid is None else valid.repeat_interleave(2, 0)
        places = self.places.view(cues.shared.shape[2], -1)
        shared, later = self.shared_input(cues.shared).add_(places).chunk(2, -1)
        pitched = (cues.pitch_hz > 0)[..., None, None].expand(*cues.own.shape[:-1], 1)
        own, rival = self.own_input(torch.cat([cues.own, pitched], -1)).chunk(2, -1)
        bands = self.stream_stack((shared[:, None] + own + rival.flip(1)).flatten(0, 1), twice)
        both, contrast = _apart(F.silu(bands))
        streams = cues.prior + self.stream_output(contrast).flatten(2)

        state = self._voices(cues, streams, twice)
        described = 0.4 * _apart(self.voice_output(state[:, :, 0]).float())[1]
        with no_autocast(streams.device):
            balance = torch.tanh(streams / 2)
            weight = (balance.detach().abs() * (0.5 * cues.level).exp()).mean(-1)
            weight = weight if valid is None else weight * valid
            pairs, order, voices = self._order(described, weight, (cues.pitch_hz > 0).float())

        sign, expected = order[..., None, None].to(both), balance * order[..., None]
        first = expected.view(*both.shape[:3], -1).to(both)
        bands = self.talker_input(torch.cat([both, contrast * sign, 2 * first], -1)).add_(later)
        shift, gain = self._refine(bands, state, sign, valid)
        talkers = shift + (1 + gain) * 2 * torch.atanh(0.97 * expected)
        return Grouping(streams, pairs, order, talkers, voices)

    def _order(self, described: Tensor, weight: Tensor, pitched: Tensor) -> tuple[Tensor, ...]:
        """Give the ``pairs``, ``order`` and ``voices`` of a ``Grouping``."""
        voices, nearby = described.split([_VOICE_SIZE, _NEARBY_SIZE], -1)
        alone, total = pitched[:, 0] - pitched[:, 1], weight.sum(1, True).clamp_min(1e-12)
        # Where two pitches are never heard together, one talker is likelier than two.
        overlap = (pitched.prod(1) * weight).sum(1, keepdim=True) / total
        solo = alone * self.solo_bias * (-overlap / _SOLO_OVERLAP).exp()
        voices = torch.cat([solo[..., None], voices], -1)
        pairs, field = _compare(voices, nearby, weight, 1 if self.training else _VOTING_STRIDE)
        # The first talker is the one who more often has a frame's only pitch.
        field = field.where((field * weight * alone).sum(1, keepdim=True) >= 0, -field)
        order = torch.tanh(self.decisiveness * field)
        return pairs, order, ((order * weight)[:, None] @ voices)[:, 0] / total

    def _refine(
        self, bands: Tensor, state: Tensor, sign: Tensor, valid: Tensor | None
    ) -> list[Tensor]:
        """With the streams in the talkers' order, find a shift and a gain for each unit's odds."""
        bands = self.talker_stacks[0](bands, valid)
        together, between = _apart(F.layer_norm(state, state.shape[-1:]))
        frame = self.from_voices(torch.cat([together, between * sign, sign, sign.abs()], -1))
        frame = self.frame_stack(frame + self.from_bands(bands), valid)
        bands = self.talker_stacks[1](self.to_bands(frame).add_(bands), valid)
        return [part.flatten(2) for part in self.talker_output(F.silu(bands)).chunk(2, -1)]

    def _voices(self, cues: StreamCues, streams: Tensor, valid: Tensor | None) -> Tensor:
        """Describe each stream by its own spectrum and pitch: ``(2 batch, frames, 1, width)``."""
        share = torch.stack([streams, -streams], 1).sigmoid()
        spectrum = 0.25 * (cues.level[:, None] + (share.square() + 0.003).log()) + 0.5
        pitched = (cues.pitch_hz > 0)[..., None]
        place = hz_to_bin(cues.pitch_hz.clamp_min(1))[..., None] / PITCH_BINS
        bumps = _PITCH_BUMPS * place - torch.arange(_PITCH_BUMPS, device=place.device)
        loudness = spectrum.mean(-1, keepdim=True)
        inputs = [
            spectrum - loudness,
            share - 0.5,
            3 * (-0.4 * bumps.square()).clamp_min(-20).exp(),
            (8 * place - 3) * pitched,
            2 * loudness,
            2.0 * pitched,
            2 * cues.confidence,
        ]
        joined = self.voice_input(torch.cat(inputs, -1).flatten(0, 1)[:, :, None])
        state: Tensor = self.voice_stacks[0](joined, valid)
        for exchange, stack in zip(self.exchanges, list(self.voice_stacks)[1:], strict=True):
            state = stack(state + _other(exchange(state)), valid)
        return state


def same_order(first: Tensor, second: Tensor) -> Tensor:
    """Give the log odds of the same order of talkers, for each of ``first`` and of ``second``.

    Both are ``(..., count, size)``: differences between two streams' embeddings. The result is
    their dot product with the last few dimensions negated, which lets it tell apart two talkers who
    each speak alone.
    """
    alike, opposed = second.tensor_split([-_OPPOSED_SIZE], -1)
    return first @ torch.cat([alike, -opposed], -1).mT


def _compare(voices: Tensor, nearby: Tensor, weight: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """Compare each frame with every ``stride``-th. Give the log odds, and their weighted vote."""
    frames = weight.shape[1]
    distance = torch.arange(1 - frames, frames, device=weight.device).abs()

    def fading(constant: float, floor: float) -> Tensor:
        curve = (-distance / constant).clamp_min(-20).exp() + floor
        return curve.unfold(0, frames, 1)[:, ::stride].flip(0)

    local = nearby @ nearby[:, ::stride].mT
    pairs = same_order(voices, voices[:, ::stride]).addcmul_(local, fading(_NEARBY_FRAMES, 0.0))
    attention, weight = fading(_ATTENTION_FRAMES, _DISTANT_WEIGHT), weight[:, ::stride]
    correlation = (pairs.sigmoid() - 0.5).mul_(attention)
    signs = agree(correlation.detach()[:, ::stride].contiguous(), weight)
    field = (correlation @ (signs * weight)[..., None])[..., 0]
    return pairs, 2 * field / (weight @ attention.T).clamp_min(1e-12)
