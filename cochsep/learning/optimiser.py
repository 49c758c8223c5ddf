"""Momentum with orthogonalised steps (Muon), which trains small networks in few steps."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by five quintic Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    result: Tensor = wide.T if tall else wide
    return result


class Optimiser:
    """Muon for weight matrices and convolution kernels, Adam for everything else.

    ``torch.optim.Muon`` takes no kernels and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._matrices: list[Tensor] = []
        others: list[Tensor] = []
        for parameter in parameters:
            is_matrix = parameter.ndim > 1 and len(parameter) > 3
            (self._matrices if is_matrix else others).append(parameter)
        self._momenta = [torch.zeros_like(matrix) for matrix in self._matrices]
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.98))

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Move the parameters against their gradients."""
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        for matrix, momentum in zip(self._matrices, self._momenta, strict=True):
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = _orthogonalise(matrix.grad.lerp(momentum, _MOMENTUM).flatten(1))
            # This scale gives the step the size of a typical Adam step.
            size = learning_rate * 0.2 * max(direction.shape) ** 0.5
            matrix.mul_(1 - learning_rate * _WEIGHT_DECAY)
            matrix.sub_(direction.reshape(matrix.shape), alpha=size)

    def state(self) -> dict[str, Tensor]:
        """Give the running averages, for a checkpoint."""
        adam = self._adam.state_dict()["state"]
        state = {f"adam.{i}.{name}": value for i in adam for name, value in adam[i].items()}
        return state | {f"muon.{i}": momentum for i, momentum in enumerate(self._momenta)}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Continue from the output of ``state``."""
        adam: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            kind, index, *name = key.split(".")
            if kind == "muon":
                self._momenta[int(index)].copy_(value)
            else:
                adam.setdefault(int(index), {})[name[0]] = value
        self._adam.load_state_dict(self._adam.state_dict() | {"state": adam})
