"""The refiner's conditioning input, made from the grouping network's output."""

import torch
from torch import Tensor

from cochsep.network.cues import Cues
from cochsep.network.refiner_cues import Conditioning
from cochsep.tasks.talkers.grouping import Grouping
from cochsep.tasks.talkers.streams import pitch_belief

CONDITIONING_SIZE = 3


def talker_conditioning(cues: Cues, output: Grouping, pitch_hz: Tensor) -> Conditioning:
    """Give each talker's pitch, and three values for each unit.

    The first is the talker's log odds, which are near 0 where it is unclear whose stream is whose.
    The second is the log odds of the stream that is more likely this talker's, and the third is the
    confidence of that choice.
    """
    streams = output.streams * torch.where(output.order < 0, -1, 1)[..., None]
    odds = 2 * (torch.stack([output.talkers, streams], -2) / 4).tanh()
    sure = (2 * output.order.abs() - 1)[..., None, None].expand_as(odds[:, :, :1])
    units = torch.stack([torch.cat([own, sure], -2) for own in (odds, -odds)], 1)
    belief = pitch_belief(pitch_hz) * (pitch_hz > 0)[..., None]
    return Conditioning(units, cues.finer(belief))
