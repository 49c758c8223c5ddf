"""One RBF SVM per channel: the format that every solver fills, and the predictor."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.runtime.compute import block_size, true_float32

_VECTORS_PER_BLOCK = 1024


class Machine(NamedTuple):
    """The function ``sum_i weights[i] exp(-gamma |x - vectors[i]|^2) + bias``."""

    vectors: Tensor
    weights: Tensor
    bias: Tensor
    gamma: Tensor


def rbf_kernel(points: Tensor, vectors: Tensor, gamma: Tensor) -> Tensor:
    """Compute the Gaussian kernel ``exp(-gamma |point - vector|^2)`` of every pair.

    The arguments are ``(..., n, size)``, ``(..., m, size)`` and ``(...)``, and the result is
    ``(..., n, m)``.
    """
    # With two more columns, one matrix product gives the whole exponent.
    left = F.pad(torch.cat([points, points.square().sum(-1, True)], -1), (0, 1), value=1.0)
    right = torch.cat([F.pad(2 * vectors, (0, 1), value=-1.0), -vectors.square().sum(-1, True)], -1)
    # The lower limit keeps subnormal numbers, which are slow, out of later products.
    exponent = left @ (right * (gamma / math.log(2))[..., None, None]).mT
    return exponent.clamp_(-43, 0).exp2_()  # On the CPU, exp is three times slower.


def decision_values(machines: Machine, points: Tensor) -> Tensor:
    """Evaluate machines with a leading channel axis on ``(channels, units, size)``, in blocks."""
    channels, vectors = machines.weights.shape
    count = block_size(channels * min(vectors, _VECTORS_PER_BLOCK), points.device)
    values = machines.bias[:, None].repeat(1, points.shape[1])
    with true_float32(points.device):
        for start in range(0, vectors, _VECTORS_PER_BLOCK):
            part = slice(start, start + _VECTORS_PER_BLOCK)
            for block, total in zip(points.split(count, 1), values.split(count, 1), strict=True):
                kernel = rbf_kernel(block, machines.vectors[:, part], machines.gamma)
                total += (machines.weights[:, None, part] @ kernel.mT)[:, 0]
    return values


def stack_machines(machines: Sequence[Machine]) -> Machine:
    """Add a channel axis, filling out the shorter machines with vectors of zero weight."""
    vectors, weights, bias, gamma = (list(part) for part in zip(*machines, strict=True))
    padded = (nn.utils.rnn.pad_sequence(part, batch_first=True) for part in (vectors, weights))
    return Machine(next(padded), next(padded), torch.stack(bias), torch.stack(gamma))


class SvmBank(nn.Module):
    """Standardise each channel's features, and give its SVM's decision values.

    Attributes:
        threshold: ``(channels,)``. A unit is labelled 1 where its decision value exceeds this.
    """

    mean: Tensor
    scale: Tensor
    threshold: Tensor
    vectors: Tensor
    weights: Tensor
    bias: Tensor
    gamma: Tensor

    def __init__(self, machines: Machine, mean: Tensor, scale: Tensor, threshold: Tensor) -> None:
        super().__init__()
        buffers = machines._asdict() | {"mean": mean, "scale": scale, "threshold": threshold}
        for name, value in buffers.items():
            self.register_buffer(name, value.float())

    def forward(self, features: Tensor) -> Tensor:
        """Map ``(channels, units, size)`` to ``(channels, units)``."""
        points = (features.float() - self.mean[:, None]) / self.scale[:, None]
        return decision_values(Machine(self.vectors, self.weights, self.bias, self.gamma), points)

    def tensors(self) -> dict[str, Tensor]:
        """Give the stored form, in which all channels' vectors are joined without padding.

        They are float16 if that holds them exactly, as it does those of the ``compact`` solver.
        """
        used = self.weights != 0
        vectors = self.vectors[used]
        if torch.equal(vectors.half().float(), vectors):
            vectors = vectors.half()
        ragged = {"vectors": vectors, "weights": self.weights[used]}
        return dict(self.named_buffers()) | ragged | {"counts": used.sum(1)}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "SvmBank":
        """Rebuild a bank from the output of ``tensors``."""
        counts = tensors["counts"].tolist()
        ragged = (tensors[name].split(counts) for name in ("vectors", "weights"))
        parts = zip(*ragged, tensors["bias"], tensors["gamma"], strict=True)
        machines = stack_machines([Machine(*part) for part in parts])
        return cls(machines, tensors["mean"], tensors["scale"], tensors["threshold"])
