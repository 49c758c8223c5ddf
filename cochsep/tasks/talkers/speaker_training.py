"""What the voice network is taught: where speech is, and who is speaking."""

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.tasks.talkers.speaker_embedding import SpeakerFrames
from cochsep.tasks.talkers.speaker_examples import NOISE_ROWS, UNKNOWN

_PIECES = 4
_SHARPNESS, _MARGIN = 16.0, 0.15


def voice_loss(output: SpeakerFrames, speaking: Tensor) -> dict[str, Tensor]:
    """Teach where speech is, and to pick out a person's other turn among those of their group.

    ``turns`` does that from a whole turn, by a margin. ``pieces`` does it from half a second, which
    makes the length of a sum of traits say how sure it is.
    """
    groups, rows, frames = speaking.shape
    people = (rows - NOISE_ROWS) // 2
    traits = output.traits.view(groups, rows, frames, -1)[:, :-NOISE_ROWS]
    pieces = torch.stack([piece.sum(2) for piece in traits.tensor_split(_PIECES, 2)], 1)
    pieces = pieces.unflatten(2, (2, people))
    voices = F.normalize(pieces.sum(1, keepdim=True), dim=-1)
    others, same = voices.flip(2).mT, torch.eye(people, device=speaking.device)

    def choice(scores: Tensor) -> Tensor:
        return -scores.log_softmax(-1).diagonal(0, -2, -1).mean()

    labels = speaking.flatten(0, 1)
    sure = (labels != UNKNOWN).float()
    return {
        "speech": 4 * F.binary_cross_entropy_with_logits(output.speech, labels * sure, sure),
        "turns": choice(_SHARPNESS * (voices @ others - _MARGIN * same)),
        "pieces": choice(pieces @ others),
    }
