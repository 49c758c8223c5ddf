"""The pitch of one voice by Boersma's (1993) autocorrelation method, as batched tensor operations.

The constants are Praat's defaults, and so is the placing of the frames. The result can therefore
stand in for ``praat.reference_pitch``, on any device and without Praat.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, frame_count, windows, within
from cochsep.pitch.praat import CEILING_HZ, FLOOR_HZ
from cochsep.runtime.compute import at_least_float32, cache_size

_LONGEST_PERIOD = int(SAMPLE_RATE / FLOOR_HZ)
_WINDOW = 3 * _LONGEST_PERIOD // 2 * 2  # Three of the longest periods.
_FFT_SIZE = 1024  # Room for the window and the longest lag, so that nothing wraps around.
_EDGE_FRAMES = 2  # At each end, the frames whose windows would reach outside the recording.
_CANDIDATES = 14

_VOICING_THRESHOLD = 0.45
_SILENCE_THRESHOLD = 0.03
_OCTAVE_COST = 0.01
_OCTAVE_JUMP_COST = 0.35
_VOICING_CHANGE_COST = 0.14
_RULED_OUT = -1e3


class Candidates(NamedTuple):
    """Each frame's possible pitches. The first is always "unvoiced", at 0 Hz."""

    pitch_hz: Tensor
    """``(batch, frames, candidates)``."""
    strength: Tensor
    """Of the same shape: the paper's R, which the path adds up."""
    analysed: Tensor
    """Boolean ``(batch, frames)``: whether the frame's window lies inside its recording."""


def _autocorrelation(segments: Tensor) -> Tensor:
    spectrum = torch.fft.rfft(segments, _FFT_SIZE)
    lagged: Tensor = torch.fft.irfft(spectrum.real.square() + spectrum.imag.square())
    lagged = lagged[..., : _LONGEST_PERIOD + 2]
    return lagged / lagged[..., :1].clamp_min(torch.finfo(lagged.dtype).tiny)


def _middle(segments: Tensor, reach: int) -> Tensor:
    return segments[..., _WINDOW // 2 - reach : _WINDOW // 2 + reach]


def _peaks(correlation: Tensor) -> tuple[Tensor, Tensor]:
    """Give the frequency and strength of the best maxima, each refined by a parabola."""
    before, height, after = (correlation[..., 1:].unfold(-1, 3, 1)).unbind(-1)
    found = (height > _VOICING_THRESHOLD / 2) & (height > before) & (height >= after)
    slope, bend = (after - before) / 2, 2 * height - before - after
    shift = (slope / bend).where(found, 0.0)
    pitch_hz = SAMPLE_RATE / (torch.arange(2, _LONGEST_PERIOD + 1, device=shift.device) + shift)
    height = height + slope * shift / 2
    # Dividing by the window's autocorrelation can lift a peak over 1. It is reflected back.
    height = height.where(height <= 1, 1 / height)
    strength = height - _OCTAVE_COST * (CEILING_HZ / pitch_hz).log2()
    strength, best = strength.where(found, _RULED_OUT).topk(_CANDIDATES)
    pitch_hz = pitch_hz.gather(-1, best)
    # Peaks above the ceiling take up places first, which keeps a fricative's ripples out.
    return pitch_hz, strength.where(pitch_hz < CEILING_HZ, _RULED_OUT)


def _analyse(segments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give the peaks of ``(..., window)``, and the largest amplitude near each window's centre."""
    taper = torch.hann_window(_WINDOW + 2, False, dtype=segments.dtype, device=segments.device)[
        1:-1
    ]
    tapered = (segments - _middle(segments, _LONGEST_PERIOD).mean(-1, keepdim=True)) * taper
    # The method's central step: the signal's autocorrelation is the frame's over the window's.
    correlation = _autocorrelation(tapered) / _autocorrelation(taper)
    return *_peaks(correlation), _middle(tapered, _LONGEST_PERIOD // 2 + 1).abs().amax(-1)


def pitch_candidates(
    waveform: Tensor, lengths: Tensor, least_peak: Tensor | None = None
) -> Candidates:
    """Find each frame's candidates. The arguments are those of ``boersma_pitch``."""
    samples, valid = waveform.shape[1], within(lengths, waveform.shape[1])
    waveform = at_least_float32(waveform).where(valid, 0.0)
    waveform = (waveform - (waveform.sum(1) / lengths.clamp_min(1))[:, None]) * valid
    peak = waveform.abs().amax(1)
    peak = peak if least_peak is None else peak.maximum(least_peak)
    waveform = waveform / peak.clamp_min(torch.finfo(peak.dtype).tiny)[:, None]
    # The frames are centred in the recording, which puts them up to 5 ms after ours.
    place = torch.arange(samples, device=lengths.device) + (lengths % HOP_SAMPLES // 2)[:, None]
    segments = windows(F.pad(waveform, (0, HOP_SAMPLES)).gather(1, place), _WINDOW)
    blocks = segments.split(cache_size(len(segments) * _FFT_SIZE, segments.device), 1)
    parts = zip(*map(_analyse, blocks), strict=True)
    pitch_hz, strength, amplitude = (torch.cat(part, 1) for part in parts)

    frame = torch.arange(frame_count(samples), device=lengths.device)
    analysed = (frame >= _EDGE_FRAMES) & (frame <= lengths[:, None] // HOP_SAMPLES - _EDGE_FRAMES)
    quiet = (2 - amplitude * (1 + _VOICING_THRESHOLD) / _SILENCE_THRESHOLD).relu()
    voiced = strength.where(analysed[..., None], _RULED_OUT)
    strength = torch.cat([(_VOICING_THRESHOLD + quiet)[..., None], voiced], -1)
    return Candidates(F.pad(pitch_hz, (1, 0)), strength, analysed)


def best_route(steps: Tensor) -> Tensor:
    """Give the path that Viterbi's algorithm would, in a logarithmic number of operations.

    Neighbouring steps are joined in pairs, noting the best state between them, until one step spans
    the recording. Its best two ends then fix its middle, those fix the quarters, and so on.

    Args:
        steps: The score of each move, ``(batch, frames - 1, old state, new state)``.

    Returns:
        Each frame's state, ``(batch, frames)``.
    """
    (batch, count, states, _), middles = steps.shape, []
    steps = F.pad(steps, (0, 0, 0, 0, 0, 2 ** (count - 1).bit_length() - count))
    while steps.shape[1] > 1:
        steps, middle = (steps[:, 0::2, :, :, None] + steps[:, 1::2, None]).max(3)
        steps = steps - steps.amax((2, 3), keepdim=True)  # So that long sums keep their precision.
        middles.append(middle.flatten(2))
    ends = steps.reshape(batch, -1).argmax(1, keepdim=True)
    path = torch.cat([ends // states, ends % states], 1)
    for middle in reversed(middles):
        between = middle.gather(2, (path[:, :-1] * states + path[:, 1:])[..., None])[..., 0]
        path = torch.cat([torch.stack([path[:, :-1], between], 2).flatten(1), path[:, -1:]], 1)
    return path[:, : count + 1]


def choose_pitch(candidates: Candidates) -> Tensor:
    """Follow the strongest path, which pays for each jump in pitch and each change of voicing."""
    pitch_hz, strength, analysed = candidates
    octaves, voiced = pitch_hz.clamp_min(1).log2(), pitch_hz > 0
    jump = _OCTAVE_JUMP_COST * (octaves[:, :-1, :, None] - octaves[:, 1:, None]).abs()
    cost = jump.where(voiced[:, :-1, :, None] == voiced[:, 1:, None], _VOICING_CHANGE_COST)
    cost = cost * (analysed[:, :-1] & analysed[:, 1:])[..., None, None]
    path = best_route(strength[:, 1:, None] - cost)
    return pitch_hz.gather(-1, path[..., None])[..., 0] * analysed


def boersma_pitch(
    waveform: Tensor, lengths: Tensor | None = None, least_peak: Tensor | None = None
) -> Tensor:
    """Track one voice in each recording, from 75 to 500 Hz.

    Args:
        waveform: ``(batch, samples)`` at 16 kHz.
        lengths: Valid samples per recording, if the batch is padded.
        least_peak: Frames far below a recording's peak count as silent. For a recording that may
            hold no voice at all, this is the amplitude to use if its own peak is lower.

    Returns:
        Hz in each frame, ``(batch, frames)``, with 0 where there is no pitch.

    Example:
        >>> tone = torch.sin(2 * torch.pi * 200 * torch.arange(1600) / 16_000)
        >>> boersma_pitch(tone[None]).round().tolist()
        [[0.0, 0.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 200.0, 0.0, 0.0]]
    """
    if lengths is None:
        lengths = torch.full((len(waveform),), waveform.shape[1], device=waveform.device)
    return choose_pitch(pitch_candidates(waveform, lengths, least_peak))
