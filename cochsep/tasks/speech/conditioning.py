"""What the auditory network tells the denoiser's refiner."""

import torch

from cochsep.network.cues import Cues
from cochsep.network.network import NetworkOutput
from cochsep.network.refiner_cues import Conditioning
from cochsep.tasks.speech.manners import NOISY_MANNERS, SILENT_MANNERS

CONDITIONING_SIZE = 3


def speech_conditioning(cues: Cues, output: NetworkOutput) -> Conditioning:
    """Give the voiced mask, the odds that speech leads, how much like a consonant each frame
    sounds, and the belief about the pitch.
    """
    voiced, leads = output.dominance.unbind(-1)
    manner = output.events[..., 1:].softmax(-1)
    consonant = manner[..., NOISY_MANNERS].sum(-1) - manner[..., SILENT_MANNERS].sum(-1)
    units = [
        2 * voiced.sigmoid() - 1,
        2 * (leads / 6).tanh(),
        consonant[..., None].expand_as(leads),
    ]
    belief = (2 * output.salience).softmax(-1) * (1 - output.pitch_count[..., :1].exp())
    return Conditioning(torch.stack(units, -2)[:, None], cues.finer(belief)[:, None])
