"""The refiner's conditioning input, made from the auditory network's output."""

import torch

from cochsep.network.cues import Cues
from cochsep.network.network import NetworkOutput
from cochsep.network.refiner_cues import Conditioning
from cochsep.tasks.speech.manners import Sounds

CONDITIONING_SIZE = 3


def speech_conditioning(cues: Cues, output: NetworkOutput) -> Conditioning:
    """Give the probability of each pitch, and three values for each unit.

    They are the voiced mask, the log odds that speech is stronger than noise, and a score that is
    high in stops and fricatives and low in closures and pauses.
    """
    voiced, leads = output.dominance.unbind(-1)
    sounds = Sounds.of(output.events)
    consonant = sounds.release + sounds.fricative - sounds.silent
    units = [
        2 * voiced.sigmoid() - 1,
        2 * (leads / 6).tanh(),
        consonant[..., None].expand_as(leads),
    ]
    belief = (2 * output.salience).softmax(-1) * (1 - output.pitch_count[..., :1].exp())
    return Conditioning(torch.stack(units, -2)[:, None], cues.finer(belief)[:, None])
