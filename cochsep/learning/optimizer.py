"""Our optimizer (Muon), which trains small networks in few steps, and a user's own."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.errors import ConfigError
from cochsep.settings.own_code import Options
from cochsep.store.own_code import OwnCode

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.05


def orthogonalise(wide: Tensor) -> Tensor:
    """Bring every singular value of a stack of matrices near 1, by five Newton-Schulz steps."""
    wide = wide / torch.linalg.matrix_norm(wide, keepdim=True).add_(1e-12)
    for _ in range(5):
        gram = wide @ wide.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        wide = torch.baddbmm(wide, polynomial, wide, beta=3.4445)
    return wide


def _stacks(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Group matrices of similar height, and give their elements' indices in one flat vector.

    Each matrix is transposed to be wide if need be, and padded with the index just past the
    vector's end. The value there is zero, which changes no singular value.
    """
    sizes = [matrix.numel() for matrix in matrices]
    flat = torch.arange(sum(sizes)).split(sizes)
    shaped = (part.view(len(matrix), -1) for part, matrix in zip(flat, matrices, strict=True))
    wide = sorted((part.T if len(part) > part.shape[1] else part for part in shaped), key=len)
    stacks = []
    for _, alike in groupby(wide, lambda part: max(15, len(part) - 1).bit_length()):
        group = list(alike)
        rows, columns = (max(part.shape[axis] for part in group) for axis in (0, 1))
        margins = [(0, columns - part.shape[1], 0, rows - len(part)) for part in group]
        padded = [F.pad(p, m, value=sum(sizes)) for p, m in zip(group, margins, strict=True)]
        stacks.append(torch.stack(padded))
    return stacks


class Optimizer:
    """Muon for weight matrices and convolution kernels, Adam for everything else.

    ``torch.optim.Muon`` does not accept convolution kernels, and always uses bfloat16, which is
    slow on most CPUs. The matrices are processed in a few stacks, since one at a time a GPU would
    spend most of its time launching small products.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], *, bfloat16: bool = False) -> None:
        self._precision = torch.bfloat16 if bfloat16 else torch.float32
        self._matrices: list[Tensor] = []
        others: list[Tensor] = []
        for parameter in (one for one in parameters if one.requires_grad):
            is_matrix = parameter.ndim > 1 and len(parameter) > 3 and not parameter.is_complex()
            (self._matrices if is_matrix else others).append(parameter)
        real = not any(one.is_complex() for one in others)
        self._adam = torch.optim.Adam([{"params": others}], betas=(0.9, 0.98), fused=real)
        self._momentum = torch.empty(0)
        if not self._matrices:
            return
        device = self._matrices[0].device
        stacks = _stacks(self._matrices)
        self._stacks = [stack.to(device) for stack in stacks]
        # This scale gives the step the size of a typical Adam step.
        scales = [0.2 * max(len(m), m[0].numel()) ** 0.5 for m in self._matrices]
        sizes = torch.tensor([matrix.numel() for matrix in self._matrices])
        self._scale = torch.tensor(scales).repeat_interleave(sizes).to(device)
        # A gather is one kernel launch. A deterministic scatter would sort at every step.
        places = torch.cat([stack.flatten() for stack in stacks])
        self._unstack = places.argsort()[: len(self._scale)].to(device)
        self._momentum, self._zero = torch.zeros_like(self._scale), self._scale.new_zeros(1)

    def _shaped(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([matrix.numel() for matrix in self._matrices])
        return [part.view(m.shape) for part, m in zip(parts, self._matrices, strict=True)]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Move the parameters against their gradients."""
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        if not self._matrices:
            return
        gradients = (torch.zeros_like(m) if m.grad is None else m.grad for m in self._matrices)
        ahead = torch.cat([*(one.flatten() for one in gradients), self._zero])
        self._momentum.lerp_(ahead[:-1], 1 - _MOMENTUM)
        ahead[:-1].lerp_(self._momentum, _MOMENTUM)
        ahead = ahead.to(self._precision)
        stacked = torch.cat([orthogonalise(ahead[stack]).flatten() for stack in self._stacks])
        torch._foreach_mul_(self._matrices, 1 - learning_rate * _WEIGHT_DECAY)
        directions = self._shaped(stacked[self._unstack] * self._scale)
        torch._foreach_sub_(self._matrices, directions, alpha=learning_rate)

    def state(self) -> dict[str, Tensor]:
        """Give the running averages, for a checkpoint."""
        adam = self._adam.state_dict()["state"]
        state = {f"adam.{i}.{name}": value for i in adam for name, value in adam[i].items()}
        return state | {f"muon.{i}": m.clone() for i, m in enumerate(self._shaped(self._momentum))}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Continue from the output of ``state``."""
        adam: dict[int, dict[str, Tensor]] = {}
        momenta = self._shaped(self._momentum)
        for key, value in state.items():
            kind, index, *name = key.split(".")
            if kind == "muon":
                momenta[int(index)].copy_(value)
            else:
                adam.setdefault(int(index), {})[name[0]] = value
        self._adam.load_state_dict(self._adam.state_dict() | {"state": adam})


class OwnOptimizer:
    """The ``torch.optim.Optimizer`` that ``optimizer`` names, with the methods of ``Optimizer``."""

    def __init__(self, parameters: Iterable[nn.Parameter], options: Options, rate: float) -> None:
        code = OwnCode("optimizer", {**options, "lr": rate})
        self._optimizer = code.call([one for one in parameters if one.requires_grad])
        if not isinstance(self._optimizer, torch.optim.Optimizer):
            raise ConfigError(f"{code.label}: must give a torch.optim.Optimizer.")
        # A group that was given another rate keeps its ratio to the schedule's.
        self._ratios = [float(group["lr"]) / rate for group in self._optimizer.param_groups]

    def step(self, learning_rate: float) -> None:
        """Move the parameters against their gradients."""
        for group, ratio in zip(self._optimizer.param_groups, self._ratios, strict=True):
            group["lr"] = ratio * learning_rate
        self._optimizer.step()

    def state(self) -> dict[str, Tensor]:
        """Give its state without pickle: the tensors, and JSON that says where they belong."""
        tensors: dict[str, Tensor] = {}

        def set_aside(value: Tensor) -> dict[str, str]:
            tensors[name := str(len(tensors))] = value.clone()
            return {"tensor": name}

        layout = json.dumps(self._optimizer.state_dict(), default=set_aside).encode()
        return tensors | {"layout": torch.tensor(list(layout), dtype=torch.uint8)}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Continue from the output of ``state``."""

        def put_back(found: dict[str, Any]) -> object:
            if found.keys() == {"tensor"}:
                return state[found["tensor"]]
            return {int(key) if key.isdigit() else key: value for key, value in found.items()}

        layout = bytes(state["layout"].tolist())
        self._optimizer.load_state_dict(json.loads(layout, object_hook=put_back))
