"""Use what a stereo recording's channels say about who speaks.

In a recorded call each audio channel holds one person, which separates them better than any
network. In other stereo recordings, a track's position from left to right helps to identify it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.spectrogram import channel_gains, power_of, spectrogram, to_waveform

_WINDOW_SAMPLES = 512
_MOST_COHERENCE = 0.05  # Each channel leaking into the other at -19 dB gives this much.
_MOST_SHARED = 0.25  # Two voices share about an eighth of their energy, and diffuse sound a half.
_FAINTEST = 10 ** (-25 / 10)
_FEWEST_FRAMES = 20
_TINY = 1e-20


class Tracks(NamedTuple):
    """Two separated tracks. Each tensor starts with the axes ``(batch, 2)``."""

    sources: Tensor
    masks: Tensor
    pitch_hz: Tensor
    voices: Tensor
    """A summary of each voice, with which ``TalkerAligner`` orders the tracks of each chunk."""


def is_call(spectra: Tensor) -> Tensor:
    """Say if the two channels of ``(batch, 2, frames, bins)`` each hold speech of their own.

    They must be incoherent, overlap little in time and frequency, and each be louder for a while.
    """
    powers = power_of(spectra)
    weights = powers.sum(2).sqrt().prod(1)
    cross = (spectra[:, 0] * spectra[:, 1].conj()).sum(1).abs()
    coherence = (cross.square() / weights.clamp_min(_TINY)).sum(1) / weights.sum(1).clamp_min(_TINY)
    energy = powers.sum(3)
    shared = (powers / energy.sum(2).clamp_min(_TINY)[..., None, None]).amin(1).sum((1, 2))
    # Weighted by energy, so that pauses and padding do not lower it.
    usual = energy.square().sum((1, 2), True) / energy.sum((1, 2), True).clamp_min(_TINY)
    leading = ((energy > energy.flip(1)) & (energy > _FAINTEST * usual)).sum(2).amin(1)
    return (coherence < _MOST_COHERENCE) & (shared < _MOST_SHARED) & (leading >= _FEWEST_FRAMES)


class Stereo(nn.Module):
    """Revise the tracks that were separated from the mean of two channels."""

    gains: Tensor

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        gains = channel_gains(bank.taps, _WINDOW_SAMPLES).float()
        self.register_buffer("gains", gains, persistent=False)

    def forward(self, audio: Tensor, tracks: Tracks, valid_frames: Tensor) -> tuple[Tracks, Tensor]:
        """Give the tracks, and each one's side in each frame, from -1 (left) to 1 (right).

        For a call, the tracks are the audio channels ``(batch, 2, samples)``. Each gets the noise
        reduction that the networks applied to their mean, and is halved so that they sum to it.
        """
        peak = audio.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
        channels, separated = (
            spectrogram(signals / peak, _WINDOW_SAMPLES) * valid_frames[:, None, :, None]
            for signals in (audio / 2, tracks.sources)
        )
        speech, mixed = (power_of(one.sum(1, keepdim=True)) for one in (separated, channels))
        channels = channels * (speech / mixed.clamp_min(_TINY)).clamp(_TINY, 1).sqrt()
        powers, own = power_of(channels), power_of(separated)
        pan = powers.diff(dim=1) / powers.sum(1, keepdim=True).clamp_min(_TINY)
        side = (own * pan).sum(-1) / own.sum(-1).clamp_min(_TINY)

        ends, units = (
            torch.arange(-1.0, 2, 2, device=audio.device)[:, None],
            (powers @ self.gains).mT,
        )
        of_call = Tracks(
            peak * to_waveform(channels, audio.shape[-1], valid_frames[:, None]),
            units / units.sum(1, keepdim=True).clamp_min(_TINY),
            (tracks.pitch_hz[:, None] * (ends[:, None] * side[:, None] > 0)).amax(2),
            torch.zeros_like(tracks.voices),
        )
        call = is_call(channels)
        chosen = (
            new.where(call.view(-1, *[1] * (new.ndim - 1)), old)
            for new, old in zip(of_call, tracks, strict=True)
        )
        return Tracks(*chosen), ends.where(call[:, None, None], side)
