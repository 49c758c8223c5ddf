"""Ideal binary masks, and resynthesis of a waveform from any mask."""

import math

import torch
from torch import Tensor, nn

from cochsep.auditory.convolution import as_blocks, block_samples, filter_and_reduce
from cochsep.auditory.frames import HOP_SAMPLES, SAMPLE_RATE, fade, frame_count
from cochsep.auditory.gammatone import TAPS, GammatoneBank


def ideal_binary_mask(target: Tensor, interference: Tensor, *, criterion_db: float = 0.0) -> Tensor:
    """Compare two cochleagrams: true where the target leads by more than ``criterion_db`` (LC).

    Equal units, silent ones among them, are false.
    """
    return target > math.pow(10, criterion_db / 10) * interference


def _synthesis_taps(bank: GammatoneBank) -> Tensor:
    """Design each channel's forward-and-reverse filter, equalised so that the channels sum to 1."""
    size = 4 * TAPS
    power = torch.fft.rfft(bank.taps.double(), size).abs().square()
    total = power.sum(0)
    edges = (bank.center_hz[[0, -1]] * size / SAMPLE_RATE).round().long()
    # The floor lets the response fall away outside the bank's range.
    taps: Tensor = torch.fft.irfft(power / total.clamp_min(total[edges].min()))
    return taps.roll(TAPS - 1, -1)[:, : 2 * TAPS - 1]


class Resynthesis(nn.Module):
    """Weight each channel's zero-phase response by a mask, and sum the channels.

    An all-one mask returns the input within the bank's frequency range. The module is
    differentiable in both arguments, and computes in float32 under autocast.
    """

    taps: Tensor

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.register_buffer("taps", _synthesis_taps(bank), persistent=False)

    def forward(self, waveform: Tensor, mask: Tensor) -> Tensor:
        """Apply ``(..., channels, frames)`` to ``(..., samples)``. Leading axes broadcast."""
        expected = (len(self.taps), frame_count(waveform.shape[-1]))
        if mask.shape[-2:] != expected:
            raise ValueError(f"The mask's shape {tuple(mask.shape)} should end in {expected}.")
        batch = torch.broadcast_shapes(waveform.shape[:-1], mask.shape[:-2])
        hops = block_samples(self.taps) // HOP_SAMPLES
        weights = as_blocks(mask.expand(*batch, -1, -1), hops, 1).transpose(-3, -2).flatten(0, -3)

        def weigh(blocks: Tensor, place: slice) -> list[Tensor]:
            frames, channels = weights[place].to(blocks.dtype), blocks.unflatten(-1, (hops, -1))
            # Each hop lies in two frames: sum the channels under both, then fade between the sums.
            pairs = torch.stack([frames[..., :-1], frames[..., 1:]], -1)
            sums = torch.einsum("bchk,bchs->kbhs", pairs, channels)
            return [fade(sums[0], sums[1])[:, None]]

        signal = waveform.expand(*batch, -1)
        (output,) = filter_and_reduce(signal, self.taps, weigh, advance=TAPS - 1)
        return output[..., 0, : waveform.shape[-1]]
