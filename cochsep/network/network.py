"""The small network of ``recipe=default``: pitch saliences, and learned features for each unit.

It has three branches, which exchange information: one over pitch candidates, one over bands of four
channels, and one with a vector for each frame, which gives the others more context in time. Tensors
are ``(batch, frames, places, width)``, where a place is a pitch candidate or a band.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.periphery import CHANNELS_PER_BAND
from cochsep.network.cues import (
    BAND_CUES,
    CANDIDATE_CUES,
    ONSET_CUES,
    PITCH_BINS,
    PITCHED_CUES,
    STATISTICS_RADIUS_FRAMES,
    CueExtractor,
    Cues,
)
from cochsep.network.layers import FrameStack, Gather, Linear, Spread, Stack, padding_gains
from cochsep.settings import NetworkSettings

EMBEDDING_SIZE = 12
_PITCH_LAYERS = (1, 2)
_BAND_LAYERS = (1, 1, 2)
_FRAME_DILATIONS = ((1, 2, 4, 8), (1, 3, 9, 1))

CONTEXT_FRAMES = (
    STATISTICS_RADIUS_FRAMES + 6 + sum(_PITCH_LAYERS + _BAND_LAYERS + sum(_FRAME_DILATIONS, ()))
)
"""No output depends on a frame of the front end further away than this."""


class NetworkOutput(NamedTuple):
    """The network's outputs. Every tensor starts with the axes ``(batch, frames)``."""

    salience: Tensor
    """Log odds that a talker has each pitch, ``(..., bins)``."""
    pitch_count: Tensor
    """Log probability of zero, one and two pitches, ``(..., 3)``."""
    embedding: Tensor
    """``(..., channels, EMBEDDING_SIZE)``."""
    dominance: Tensor
    """Two log odds for each unit, ``(..., channels, 2)``, whose meaning the task's loss sets."""
    events: Tensor
    """Further logits for each frame, if the task asks for any: ``(..., events)``."""
    bands: Tensor
    """The band branch's last state, ``(..., bands, width)``, for other networks to build on."""


class Network(nn.Module):
    """Map the front end's cues to pitch saliences and unit features.

    ``events`` is the number of extra outputs for each frame, such as the onset of a stop. A network
    that has any also gets onset cues with a resolution of 2 ms.
    """

    def __init__(self, bank: GammatoneBank, settings: NetworkSettings, events: int = 0) -> None:
        super().__init__()
        pitch, band, frame = settings.pitch_width, settings.band_width, settings.frame_width
        bands = len(bank.center_hz) // CHANNELS_PER_BAND
        band_cues = BAND_CUES + (ONSET_CUES if events else 0)
        self.cues = CueExtractor(bank, onsets=events > 0)
        self.pitch_input = Linear(CANDIDATE_CUES, pitch)
        self.pitch_places = nn.Parameter(torch.zeros(PITCH_BINS * pitch))
        self.pitch_stacks = nn.ModuleList(Stack(pitch, layers) for layers in _PITCH_LAYERS)
        self.band_input = Linear(band_cues, band)
        self.band_places = nn.Parameter(torch.zeros(bands * band))
        self.band_stacks = nn.ModuleList(Stack(band, layers) for layers in _BAND_LAYERS)
        self.pitched_input = Linear(PITCHED_CUES, band)
        self.frame_stacks = nn.ModuleList(FrameStack(frame, d) for d in _FRAME_DILATIONS)
        self.from_pitch = nn.ModuleList(Gather(pitch, PITCH_BINS, frame) for _ in range(2))
        self.from_bands = nn.ModuleList(Gather(band, bands, frame) for _ in range(2))
        self.from_peaks = Linear(pitch, frame)
        self.to_pitch = Spread(pitch, PITCH_BINS, frame)
        self.to_bands = nn.ModuleList(Spread(band, bands, frame) for _ in range(2))
        self.salience_output = Linear(pitch, 1)
        self.count_output = nn.Sequential(nn.LayerNorm(frame), nn.ReLU(), Linear(frame, 3 + events))
        self.unit_output = Linear(
            band + band_cues + PITCHED_CUES, CHANNELS_PER_BAND * EMBEDDING_SIZE
        )
        self.dominance_output = Linear(EMBEDDING_SIZE, 2)
        nn.init.constant_(self.salience_output.bias, -3.5)

    def forward(self, cues: Cues, valid_frames: Tensor | None = None) -> NetworkOutput:
        """Run on ``self.cues(periphery)``; ``valid_frames`` is needed if the batch is padded."""
        valid = padding_gains(valid_frames)
        pitch = self.pitch_input(cues.candidates).add_(self.pitch_places.view(PITCH_BINS, -1))
        pitch = self.pitch_stacks[0](pitch, valid)
        bands = self.band_input(cues.bands).add_(self.band_places.view(cues.bands.shape[2], -1))
        bands = self.band_stacks[0](bands, valid)
        frame = self.frame_stacks[0](self.from_pitch[0](pitch) + self.from_bands[0](bands), valid)

        pitch = self.pitch_stacks[1](self.to_pitch(frame).add_(pitch), valid)
        salience = self.salience_output(pitch)[..., 0]
        pitched = self.cues.pitched(cues, (2 * salience.detach()).softmax(-1))
        bands = self.to_bands[0](frame).add_(bands).add_(self.pitched_input(pitched))
        bands = self.band_stacks[1](bands, valid)

        peaks = self.from_peaks(0.5 * salience.sigmoid()[:, :, None] @ pitch)
        frame = frame + peaks + self.from_pitch[1](pitch) + self.from_bands[1](bands)
        frame = self.frame_stacks[1](frame, valid)
        bands = self.band_stacks[2](self.to_bands[1](frame).add_(bands), valid)
        units = F.silu(self.unit_output(torch.cat([bands, cues.bands, pitched], -1)))
        embedding = units.flatten(2).unflatten(-1, (-1, EMBEDDING_SIZE))
        count, events = self.count_output(frame[:, :, 0]).tensor_split([3], -1)
        dominance = self.dominance_output(embedding)
        return NetworkOutput(
            salience, count.float().log_softmax(-1), embedding, dominance, events, bands
        )
