"""A model that is ready to take recordings, from Python or from files."""

from collections.abc import Mapping
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cochsep.inference.arguments import (
    as_tensor,
    checked_audio,
    checked_pitch,
    checked_rate,
    frames_of,
)
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation, stack_results
from cochsep.inference.streaming import separate_each
from cochsep.runtime.precision import usual_defaults


class Runner:
    """What a ``Separator`` and a ``FeatureExtractor`` share.

    Attributes:
        identity: The ``task``, the ``model_id``, and anything else that tells its results from
            another runner's. An output folder is bound to it.
    """

    def __init__(self, model: Model, identity: Mapping[str, Any], chunk_s: float | None) -> None:
        self.model, self.identity = model, identity
        self.chunking = model.chunking(chunk_s)
        self.chunk_s = self.chunking.chunk_s

    @property
    def device(self) -> torch.device:
        """Where the model and its results are."""
        return self.model.device

    @usual_defaults()
    def run(
        self,
        waveform: Tensor | ArrayLike,
        sample_rate: int,
        lengths: Tensor | ArrayLike | None,
        pitch_hz: Tensor | ArrayLike | None,
        channels: bool = False,
    ) -> tuple[Separation, Tensor]:
        """Give a batch's result, and its waveform as float32 with zeros in the padding.

        See ``Separator.__call__`` for the arguments.
        """
        rate = checked_rate(sample_rate)
        audio, sizes, shape = checked_audio(as_tensor(waveform).to(self.device), lengths, channels)
        samples, frames = audio.shape[-1], frames_of(audio.shape[-1], rate)
        given = None if pitch_hz is None else [*checked_pitch(pitch_hz, shape, frames).to(audio)]
        rows = [audio[row, ..., :size] for row, size in enumerate(sizes.tolist())]
        results = separate_each(self.model, rows, rate, given, self.chunking)
        mixture = audio.reshape(*shape, *audio.shape[1:])
        return stack_results(results, shape, samples, frames), mixture
