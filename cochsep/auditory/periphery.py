"""A batch of recordings as the later stages see it, with each representation computed once."""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from cochsep.auditory.convolution import TOGETHER, filter_and_reduce
from cochsep.auditory.frames import HOP_SAMPLES, frame_count, frame_sums, hop_sums, within
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.level import (
    LEVEL_RADIUS_FRAMES,
    OFFSET_RADIUS_FRAMES,
    normalise_level,
    remove_offset,
)
from cochsep.runtime.compute import Fused

CHANNELS_PER_BAND = TOGETHER
ENVELOPE_HOP_SAMPLES = 8
CONTEXT_FRAMES = OFFSET_RADIUS_FRAMES + LEVEL_RADIUS_FRAMES + 17
"""How far a sample reaches: the two normalisations, then the filters' 2048 taps."""


def _power_sums(blocks: Tensor, valid: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """Sum the squares of ``(blocks, channels, samples)`` by hop, and by band at 2 kHz.

    Each sample stands for ``stride`` of them, and ``valid``, ``(blocks, samples)``, zeroes padding.
    """
    power = (blocks.transpose(0, 1) * valid).square_()
    bands = power.unflatten(0, (-1, CHANNELS_PER_BAND)).sum(1)
    box = blocks.new_full((ENVELOPE_HOP_SAMPLES // stride,), stride)
    energy = hop_sums(power, HOP_SAMPLES // stride).mul_(stride)
    return energy.transpose(0, 1), (bands.unflatten(-1, (-1, len(box))) @ box).transpose(0, 1)


fused_powers = Fused(
    _power_sums, "cochsep.auditory.periphery_kernel.power_sums", batched=2, strided=True
)


class Periphery:
    """The front end's view of a batch. Everything past a recording's length is zero.

    Args:
        bank: The filters that give ``response``.
        waveform: ``(batch, samples)`` at 16 kHz.
        lengths: Valid samples per recording, if the batch is padded.

    Attributes:
        centred: The input without its offset, ``(batch, samples)``.
        waveform: The same at a local RMS of 1.
        lengths: Valid samples per recording, ``(batch,)``.
        valid_frames: Boolean ``(batch, frames)``.

    Example:
        >>> periphery = Periphery(GammatoneBank(8), 1e-3 * torch.randn(2, 1600))
        >>> periphery.response.shape, round(periphery.waveform.std().item(), 1)
        (torch.Size([2, 8, 1600]), 1.0)
    """

    def __init__(
        self, bank: GammatoneBank, waveform: Tensor, lengths: Tensor | None = None
    ) -> None:
        bank.require_16_khz("Periphery")
        batch, samples = waveform.shape
        if lengths is None:
            lengths = torch.full((batch,), samples, device=waveform.device)
        centred = remove_offset(waveform, lengths)
        self._hold(bank, centred, normalise_level(centred, lengths), lengths)

    def _hold(self, bank: GammatoneBank, centred: Tensor, level: Tensor, lengths: Tensor) -> None:
        self.bank, self.centred, self.waveform, self.lengths = bank, centred, level, lengths
        self.valid_samples = within(lengths, centred.shape[1])
        self.valid_frames = within(frame_count(lengths), frame_count(centred.shape[1]))

    def between(self, first: int, last: int) -> Self:
        """Cut out the samples between two frames' centres, at the levels that they have here."""
        part, start, stop = self.__new__(type(self)), first * HOP_SAMPLES, last * HOP_SAMPLES
        lengths = self.lengths.clamp_max(stop) - start
        part._hold(self.bank, self.centred[:, start:stop], self.waveform[:, start:stop], lengths)
        return part

    def respond(self, bank: GammatoneBank) -> Tensor:
        """Filter with any bank, cut at each recording's end: ``(batch, channels, samples)``."""
        response = bank.respond(self.waveform)
        return response.mul_(self.valid_samples[:, None].to(response.dtype))

    @cached_property
    def response(self) -> Tensor:
        """The main bank's output, ``(batch, channels, samples)``."""
        return self.respond(self.bank)

    @cached_property
    def audible_frames(self) -> Tensor:
        """Boolean ``(batch, frames)``: false in digital silence and padding."""
        return frame_sums(hop_sums(self.waveform.square())) > 1e-6

    @cached_property
    def powers(self) -> tuple[Tensor, Tensor]:
        """Two summaries of the squared response, made without ever holding all of it.

        The first is the energy per hop, ``(batch, channels, hops)``. The second is the power
        envelope at 2 kHz of each band of four channels, ``(batch, bands, samples / 8)``.
        Low channels run at a lower rate, which leaves out skirts that are over 50 dB down.
        """

        def summarise(blocks: Tensor, gains: Tensor | None, stride: int) -> list[Tensor]:
            sums = fused_powers(blocks.transpose(0, 1), gains, stride)
            return [part.transpose(0, 1) for part in sums]

        energy, envelopes = filter_and_reduce(
            self.waveform, self.bank.quick_runs, summarise, valid=self.valid_samples
        )
        return energy, envelopes
