"""The layers that the networks are made of.

Tensors are ``(batch, frames, places, width)``. A *place* is a position on the frequency or pitch
axis, and the *width* is the number of features there.
"""

from collections.abc import Mapping
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.runtime.compute import Fused, product

_SUMMARY_WIDTH = 6


def padding_gains(valid_frames: Tensor | None) -> Tensor | None:
    """Give 1 for valid frames and 0 for padding, or None if there is no padding.

    Only a CPU checks for that, since a GPU would have to wait for the answer.
    """
    if valid_frames is None or (valid_frames.device.type == "cpu" and valid_frames.all()):
        return None
    return valid_frames.float()


class Linear(nn.Linear):
    """``nn.Linear``, computed by the faster ``product``."""

    def forward(self, input: Tensor) -> Tensor:
        return product(input, self.weight.T, self.bias)


def _residual_layer(
    state: Tensor, valid: Tensor | None, norm: nn.Module, convolution: nn.Module
) -> Tensor:
    """Normalise, rectify and convolve the state, and add the result to it."""
    active = norm(state.permute(0, 3, 1, 2))
    if valid is not None:
        # Padding must be zero, so that a recording gives the same result as it does alone.
        active.mul_(valid[:, None, :, None])
    change: Tensor = convolution(active.relu_()).permute(0, 2, 3, 1)
    return change.add_(state)


fused_layer = Fused(_residual_layer, "cochsep.network.layers_kernel.residual_layer", batched=2)


class Stack(nn.Module):
    """Residual 3 by 3 convolutions over time and place.

    ``layers`` is their number, or each one's dilation in time.
    """

    def __init__(self, width: int, layers: int | tuple[int, ...]) -> None:
        super().__init__()
        steps = [(step, 1) for step in ((1,) * layers if isinstance(layers, int) else layers)]
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for _ in steps)
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, 1, s, s) for s in steps)
        self.keeps_statistics = False

    def train(self, mode: bool = True) -> Self:
        """Set the mode. With ``keeps_statistics``, batch norms always use their stored ones."""
        super().train(mode)
        self.norms.train(mode and not self.keeps_statistics)
        return self

    def forward(self, state: Tensor, valid: Tensor | None) -> Tensor:
        # The fused kernel neither updates the norm's statistics nor has a backward pass.
        layer = _residual_layer if self.training or torch.is_grad_enabled() else fused_layer
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            state = layer(state, valid, norm, convolution)
        return state


def _frame_taps(state: Tensor, valid: Tensor | None, norm: nn.Module, step: int) -> Tensor:
    """Normalise and activate the state, and join each frame with those ``step`` frames away."""
    active = F.gelu(norm(state))
    if valid is not None:
        active.mul_(valid[..., None, None])
    wide = F.pad(active, (0, 0, 0, 0, step, step))
    return torch.cat([wide[:, : -2 * step], active, wide[:, 2 * step :]], -1)


fused_taps = Fused(_frame_taps, "cochsep.network.layers_kernel.frame_taps", batched=2)


class FrameStack(nn.Module):
    """Residual dilated convolutions over time, as matrix products, which CPUs run fastest."""

    def __init__(self, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.dilations = dilations
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in dilations)
        self.kernels = nn.ModuleList(Linear(3 * width, width) for _ in dilations)

    def forward(self, state: Tensor, valid: Tensor | None) -> Tensor:
        taps = _frame_taps if torch.is_grad_enabled() else fused_taps
        for norm, kernel, step in zip(self.norms, self.kernels, self.dilations, strict=True):
            state = state + kernel(taps(state, valid, norm, step))
        return state


class Gather(nn.Module):
    """Summarise all the places of a frame as one vector."""

    def __init__(self, width: int, places: int, frame_width: int) -> None:
        super().__init__()
        self.narrow = Linear(width, _SUMMARY_WIDTH)
        self.mix = Linear(places * _SUMMARY_WIDTH, frame_width)

    def forward(self, state: Tensor) -> Tensor:
        # With so few outputs, BLAS is twice as fast when the weights are on the left.
        narrow = torch.addmm(self.narrow.bias[:, None], self.narrow.weight, state.flatten(0, 2).T)
        summary: Tensor = self.mix(F.silu(narrow).T.reshape(*state.shape[:2], 1, -1))
        return summary


class Spread(nn.Module):
    """Project a frame's vector back onto every place."""

    def __init__(self, width: int, places: int, frame_width: int) -> None:
        super().__init__()
        self.shared = Linear(frame_width, width)
        self.mix = Linear(frame_width, places * _SUMMARY_WIDTH)
        self.widen = Linear(_SUMMARY_WIDTH, width, bias=False)

    def forward(self, frame: Tensor) -> Tensor:
        frame = F.layer_norm(frame, frame.shape[-1:])
        placed = self.mix(frame[:, :, 0]).unflatten(-1, (-1, _SUMMARY_WIDTH))
        spread: Tensor = self.widen(placed).add_(self.shared(frame))
        return spread


def halved(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give a network's state as it is stored: matrices in float16, and vectors unchanged."""
    return {name: value.half() if value.ndim > 1 else value for name, value in state.items()}
