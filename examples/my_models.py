"""Networks and a loss of your own. With this folder on PYTHONPATH, see docs/training.md."""

import torch
from torch import Tensor, nn


class ConvTasNet(nn.Module):
    """Torchaudio's Conv-TasNet (Luo and Mesgarani, 2019), for ``task=talkers`` or ``task=speech``.

    cochsep fills in ``sources``. The paper's size is ``width=512 layers=8 stacks=3``.
    """

    def __init__(self, sources: int, width: int = 128, layers: int = 6, stacks: int = 2) -> None:
        from torchaudio import models  # The other examples do without it.

        super().__init__()
        self.network = models.ConvTasNet(
            num_sources=sources,
            enc_kernel_size=32,  # The paper's 2 ms, at 16 kHz.
            enc_num_feats=width,
            msk_num_feats=width // 4,
            msk_num_hidden_feats=width,
            msk_num_layers=layers,
            msk_num_stacks=stacks,
        )

    def forward(self, waveform: Tensor) -> Tensor:
        """Map ``(batch, samples)`` at 16 kHz to ``(batch, sources, samples)``."""
        return self.network(waveform[:, None])


class Perceptron(nn.Module):
    """One hidden layer for each channel, in place of the SVMs of ``task=unvoiced``.

    cochsep fills in ``channels`` and ``size``, the number of features of a unit.
    """

    def __init__(self, channels: int, size: int, width: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(  # Each group of a convolution is one channel's own layer.
            nn.Conv1d(channels * size, channels * width, 1, groups=channels),
            nn.ReLU(),
            nn.Conv1d(channels * width, channels, 1, groups=channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map ``(channels, units, size)`` to log odds, ``(channels, units)``."""
        return self.layers(features.mT.flatten(0, 1))


def snr_loss(estimates: Tensor, targets: Tensor, best_db: float = 30.0) -> Tensor:
    """Give minus each scene's SNR in dB, of ``(batch, sources, samples)``.

    It levels off at ``best_db``, and stays finite where nobody talks.
    """
    error, signal = (part.square().mean((1, 2)) for part in (estimates - targets, targets))
    return 10 * torch.log10(error / (signal + 1e-6) + 10 ** (-best_db / 10))
