"""Losses that several networks share, and the user's own."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.errors import ConfigError
from cochsep.network.cues import PITCH_BINS, hz_to_bin
from cochsep.network.network import NetworkOutput
from cochsep.settings.own_code import Options
from cochsep.store.own_code import OwnCode


def weighted_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Give the weighted mean of binary cross-entropies."""
    loss = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return loss / weight.sum().clamp_min(1e-12)


def pitch_loss(output: NetworkOutput, pitch_hz: Tensor) -> Tensor:
    """Add the cross-entropies of salience and pitch count, given ``(batch, talkers, frames)``."""
    bins = torch.arange(PITCH_BINS, device=pitch_hz.device)
    peaks = torch.exp(-(hz_to_bin(pitch_hz)[..., None] - bins).square()).amax(1)
    salience = F.binary_cross_entropy_with_logits(output.salience, peaks)
    # With the frames flattened, CUDA sums this loss in a fixed order, so training repeats.
    counts = F.nll_loss(output.pitch_count.flatten(0, 1), (pitch_hz > 0).sum(1).flatten())
    return 8 * salience + counts


class OwnLoss:
    """The function or class that ``loss`` names. It compares estimates with their targets."""

    def __init__(self, options: Options) -> None:
        code = OwnCode("loss", options)
        self._label, self._function = code.label, code.as_function(2)

    def __call__(self, estimates: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Give the mean of the user's loss, or of each term if it returns a dictionary."""
        if isinstance(self._function, nn.Module):
            self._function.to(estimates.device)
        result = self._function(estimates, targets)
        terms = result if isinstance(result, Mapping) else {"own": result}
        if not terms or not all(isinstance(term, Tensor) for term in terms.values()):
            raise ConfigError(f"{self._label}: must give a tensor, or a dictionary of tensors.")
        if estimates.requires_grad and not any(term.requires_grad for term in terms.values()):
            raise ConfigError(f"{self._label}: gives no gradient, so nothing would be learned.")
        return {str(name): term.float().mean() for name, term in terms.items()}
