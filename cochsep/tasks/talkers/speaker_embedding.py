"""The voice network: a speech detector and a speaker embedding for each frame of one track.

The embedding of a longer stretch is the sum over its frames. Its direction identifies the speaker,
and its length grows with the evidence: its dot product with a speaker's unit vector is the log
likelihood of that speaker, up to a constant.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.frames import SAMPLE_RATE, local_mean
from cochsep.auditory.level import LEVEL_RADIUS_FRAMES
from cochsep.auditory.spectrogram import power_of, spectrogram
from cochsep.network.layers import FrameStack, Linear, Stack, padding_gains
from cochsep.tasks.talkers.settings import VoiceSettings

BANDS = 80

_WINDOW_SAMPLES = 512
_HIGHEST_HZ = 7600
_DILATIONS = {2: (1, 2, 3, 1, 4), 4: (1, 2, 1, 2, 1)}  # By the frames in a step.
_BAND_LAYERS = 3
_BANDS_PER_PLACE = 4
_FAINTEST = 3e-5  # 45 dB below the mean band.
_EMBEDDING_SCALE = 0.1


class SpeakerFrames(NamedTuple):
    """The voice network's output. Both tensors start with the axes ``(batch, frames)``."""

    speech: Tensor
    """The log odds that a frame is speech."""
    embedding: Tensor
    """Each frame's speaker embedding, ``(..., size)``. It is near 0 where there is no speech."""


def _mels(hz: Tensor) -> Tensor:
    """Convert frequencies to a mel scale on which the bands' centres are 1 to ``BANDS``."""
    return torch.log1p(hz / 700) * (BANDS + 1) / torch.log1p(torch.tensor(_HIGHEST_HZ / 700))


def band_centres_hz() -> Tensor:
    """Give the ``BANDS`` frequencies, which are evenly spaced in mels."""
    return 700 * ((1 + _HIGHEST_HZ / 700) ** (torch.arange(1, BANDS + 1) / (BANDS + 1)) - 1)


def mel_bands(speed: float = 1.0) -> Tensor:
    """Give triangular mel filters ``(bins, BANDS)``, warped as if the audio played at ``speed``.

    Slowing down would leave the top bands empty, and so reveal the speed. They are filled with the
    mirror image of the spectrum.
    """
    hz = torch.fft.rfftfreq(_WINDOW_SAMPLES, 1 / SAMPLE_RATE)
    places = _mels(speed * torch.stack([hz, SAMPLE_RATE - hz]))
    return (1 - (places[..., None] - torch.arange(1, BANDS + 1)).abs()).clamp_min(0).amax(0)


def bin_powers(waveform: Tensor) -> Tensor:
    """Turn ``(..., samples)`` into the ``(..., frames, bins)`` that ``mel_bands`` sums."""
    return power_of(spectrogram(waveform, _WINDOW_SAMPLES))


class _BandLayers(nn.Module):
    """Convolve over time and frequency, so that what is learned of one voice holds for others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.input = Linear(4 * _BANDS_PER_PLACE, width)
        self.stack = Stack(width, _BAND_LAYERS)

    def forward(self, pairs: Tensor, valid_frames: Tensor) -> Tensor:
        """Turn ``(batch, pairs, 2, BANDS)`` into ``(batch, half as many, places, width)``."""
        step, valid = _BANDS_PER_PLACE, padding_gains(valid_frames[:, ::2])
        patches = F.pad(pairs, (step // 2, step // 2)).unfold(-1, 2 * step, step)
        state = self.stack(self.input(patches.transpose(2, 3).flatten(3)), valid).relu()
        state = state if valid is None else state * valid[..., None, None]
        halved: Tensor = state[:, ::2] + state[:, 1::2]
        return halved


class VoiceNetwork(nn.Module):
    """Map a track's band powers to ``SpeakerFrames``.

    It computes one output for every two frames, or every four with band layers, and repeats it.
    """

    bands: Tensor

    def __init__(self, settings: VoiceSettings) -> None:
        super().__init__()
        width, band_width = settings.width, settings.band_width
        self.register_buffer("bands", mel_bands(), persistent=False)
        self.step_frames = 4 if band_width else 2
        self.band_layers = _BandLayers(band_width) if band_width else None
        self.input = Linear(band_width * BANDS // _BANDS_PER_PLACE or 2 * BANDS, width)
        self.stack = FrameStack(width, _DILATIONS[self.step_frames])
        self.output = nn.Sequential(
            nn.LayerNorm(width),
            Linear(width, 3 * width),
            nn.GELU(),
            Linear(3 * width, 1 + settings.traits),
        )

    def powers(self, waveform: Tensor) -> Tensor:
        """Turn ``(..., samples)`` into ``(..., frames, BANDS)``."""
        return bin_powers(waveform) @ self.bands

    def forward(self, powers: Tensor, valid_frames: Tensor | None = None) -> SpeakerFrames:
        """Run on ``(batch, frames, BANDS)`` at any level; a padded batch needs ``valid_frames``."""
        frames, loudness = powers.shape[1], powers.mean(-1)
        valid = torch.ones_like(loudness) if valid_frames is None else valid_frames.float()
        around = local_mean(loudness * valid, valid, LEVEL_RADIUS_FRAMES).float().clamp_min(1e-20)
        levels = (0.25 * (powers / around[..., None] + _FAINTEST).log() + 1) * valid[..., None]
        step = self.step_frames
        state = F.pad(levels, (0, 0, 0, -frames % step)).unflatten(1, (-1, 2))
        if self.band_layers is not None:
            state = self.band_layers(state, F.pad(valid, (0, -frames % step)))
        state = self.stack(self.input(state.flatten(2)[:, :, None]), valid[:, ::step])
        answer = self.output(state[:, :, 0]).float().repeat_interleave(step, 1)[:, :frames]
        speech, embedding = answer[..., 0], answer[..., 1:]
        return SpeakerFrames(
            speech, _EMBEDDING_SCALE * embedding * speech.detach().sigmoid()[..., None]
        )
