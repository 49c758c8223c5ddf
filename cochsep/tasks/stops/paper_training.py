"""Fit the 2003 paper's system to labelled recordings and noises."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.corpora.check import LONGEST_S
from cochsep.corpora.noisy import Utterance
from cochsep.corpora.rooms import reverberate
from cochsep.formats.labels import stops_of
from cochsep.runtime.compute import true_float32
from cochsep.runtime.progress import progress
from cochsep.svm.grid_search import evenly_spread
from cochsep.tasks.stops.fitting import TIMED_UTTERANCES, Heard, fit_onset_model, listen
from cochsep.tasks.stops.paper_model import OnsetModel


def train_onsets(
    model: OnsetModel,
    utterances: Sequence[Utterance],
    noises: Mapping[str, Tensor],
    rooms: Sequence[Tensor],
) -> dict[str, Any]:
    """Fit the model in place, and give the fitted values for its card."""

    def speech(voiced: bool) -> Iterator[Heard]:
        chosen = evenly_spread(len(utterances), None if voiced else TIMED_UTTERANCES).tolist()
        for index in progress(chosen, "Measuring stops" if voiced else "Timing onsets"):
            waveform, phones = utterances[index].read()
            waveform = reverberate(waveform, rooms[index % len(rooms)]) if rooms else waveform
            yield listen(model, waveform, stops_of(phones), voiced=voiced)

    pieces = [piece for noise in noises.values() for piece in noise.split(LONGEST_S * SAMPLE_RATE)]
    heard = (
        listen(model, piece, [], voiced=False) for piece in progress(pieces, "Measuring noise")
    )
    with torch.no_grad(), true_float32(model.bank.taps.device):
        return fit_onset_model(model, speech(False), speech(True), heard)
