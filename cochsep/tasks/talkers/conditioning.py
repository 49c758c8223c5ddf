"""What the grouping tells the refiner."""

import torch
from torch import Tensor

from cochsep.network.cues import Cues
from cochsep.network.refiner_cues import Conditioning
from cochsep.tasks.talkers.grouping import Grouping
from cochsep.tasks.talkers.streams import pitch_belief

CONDITIONING_SIZE = 3


def talker_conditioning(cues: Cues, output: Grouping, pitch_hz: Tensor) -> Conditioning:
    """Give each talker's odds in each unit, and the talker's pitch.

    Where the order of the streams is unsure, so are those odds. The odds of the likelier stream
    come too, with how sure its choice is.
    """
    streams = output.streams * torch.where(output.order < 0, -1, 1)[..., None]
    odds = 2 * (torch.stack([output.talkers, streams], -2) / 4).tanh()
    sure = (2 * output.order.abs() - 1)[..., None, None].expand_as(odds[:, :, :1])
    units = torch.stack([torch.cat([own, sure], -2) for own in (odds, -odds)], 1)
    belief = pitch_belief(pitch_hz) * (pitch_hz > 0)[..., None]
    return Conditioning(units, cues.finer(belief))
