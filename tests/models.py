"""A model whose outputs are known in advance, and that takes no time."""

from dataclasses import replace

import torch

from cochsep import Separator
from cochsep.auditory.frames import frame_count, frame_sums, hop_sums
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.inference.model import Model
from cochsep.inference.second_pass import SecondPass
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
            notes={"lengths": lengths},
        )


class Census(SecondPass):
    """Counts ten times the peak of the first track as talkers, who share that track equally."""

    def __init__(self):
        self._peaks = []

    def note(self, piece):
        self._peaks.append(piece.sources["talker1"].max())

    def revise(self, pieces):
        count = (10 * torch.stack(self._peaks).max()).round().long()
        names = [f"talker{number + 1}" for number in range(count)]
        for piece in pieces:
            whole = piece.sources["talker1"] + piece.sources["talker2"]
            yield replace(
                piece,
                sources=piece.sources | dict.fromkeys(names, whole / count),
                masks=dict.fromkeys(names, piece.masks["talker1"]),
                pitch_hz=piece.pitch_hz[:1] * torch.arange(1, count + 1)[:, None],
                speaking=dict.fromkeys(names, piece.pitch_hz[0] > 0),
                findings={"talkers": count},
            )


class Crowd(Shares):
    """A recording whose peak is 0.2 n has n talkers."""

    optional_names = tuple(f"talker{number}" for number in range(3, 9))
    has_turns = True

    def second_pass(self, sample_rate):
        return Census()


class Stereo(Shares):
    """Its speech is half of each audio channel, and its other source a quarter of their mean."""

    source_names, extracted_names, full_band_names = ("speech", "stops"), ("speech",), ("speech",)
    hears_channels = True

    def forward(self, waveform, lengths, pitch_hz):
        assert waveform.ndim == 3
        result = super().forward(waveform.mean(1), lengths, pitch_hz)
        sources = {"speech": waveform / 2, "stops": result.sources["talker2"]}
        return replace(result, sources=sources, masks={"speech": result.masks["talker1"]})


def separator_of(model, chunk_s=None):
    return Separator(model, {"id": "shares", "settings": {"task": "talkers"}}, chunk_s)
