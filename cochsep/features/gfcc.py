"""Gammatone frequency cepstral coefficients for each unit: the 2012 paper's equation 3."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.band_levels import REACH_HOPS, BandLevels, frame_lowpass
from cochsep.auditory.ear import middle_ear_gain
from cochsep.auditory.fixed_stage import FixedStage
from cochsep.auditory.frames import (
    FRAME_SAMPLES,
    HOP_SAMPLES,
    frame_count,
    sliding,
    windows,
    within,
)
from cochsep.auditory.gammatone import GammatoneBank, erb_spaced_hz, gammatone_taps
from cochsep.auditory.spectrogram import power_of
from cochsep.features.deltas import nine_frame_delta
from cochsep.runtime.compute import at_least_float32, block_size, cache_size, is_traced, no_autocast
from cochsep.settings.extraction import GF_CHANNELS

COEFFICIENTS = 31
_LEAST = 1e-30  # The gradient holds its reciprocal, which must fit in float32.
_BLOCKS_AT_ONCE = 3.5  # On the CPU this is 29 MB, which the allocator reuses. Fresh pages are slow.
_FFT_SIZE = 512
_POINTS_PER_BIN = 8  # The narrowest filters are only one bin wide.


def gf_centers_hz() -> Tensor:
    """Give the centres of the 64 channels whose levels the cepstra are taken of."""
    return erb_spaced_hz(GF_CHANNELS, 50.0, 8000.0)


def _root(values: Tensor, degree: int) -> Tensor:
    """Take a root of values that are not negative. Silence gives 0, and no gradient."""
    roots = values.clamp_min(_LEAST).log().div_(degree).exp()  # Three times faster than pow.
    return F.threshold(roots, 1.001 * _LEAST ** (1 / degree), 0.0)


def cosine_transform(channels: int, coefficients: int = COEFFICIENTS) -> Tensor:
    """Give the first vectors of the orthonormal DCT-II, ``(channels, coefficients)``."""
    place = (torch.arange(channels, dtype=torch.float64)[:, None] + 0.5) / channels
    return F.normalize(torch.cos(math.pi * place * torch.arange(coefficients)), dim=0)


def gammatone_feature(response: Tensor, center_hz: Tensor, hop: int = HOP_SAMPLES) -> Tensor:
    """Give the GF of one bank: rectify, low-pass and keep a value each ``hop``, then compress.

    Args:
        response: Filter outputs, ``(..., channels, samples)``.
        center_hz: ``(channels,)``, for the middle ear's weighting.
        hop: Samples per frame.

    Returns:
        ``(..., channels, frames)``.
    """
    taps = frame_lowpass(hop, response.device).to(response.dtype)
    hops = F.pad(response, (REACH_HOPS * hop, (REACH_HOPS + 2) * hop - 1)).abs()
    with no_autocast(response.device):
        # Each hop under each part of the low-pass. A frame sums a diagonal of those.
        parts = sliding(hops, hop, hop) @ taps.T
    levels = parts.unfold(-2, taps.shape[0], 1).diagonal(0, -2, -1).sum(-1)
    # The low-pass undershoots, hence the second magnitude.
    return _root(levels.abs() * middle_ear_gain(center_hz).to(levels)[:, None], 3)


def _with_deltas(loudness: Tensor, transform: Tensor, lengths: Tensor) -> Tensor:
    """Turn ``(..., channels, frames, 64)`` into cepstra and their deltas."""
    with no_autocast(transform.device):
        cepstra = loudness @ transform.to(loudness.dtype)
        return torch.cat([cepstra, nine_frame_delta(cepstra, frame_count(lengths))], -1)


class UnitGfcc(FixedStage):
    """Filter each channel's response again with 64 channels, and take cepstra at 100 Hz.

    Once a process has given it ten seconds of audio, it compiles its inner loop, which makes it
    several times faster. Gradients and float64 always take the uncompiled loop. An exported or
    traced model takes ``plain``.

    Example:
        >>> response = GammatoneBank(8)(torch.randn(1600))
        >>> UnitGfcc()(response).shape
        torch.Size([8, 11, 62])
    """

    transform: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.bank = GammatoneBank(GF_CHANNELS)
        self.levels = BandLevels(self.bank.center_hz)
        self.register_buffer("transform", cosine_transform(GF_CHANNELS), persistent=False)

    def plain(self, response: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compute what ``forward`` does, step by step as the paper describes it.

        It holds the output of all 64 filters, which takes 4 MB for a second of each channel.

        Example:
            >>> gfcc, response = UnitGfcc(), torch.randn(2, 1600)
            >>> torch.allclose(gfcc.plain(response), gfcc(response), atol=1e-3)
            True
        """
        samples = response.shape[-1]
        if lengths is None:
            lengths = torch.full(response.shape[:-2], samples, device=response.device)
        filtered = self.bank.respond(response) * within(lengths, samples)[..., None, None, :]
        loudness = gammatone_feature(filtered, self.bank.center_hz)
        return self.as_result(_with_deltas(loudness.mT, self.transform, lengths))

    def forward(self, response: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Describe every unit.

        Args:
            response: Filter outputs at 16 kHz, ``(..., channels, samples)``.
            lengths: Valid samples, ``(...)``, if the batch is padded.

        Returns:
            ``(..., channels, frames, 62)``: coefficients 0 to 30, then their nine-frame deltas.
        """
        if is_traced():
            return self.plain(response, lengths)
        samples = response.shape[-1]
        if lengths is None:
            lengths = torch.full(response.shape[:-2], samples, device=response.device)
        signals = at_least_float32(response).movedim(-2, 0)  # The order in which they are stored.
        rows, ends = signals.reshape(-1, samples), lengths.expand(signals.shape[:-1]).flatten()
        most = block_size(int(samples / _BLOCKS_AT_ONCE), rows.device)
        count = 1 << (most.bit_length() - 1)  # A power of two fills the recurrence's lanes.
        parts = []
        self.levels.expect(rows)
        for group, its_ends in zip(rows.split(count), ends.split(count), strict=True):
            levels = self.levels(group, its_ends)[:, None]
            size = cache_size(levels[0].numel(), levels.device)
            for part, part_ends in zip(levels.split(size), its_ends.split(size), strict=True):
                parts.append(_with_deltas(_root(part.abs(), 3), self.transform, part_ends))
        values = torch.cat(parts)
        return self.as_result(values.view(*signals.shape[:-1], *values.shape[2:]).movedim(0, -3))


def _power_gains(taps: Tensor) -> Tensor:
    """Sample each filter's squared gain across each bin: ``(257, 8, filters)``."""
    power = torch.fft.fft(taps, _FFT_SIZE * _POINTS_PER_BIN).abs().square()
    bins = power.roll(_POINTS_PER_BIN // 2, 1).T.unflatten(0, (-1, _POINTS_PER_BIN))
    gains: Tensor = bins[: _FFT_SIZE // 2 + 1].contiguous()
    return gains


class SpectralGfcc(FixedStage):
    """A cheap stand-in for ``UnitGfcc``, from each frame's power spectrum. It is another feature.

    The power in a pair of filters is the spectrum of a 20 ms Hann window times both squared gains.
    Its sixth root stands for the cube root of the rectified output. The filters' delays are left
    out, and the window's leakage fills the pairs that lie far apart.

    Example:
        >>> SpectralGfcc()(torch.randn(1600), GammatoneBank(8)).shape
        torch.Size([8, 11, 62])
    """

    gains: Tensor
    transform: Tensor

    def __init__(self) -> None:
        super().__init__()
        center_hz = gf_centers_hz()
        gains = _power_gains(gammatone_taps(center_hz) * middle_ear_gain(center_hz)[:, None])
        gains[1:-1] *= 2  # For the negative frequencies.
        window_energy = 3 / 8 * FRAME_SAMPLES
        # Gaussian noise's mean magnitude, squared, is 2 / pi of its power.
        gains *= 2 / math.pi / (window_energy * _FFT_SIZE * _POINTS_PER_BIN)
        self.register_buffer("gains", gains, persistent=False)
        self.register_buffer("transform", cosine_transform(GF_CHANNELS), persistent=False)

    def forward(
        self, waveform: Tensor, bank: GammatoneBank, lengths: Tensor | None = None
    ) -> Tensor:
        """Describe every unit.

        Args:
            waveform: ``(..., samples)`` at 16 kHz, zero past each recording's end.
            bank: The filters whose channels are described.
            lengths: Valid samples, ``(...)``, if the batch is padded.

        Returns:
            ``(..., channels, frames, 62)``, laid out as ``UnitGfcc``'s.
        """
        bank.require_16_khz("SpectralGfcc")
        frames, device = windows(at_least_float32(waveform), FRAME_SAMPLES), waveform.device
        if lengths is None:
            lengths = torch.full(waveform.shape[:-1], waveform.shape[-1], device=device)
        window = torch.hann_window(FRAME_SAMPLES, dtype=frames.dtype, device=device)
        spectrum = torch.fft.rfft(frames * window, _FFT_SIZE)
        power = power_of(spectrum)

        def loudness(first: Tensor) -> Tensor:
            # Weights that would be subnormal in float32 slow the CPU and add nothing.
            weights = F.threshold(first.mT @ self.gains, 1e-28, 0.0).to(power.dtype)
            pairs = (power @ weights.flatten(1)).unflatten(-1, (-1, GF_CHANNELS))
            return _root(pairs.movedim(-2, -3).contiguous(), 6)

        groups = [_power_gains(bank.taps).to(self.gains.dtype)]
        if not is_traced():
            count = cache_size(power.shape[:-1].numel() * GF_CHANNELS // 2, device)
            groups = list(groups[0].split(count, -1))
        with no_autocast(device):
            parts = [_with_deltas(loudness(group), self.transform, lengths) for group in groups]
        return self.as_result(torch.cat(parts, -3))
