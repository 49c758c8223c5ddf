"""The usual features of a whole frame, as modules for the front end of any model.

Each takes ``(..., samples)`` at its bank's rate, and gives ``(..., size, frames)``. If the batch is
padded, ``lengths``, ``(...)``, counts each recording's samples, and the frames past them are zero.
"""

from torch import Tensor

from cochsep.auditory.fixed_stage import FixedStage
from cochsep.auditory.frames import frame_count, within
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.features.gfcc import COEFFICIENTS, cosine_transform, gammatone_feature
from cochsep.runtime.compute import no_autocast
from cochsep.settings.checks import require


class Cochleagram(FixedStage):
    """The energy in each channel of ``bank``, over 20 ms every 10 ms.

    Example:
        >>> import torch
        >>> Cochleagram(GammatoneBank(32, sample_rate=8000))(torch.randn(2, 800)).shape
        torch.Size([2, 32, 11])
    """

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.bank = bank

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Give ``(..., channels, frames)``."""
        valid = None if lengths is None else within(lengths, waveform.shape[-1])
        return self.as_result(self.bank.energies(waveform, valid))


def _loudness(bank: GammatoneBank, waveform: Tensor, lengths: Tensor | None) -> Tensor:
    response, hop = bank.respond(waveform), bank.hop_samples
    if lengths is None:
        return gammatone_feature(response, bank.center_hz, hop)
    unpadded = response * within(lengths, waveform.shape[-1])[..., None, :]
    values = gammatone_feature(unpadded, bank.center_hz, hop)
    return values * within(frame_count(lengths, hop), values.shape[-1])[..., None, :]


class GammatoneFeature(FixedStage):
    """The GF of Shao and Wang (2009): the cube root of each channel's level, at 100 Hz.

    Example:
        >>> import torch
        >>> GammatoneFeature(GammatoneBank(64))(torch.randn(2, 1600)).shape
        torch.Size([2, 64, 11])
    """

    def __init__(self, bank: GammatoneBank) -> None:
        super().__init__()
        self.bank = bank

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Give ``(..., channels, frames)``."""
        return self.as_result(_loudness(self.bank, waveform, lengths))


class FrameGfcc(FixedStage):
    """The usual GFCCs: the orthonormal cosine transform of the GF, across its channels.

    Args:
        bank: The filters. The usual one has 64 channels.
        coefficients: How many to keep, from the zeroth. By default 31, or all of a smaller bank's.

    Example:
        >>> import torch
        >>> FrameGfcc(GammatoneBank(64), 13).half()(torch.randn(1600).half()).shape
        torch.Size([13, 11])
    """

    transform: Tensor

    def __init__(self, bank: GammatoneBank, coefficients: int | None = None) -> None:
        super().__init__()
        self.bank, channels = bank, len(bank.center_hz)
        count = min(COEFFICIENTS, channels) if coefficients is None else coefficients
        fits = count in range(1, channels + 1)
        require(fits, "coefficients", count, f"a whole number from 1 to the {channels} channels")
        transform = cosine_transform(channels, count).T.to(bank.center_hz.device)
        self.register_buffer("transform", transform, persistent=False)

    def forward(self, waveform: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Give ``(..., coefficients, frames)``."""
        loudness = _loudness(self.bank, waveform, lengths)
        with no_autocast(waveform.device):
            return self.as_result(self.transform.to(loudness.dtype) @ loudness)
