"""The tandem algorithm's three perceptrons.

Each gives its last unit's input ``z``. The output is ``o = tanh(z)``, which stands for the
probability ``(o + 1) / 2``. Weights start at zero, where a network abstains.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

REACH_CHANNELS = 8
REACH_FRAMES = 2


class Perceptrons(nn.Module):
    """Independent networks with one hidden layer of tanh units, evaluated together."""

    def __init__(self, count: int, inputs: int, hidden: int) -> None:
        super().__init__()
        self.hidden_weight = nn.Parameter(torch.zeros(count, hidden, inputs))
        self.hidden_bias = nn.Parameter(torch.zeros(count, hidden, 1))
        self.output_weight = nn.Parameter(torch.zeros(count, 1, hidden))
        self.output_bias = nn.Parameter(torch.zeros(count, 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map ``(count, inputs, ...)`` to ``(count, ...)``."""
        drive = torch.baddbmm(self.hidden_bias, self.hidden_weight, inputs.flatten(2))
        return self._output(drive).view(len(inputs), *inputs.shape[2:])

    def _output(self, drive: Tensor) -> Tensor:
        return torch.baddbmm(self.output_bias, self.output_weight, drive.tanh_())[:, 0]


class NeighbourhoodNetworks(Perceptrons):
    """Each channel's 85-2-1 network on the unit outputs of 5 frames and 17 channels."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, (2 * REACH_FRAMES + 1) * (2 * REACH_CHANNELS + 1), 2)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map ``(..., 5 frames, channels)`` to ``(..., channels)``. Missing channels are 0."""
        channels = len(self.hidden_weight)
        weight = self.hidden_weight.unflatten(2, (-1, 2 * REACH_CHANNELS + 1)).movedim(0, 2)
        # Reading rows one element shorter than they are stored moves row c on by c. All channels
        # then make one banded matrix, and no neighbourhood needs to be copied out.
        skewed = F.pad(weight, (0, channels)).flatten(2)[..., :-channels]
        band = skewed.unflatten(2, (channels, -1)).narrow(3, REACH_CHANNELS, channels)
        matrix = band.movedim(2, 0).reshape(2 * channels, -1)
        drive = (matrix @ inputs.reshape(-1, matrix.shape[1]).T).unflatten(0, (channels, 2))
        return self._output(drive + self.hidden_bias).T.reshape(*inputs.shape[:-2], channels)


class TandemNetworks(nn.Module):
    """All that the algorithm learns.

    Attributes:
        unit: Per channel, 6-5-1: does the source with this period dominate the unit?
        neighbourhood: The same question, from the unit outputs along a contour.
        octave: One 4-5-1 network: is the longer of two periods the true one?
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.unit = Perceptrons(channels, 6, 5)
        self.neighbourhood = NeighbourhoodNetworks(channels)
        self.octave = Perceptrons(1, 4, 5)
