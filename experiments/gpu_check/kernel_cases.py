"""Awkward inputs for each Triton kernel: at full size for a GPU, and tiny for the interpreter."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from cochsep.auditory.band_levels import BandLevels, fused_levels
from cochsep.auditory.frames import frame_count
from cochsep.auditory.gammatone import GammatoneBank, erb_spaced_hz
from cochsep.auditory.periphery import fused_powers
from cochsep.features.pitch_based import fused_measures
from cochsep.network.layers import Stack, fused_layer, fused_taps
from cochsep.pitch.viterbi import best_path
from cochsep.runtime.compute import Fused, seeded, true_float32

Cases = Iterator[tuple[Fused, list]]
_ROUNDING = 1e-4  # Of a result's typical size. Sums of a few hundred products stay well within it.


def _viterbi(full_size: bool) -> Cases:
    changes = torch.tensor([[0.6, 0.4, 0.0], [0.2, 0.5, 0.3], [0.1, 0.2, 0.7]]).log()
    for bins in (6, 64) if full_size else (3, 4):
        two, moves = torch.randn(2, 12, bins, bins), -torch.randn(2, 11, bins, bins).abs()
        moves[moves < -1.5] = -torch.inf
        scores = 4 * torch.randn(2, 12) + 2, 3 * torch.randn(2, 12, bins), two + two.mT
        # Paths must pass through no pitch, one and two.
        scores[0][:, 1], scores[1][:, 5, 0], scores[2][:, 9, 0, 1] = 50, 50, 50
        yield best_path, [*scores, moves, changes]


def _band_levels(full_size: bool) -> Cases:
    """Several stretches, a row that ends early, and a last hop and lanes that are not full."""
    samples = 40_037 if full_size else 357
    bank = BandLevels(erb_spaced_hz(64, 50, 8000) if full_size else erb_spaced_hz(2, 4000, 7000))
    lengths = torch.tensor([samples, samples // 2, samples])
    yield fused_levels, [torch.randn(3, samples), lengths, bank]


def _pitch(full_size: bool) -> Cases:
    """Channels with no crossing to many, a silent gap, the extreme lags, and frames with none."""
    samples = 16_037 if full_size else 837
    signals = GammatoneBank(4, 20, 5000)(torch.randn(samples))
    signals[0] += 1
    signals[2, 150:600] *= 1e-8
    lag = torch.randint(1, 240, (4, frame_count(samples)))
    lag[1, 2], lag[1, 3], lag[3, 4] = 1, 239, 0
    yield fused_measures, [signals, lag]


def _powers(full_size: bool) -> Cases:
    """Blocks with gaps between them, at each rate, of which one ends early."""
    for stride in (1, 2, 4):
        samples = (19 if full_size else 2) * 160 // stride
        valid = (torch.arange(samples) < torch.tensor([[samples], [samples // 3]])).float()
        yield fused_powers, [torch.randn(8, 2, samples + 7)[..., 7:].transpose(0, 1), valid, stride]


def _layers(full_size: bool) -> Cases:
    """Padding, dilation, and a width that is no power of two."""
    for width, places in ((16, 320), (32, 40)) if full_size else ((12, 15), (32, 3)):
        stack, frames = Stack(width, (2,)).eval(), 151 if full_size else 9
        for values in (*stack.norms[0].parameters(), *stack.norms[0].buffers()):
            values.data = (torch.rand(values.shape) + 0.5).to(values.dtype)
        valid = (torch.arange(frames) < torch.tensor([[frames], [5]])).float()
        state, layer = torch.randn(2, frames, places, width), (*stack.norms, *stack.convolutions)
        yield fused_layer, [state, valid if width < 32 else None, *layer]


def _frame_taps(full_size: bool) -> Cases:
    """Padding, and a step that reaches past both ends."""
    frames, norm = 301 if full_size else 5, nn.LayerNorm(96)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    valid = (torch.arange(frames) < torch.tensor([[frames], [4]])).float()
    yield fused_taps, [torch.randn(2, frames, 2, 96), valid, norm, 3]


KERNEL_CASES: dict[str, Callable[[bool], Cases]] = {
    "Viterbi": _viterbi,
    "band levels": _band_levels,
    "pitch features": _pitch,
    "powers": _powers,
    "network layer": _layers,
    "frame layer": _frame_taps,
}


def _error(found: Tensor, expected: Tensor) -> float:
    if not expected.is_floating_point():  # Two pitches come in either order.
        found, expected = found.sort(-1).values.float(), expected.sort(-1).values.float()
    error = (found - expected).abs().max() / expected.square().mean().sqrt()
    return float(error.nan_to_num(torch.inf)) / _ROUNDING


@torch.no_grad()
def kernel_errors(device: str) -> Iterator[tuple[str, float]]:
    """Give each kernel's largest difference from torch on the CPU. Up to 1 is rounding."""
    with ExitStack() as stack:
        stack.enter_context(true_float32(torch.device(device)))
        if device == "cpu":  # The interpreter takes half a second for a hop.
            short = {"_STRETCH_HOPS": 2, "_WARM_UP_HOPS": 1}
            stack.enter_context(patch.multiple("cochsep.auditory.band_levels_kernel", **short))
        for name, make in KERNEL_CASES.items():
            with seeded(0):
                cases = list(make(device != "cpu"))
            errors = []
            for fused, arguments in cases:
                expected = fused.plain(*arguments)
                moved = [
                    a.to(device) if isinstance(a, Tensor | nn.Module) else a for a in arguments
                ]
                pairs = zip(*map(tree_leaves, (fused.launch(*moved), expected)), strict=True)
                errors += [_error(found.cpu(), right) for found, right in pairs]
            yield name, max(errors)
