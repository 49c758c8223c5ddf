"""A model whose outputs are known in advance, and that takes no time."""

import torch.nn.functional as F

from cochsep import Separator
from cochsep.auditory.frames import frame_count, frame_sums, hop_sums
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation


class Shares(Model):
    """Two talkers who get a half and a quarter of the input, and masks that show its energy."""

    source_names = extracted_names = ("talker1", "talker2")
    has_decisions = True

    def __init__(self):
        super().__init__(GammatoneBank(4))
        self.batches = []

    def parts(self):
        return {}

    def forward(self, waveform, lengths, pitch_hz):
        self.batches.append(lengths.tolist())
        energy = frame_sums(hop_sums(waveform.square()))
        mask = (energy / (1 + energy))[:, None].expand(-1, 4, -1)
        pitch = (energy > 0.1)[:, None] * energy.new_tensor([[100.0], [250.0]])
        assert pitch.shape[-1] == frame_count(waveform.shape[1])
        return Separation(
            {"talker1": waveform / 2, "talker2": waveform / 4},
            {"talker1": mask, "talker2": mask / 2},
            pitch_hz=pitch if pitch_hz is None else pitch_hz,
            decisions={"talker1": mask - 0.5},
            voices=F.pad(lengths[:, None, None], (0, 0, 0, 1)),
        )


def separator_of(model, chunk_s=None):
    return Separator(model, {"id": "shares", "settings": {"task": "talkers"}}, chunk_s)
