"""What the voice network is taught: where speech is, and who is speaking."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.tasks.talkers.speaker_embedding import VoiceNetwork
from cochsep.tasks.talkers.speaker_examples import NOISE_ROWS, SPEEDS, UNKNOWN

_PIECES = 4
_SHARPNESS, _MARGIN = 24.0, 0.15


class Guesses(NamedTuple):
    """All start with the axis of a batch's groups."""

    speech: Tensor
    """Log odds, ``(groups, rows, frames)``."""
    pieces: Tensor
    """The summed traits of each quarter of a turn: ``(groups, 4, 2, people, traits)``."""
    cosines: Tensor
    """Between each turn and each class: ``(groups, 2, people, classes)``."""


class VoiceClassifier(nn.Module):
    """The network, and a voice for each training speaker at each speed, which is not stored."""

    def __init__(self, network: VoiceNetwork, speakers: int) -> None:
        super().__init__()
        self.network, self._classes = network, speakers * len(SPEEDS)
        # It is flat so that the optimiser gives it to Adam, which suits rows that are seldom used.
        centres = 0.03 * torch.randn(self._classes * network.traits)
        self.centres = nn.Parameter(centres.to(network.bands.device))

    def forward(self, powers: Tensor) -> Guesses:
        """Run on ``(groups, rows, frames, bands)``."""
        speech, traits = (
            part.unflatten(0, powers.shape[:2]) for part in self.network(powers.flatten(0, 1))
        )
        pieces = traits.unflatten(2, (_PIECES, -1)).sum(3)[:, :-NOISE_ROWS].transpose(1, 2)
        pieces = pieces.unflatten(2, (2, -1))
        centres = self.centres.view(self._classes, -1)
        cosines = F.linear(F.normalize(pieces.sum(1), dim=-1), centres) / centres.norm(dim=-1)
        return Guesses(speech, pieces, cosines)


def voice_loss(output: Guesses, labels: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
    """Give the loss's terms.

    ``classes`` is an additive-margin softmax over all training speakers (Wang et al., 2018).
    ``turns`` picks each person's other turn within the group, and ``pieces`` does so from half a
    second, which makes the length of a sum of traits say how sure it is. Held-out people have no
    classes, so they are scored by the other terms.
    """
    speaking, classes = labels
    voices = F.normalize(output.pieces.sum(1, keepdim=True), dim=-1)
    others, same = voices.flip(2).mT, torch.eye(classes.shape[1], device=classes.device)

    def choice(scores: Tensor) -> Tensor:
        return -scores.log_softmax(-1).diagonal(0, -2, -1).mean()

    classes, cosines = classes.repeat(1, 2).view(-1, 1), output.cosines.flatten(0, 2)
    margins = torch.full_like(cosines[:, :1], -_MARGIN)
    scores = _SHARPNESS * cosines.scatter_add(1, classes.clamp_min(0), margins)
    named = F.cross_entropy(scores, classes[:, 0], ignore_index=UNKNOWN, reduction="none")
    sure = (speaking != UNKNOWN).float()
    return {
        "speech": 4 * F.binary_cross_entropy_with_logits(output.speech, speaking * sure, sure),
        "classes": 0.5 * named.mean(),
        "turns": 0.5 * choice(_SHARPNESS * (voices @ others - _MARGIN * same)),
        "pieces": choice(output.pieces @ others),
    }
