"""Voiced speech by Hu and Wang's (2002) segments, pitch and amplitude modulation.

The method assumes one talker who is voiced throughout, so it runs on each voiced stretch. Stretches
are found within windows of limited length (the pitch tracker's blocks, plus a margin), so that a
result depends only on nearby audio.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.convolution import lowpass
from cochsep.auditory.correlogram import cross_channel_correlation, mean_lagged_products
from cochsep.auditory.frames import FRAME_SAMPLES, SAMPLE_RATE, STEP_SAMPLES, STEPS_PER_HOP
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.regions import (
    label_regions,
    over_groups,
    region_heights,
    run_lengths,
    touches,
)
from cochsep.features.modulation import modulation_error
from cochsep.pitch.contour import (
    LONGEST_LAG,
    SHORTEST_LAG,
    agreement,
    best_lag,
    longest_in_stretch,
    smooth_contour,
)
from cochsep.pitch.tracker import BLOCK_FRAMES
from cochsep.runtime.compute import block_size

_MARGIN_FRAMES = 25
_SIMILAR = 0.985
_STRICT, _LOOSE = 0.95, 0.85
_AM_ERROR = 0.2
_LONG_FRAMES = 5
_LOW_HZ = 510.0  # The top of the original's lowest 40 channels.
_VOICED_SHARE = 0.03
_MAX_SEGMENTS = 255


class _Track(NamedTuple):
    """The pitch ``(windows, frames)``, and the units' labels from it, with a channel axis."""

    pitch_hz: Tensor
    foreground: Tensor
    background: Tensor
    periodic: Tensor


class _Segments:
    """The segments of each window, and votes among their units."""

    def __init__(self, marked: Tensor) -> None:
        labels = label_regions(marked)
        lasting = (over_groups(run_lengths(marked.mT).mT, labels, "amax") >= 3) & marked
        place = torch.arange(1, labels[0].numel() + 1, device=labels.device)
        numbers = F.pad(((labels * lasting).flatten(1) == place).cumsum(1), (1, 0))
        number = numbers.gather(1, labels.flatten(1)).view_as(labels) * lasting
        self.number = number.where(number <= _MAX_SEGMENTS, 0)
        self.units = self.number > 0
        self._sizes = self._count(self.units)
        self.present = self._sizes > 0

    def _count(self, units: Tensor) -> Tensor:
        table = self.number.new_zeros(*units.shape[:2], _MAX_SEGMENTS + 1)
        return table.scatter_add_(2, self.number, (units & self.units).long())

    def agree(self, units: Tensor) -> Tensor:
        """Mark ``(windows, frames, segments)`` where most of a segment's units are marked."""
        return 2 * self._count(units) > self._sizes

    def mostly(self, verdicts: Tensor, frames: Tensor) -> Tensor:
        """Mark the ``(windows, segments)`` that agree in most of their marked frames."""
        counted = self.present & frames[..., None]
        return 2 * (verdicts & counted).sum(1) > counted.sum(1)

    def units_of(self, chosen: Tensor) -> Tensor:
        """Mark the units of the chosen ``(windows, segments)``."""
        return chosen.gather(1, self.number.flatten(1)).view_as(self.number) & self.units


def _voiced_stretches(agreeing: Tensor) -> Tensor:
    """Number the runs of frames in which enough channels agree with the dominant pitch."""
    voiced = run_lengths(agreeing.float().mean(-1) >= _VOICED_SHARE) >= 3
    # Onsets and offsets fail the strict test, so each run takes two more frames at both ends.
    wide = F.max_pool1d(voiced[:, None].float(), 5, 1, 2)[:, 0] > 0
    return (wide & ~F.pad(wide, (1, -1))).cumsum(1) * wide


def _initial_grouping(segments: _Segments, agreeing: Tensor, stretch: Tensor) -> Tensor:
    """Sort segments by how they compare with their stretch's longest, the seed."""
    verdicts, present = segments.agree(agreeing), segments.present
    own = segments.mostly(verdicts, stretch > 0)
    seed = longest_in_stretch(present.sum(1), (present * stretch[..., None]).amax(1))
    seed_verdicts, seed_present = (v.take_along_dim(seed[:, None], 2) for v in (verdicts, present))
    shared = present & seed_present
    alike = 3 * (shared & (verdicts == seed_verdicts)).sum(1) > 2 * shared.sum(1)
    return segments.units_of(torch.where(shared.any(1), alike == own.gather(1, seed), own))


def _pitch_of(foreground: Tensor, correlogram: Tensor, relative: Tensor) -> tuple[Tensor, Tensor]:
    lag = best_lag(correlogram, foreground)
    return lag, 2 * (foreground & (agreement(relative, lag) > _STRICT)).sum(-1) > foreground.sum(-1)


def final_grouping(
    foreground: Tensor, background: Tensor, periodic: Tensor, modulated: Tensor, similar: Tensor
) -> Tensor:
    """Add modulated segments, drop long aperiodic pieces, and grow through modulated units.

    Every argument marks units, ``(windows, frames, channels)``. ``similar`` marks those whose
    envelope is like the next channel's.
    """
    free = modulated & ~foreground & ~background
    new = region_heights(label_regions(free & similar)) >= _LONG_FRAMES
    agreeing, others = label_regions(foreground & periodic), label_regions(foreground & ~periodic)
    background = background | (region_heights(others) >= _LONG_FRAMES)
    short = foreground & ~background & (region_heights(agreeing) < _LONG_FRAMES)
    background = background | touches(label_regions(short), background)
    kept = foreground & ~background | new
    return kept | touches(label_regions(free), kept)


def _track(correlogram: Tensor, marked: Tensor, low_channels: int) -> _Track:
    """Find the pitch, and sort the segments by it."""
    relative = correlogram / correlogram.amax(-1, True).clamp_min(1e-6)
    agreeing = agreement(relative, best_lag(correlogram, torch.ones_like(marked))) > _STRICT
    stretch = _voiced_stretches(agreeing & marked)
    segments = _Segments(marked & (stretch > 0)[..., None])

    def regroup(lag: Tensor, frames: Tensor, threshold: float) -> Tensor:
        verdicts = segments.agree(agreement(relative, lag) > threshold)
        return segments.units_of(segments.mostly(verdicts, frames))

    foreground = _initial_grouping(segments, agreeing, stretch)
    foreground = regroup(*_pitch_of(foreground, correlogram, relative), _STRICT)
    low = (values[:, :, :low_channels] for values in (segments.units, correlogram, relative))
    lag, pitched = smooth_contour(*_pitch_of(foreground, correlogram, relative), stretch, *low)
    foreground = regroup(lag, pitched, _LOOSE) & pitched[..., None]
    periodic, background = agreement(relative, lag) > _LOOSE, segments.units & ~foreground
    return _Track(SAMPLE_RATE / lag * pitched, foreground, background, periodic)


def _in_windows(work: Callable[..., Sequence[Tensor]], *evidence: Tensor) -> list[Tensor]:
    """Apply ``work`` to windows of frames, and join its results as ``(batch, frames, ...)``.

    The evidence is ``(batch, channels, frames, ...)``. ``work`` gets which frames of the windows
    exist, ``(windows, frames, 1)``, and then each part as ``(windows, frames, channels, ...)``.
    """
    (batch, _, frames, _), device = evidence[0].shape, evidence[0].device
    span = BLOCK_FRAMES + 2 * _MARGIN_FRAMES
    starts = torch.arange(0, frames, BLOCK_FRAMES, device=device) - _MARGIN_FRAMES
    results = []
    for some in starts.split(block_size(evidence[0][:, :, :1].numel() * span // 4, device)):
        frame = some[:, None] + torch.arange(span, device=device)
        parts = [v.transpose(1, 2)[:, frame.clamp(0, frames - 1)].flatten(0, 1) for v in evidence]
        found = work(((frame >= 0) & (frame < frames)).repeat(batch, 1)[..., None], *parts)
        kept = (values[:, _MARGIN_FRAMES:-_MARGIN_FRAMES] for values in found)
        results.append([values.reshape(batch, -1, *values.shape[2:]) for values in kept])
    return [torch.cat(values, 1)[:, :frames] for values in zip(*results, strict=True)]


class VoicedSegregation(nn.Module):
    """Find one talker's voiced units and pitch."""

    window_samples: Tensor

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        # The window is 20 ms, or four periods of the centre frequency if that is longer.
        sizes = (2 * SAMPLE_RATE / bank.center_hz).round().long().mul(2).clamp_min(FRAME_SAMPLES)
        self._longest, self._wide_channels = (
            int(sizes[0]),
            max(1, int((sizes > FRAME_SAMPLES).sum())),
        )
        self._low_channels = max(1, int((bank.center_hz <= _LOW_HZ).sum()))
        self.register_buffer("window_samples", sizes, persistent=False)

    def _correlogram(self, signal: Tensor) -> Tensor:
        groups = zip(
            signal.split_with_sizes(
                [self._wide_channels, signal.shape[1] - self._wide_channels], 1
            ),
            self.window_samples.tensor_split([self._wide_channels]),
            (self._longest, FRAME_SAMPLES),
            strict=True,
        )
        return torch.cat(
            [mean_lagged_products(*g, LONGEST_LAG + 1) for g in groups if len(g[1])], 1
        )

    def _periodicity(self, rate: Tensor, audible: Tensor) -> tuple[Tensor, Tensor]:
        """Give the correlogram at the pitch's lags, and the units that may form segments."""
        correlogram = self._correlogram(rate)
        marked = (cross_channel_correlation(correlogram) > _SIMILAR) & (correlogram[..., 0] > 50**2)
        return correlogram[..., SHORTEST_LAG:], marked & audible[:, None]

    def pitch(self, rate: Tensor, audible: Tensor) -> Tensor:
        """Give the pitch of ``forward``, without the work that only the mask needs."""

        def track(inside: Tensor, correlogram: Tensor, marked: Tensor) -> list[Tensor]:
            return [_track(correlogram, marked & inside, self._low_channels).pitch_hz]

        return _in_windows(track, *self._periodicity(rate, audible))[0] * audible

    def forward(self, response: Tensor, rate: Tensor, audible: Tensor) -> tuple[Tensor, Tensor]:
        """Give a boolean mask ``(batch, channels, frames)`` and the pitch ``(batch, frames)``.

        Args:
            response: Filter outputs ``(batch, channels, samples)``, zero in any padding.
            rate: The hair cells' outputs, likewise.
            audible: The frames that hold sound, ``(batch, frames)``.
        """
        frames, envelope = audible.shape[1], self._correlogram(lowpass(rate, 1100, 181, 3.395))
        similar = cross_channel_correlation(envelope) > _SIMILAR
        rectified = lowpass(response.relu(), 800, 181, 3.395)[..., ::STEP_SAMPLES]
        rectified = F.pad(rectified, (0, frames * STEPS_PER_HOP - rectified.shape[-1]))
        evidence = *self._periodicity(rate, audible), similar, rectified.unflatten(-1, (frames, -1))
        mask, pitch_hz = _in_windows(self._segregate, *evidence)
        return mask.mT & audible[:, None], pitch_hz * audible

    def _segregate(
        self,
        inside: Tensor,
        correlogram: Tensor,
        marked: Tensor,
        similar: Tensor,
        rectified: Tensor,
    ) -> tuple[Tensor, Tensor]:
        track = _track(correlogram, marked & inside, self._low_channels)
        pitch_hz, foreground, background, periodic = track
        rectified = (rectified * inside[..., None]).transpose(1, 2).flatten(2)
        modulated = modulation_error(rectified, pitch_hz).mT <= _AM_ERROR
        return final_grouping(foreground, background, periodic, modulated, similar), pitch_hz
