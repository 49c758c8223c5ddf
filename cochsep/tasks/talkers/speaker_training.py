"""The voice network's loss, for speech detection and speaker embeddings."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cochsep.tasks.talkers.speaker_embedding import SpeakerFrames, VoiceNetwork
from cochsep.tasks.talkers.speaker_examples import NOISE_ROWS, SPEEDS, UNKNOWN, Labels
from cochsep.tasks.talkers.track_cues import SYLLABLE_FRAMES

_PIECES = 4
_SHARPNESS, _MARGIN = 16.0, 0.15
_NAMING_SHARPNESS = 24.0


class Named(NamedTuple):
    """The network's output, and each turn's cosine similarity with each training speaker."""

    frames: SpeakerFrames
    cosines: Tensor
    """``(rows, people)``."""


class VoiceClassifier(nn.Module):
    """The voice network, with a class vector for each speaker and speed. Only training uses it."""

    def __init__(self, network: VoiceNetwork, speakers: int, size: int) -> None:
        super().__init__()
        self.network = network
        # Flat, so that the optimizer (Muon) does not orthogonalise it as a weight matrix.
        self.voices = nn.Parameter(0.03 * torch.randn(speakers * len(SPEEDS) * size))

    def forward(self, powers: Tensor) -> Named:
        """See ``VoiceNetwork``."""
        frames = self.network(powers)
        turns = F.normalize(frames.embedding.sum(1), dim=-1)
        return Named(frames, turns @ F.normalize(self.voices.view(-1, turns.shape[1]), dim=-1).T)


def _naming_loss(cosines: Tensor, people: Tensor) -> Tensor:
    """Give the additive-margin softmax (Wang et al., 2018) of the turns of known people."""
    known, wanted = people != UNKNOWN, people.clamp_min(0)
    margins = torch.zeros_like(cosines).scatter_(1, wanted[:, None], _MARGIN)
    errors = F.cross_entropy(_NAMING_SHARPNESS * (cosines - margins), wanted, reduction="none")
    return (errors * known).mean()


def voice_loss(output: Named, labels: Labels) -> dict[str, Tensor]:
    """Give two losses of speech detection, and three of the speaker embeddings.

    ``speech`` judges every frame. ``false`` judges only the syllable of each noise that sounds most
    like speech, since one false syllable can add a person to a recording.

    ``names`` classifies each turn among all training speakers. ``turns`` matches each turn to the
    same speaker's other turn within the group, with a margin. ``pieces`` does so from 0.4 s and
    without normalising, which makes an embedding's length express its certainty.
    """
    groups, rows, frames = labels.speaking.shape
    embedding = output.frames.embedding.view(groups, rows, frames, -1)[:, :-NOISE_ROWS]
    pieces = torch.stack([piece.sum(2) for piece in embedding.tensor_split(_PIECES, 2)], 1)
    pieces = pieces.unflatten(2, (2, -1))
    voices = F.normalize(pieces.sum(1, keepdim=True), dim=-1)
    others, same = voices.flip(2).mT, torch.eye(voices.shape[3], device=voices.device)

    def choice(scores: Tensor) -> Tensor:
        return -scores.log_softmax(-1).diagonal(0, -2, -1).mean()

    speaking = labels.speaking.flatten(0, 1)
    sure = (speaking != UNKNOWN).float()
    cosines = output.cosines.view(groups, rows, -1)[:, :-NOISE_ROWS].flatten(0, 1)
    noises = output.frames.speech.view(groups, rows, frames)[:, -NOISE_ROWS:]
    return {
        "false": 2 * F.softplus(F.avg_pool1d(noises, SYLLABLE_FRAMES, 1).amax(-1)).mean(),
        "speech": 8
        * F.binary_cross_entropy_with_logits(output.frames.speech, speaking * sure, sure),
        "names": 0.7 * _naming_loss(cosines, labels.people.repeat(1, 2).flatten()),
        "turns": 0.5 * choice(_SHARPNESS * (voices @ others - _MARGIN * same)),
        "pieces": choice(pieces @ others),
    }
