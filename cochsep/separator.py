"""The Python entry point: a loaded model that takes waveforms at any rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, frame_count, frame_times_s, within
from cochsep.auditory.resampling import check_rate, resample, resampled_length, to_analysis_rate
from cochsep.compute import resolve_device, true_float32
from cochsep.errors import AudioError, ConfigError
from cochsep.settings import DEFAULT_TASK, TASKS, PitchSettings
from cochsep.settings.checks import require, require_choice
from cochsep.tasks.chunks import batch_samples, batches, pad_together, run_in_chunks
from cochsep.tasks.loading import load_model
from cochsep.tasks.model import Model
from cochsep.tasks.model_folder import PRETRAINED, read_model


@dataclass(frozen=True)
class Separation:
    """A result. Leading axes are the input's, and everything past a length is zero.

    Attributes:
        sources: Each extracted signal, and ``rest``: float32 ``(..., samples)`` at the input's
            rate and level. ``rest`` is the input minus all that was extracted.
        masks: For each extracted signal, float32 ``(..., channels, frames)``.
        center_hz: For each mask, ``(channels,)``.
        pitch_hz: ``(..., 2, frames)``, with 0 for none.
        times_s: The centre of each frame, ``(frames,)``.
        event_times_s: For ``stops``, the ``stop`` and ``candidate`` times: ascending
            ``(..., events)``, filled out with NaN where a recording has fewer than another.
    """

    sources: dict[str, Tensor]
    masks: dict[str, Tensor]
    center_hz: dict[str, Tensor]
    pitch_hz: Tensor
    times_s: Tensor
    event_times_s: dict[str, Tensor]

    @property
    def stop_times_s(self) -> Tensor:
        """The detected stops, for ``task=stops``."""
        return self.event_times_s["stop"]


class Separator:
    """Separate recordings with a trained model.

    Attributes:
        card: The model's ``model.json``: its id, settings, training data and scores.
        chunk_s: Longer recordings are analysed in pieces of this length, which bounds memory and
            does not change the result. The default is 30, or 12 for ``recipe=paper``.
        show_progress: Whether to report progress through a long recording, on standard error.
    """

    show_progress = False

    def __init__(self, model: Model, card: dict[str, Any], chunk_s: float | None = None) -> None:
        require(
            chunk_s is None or 0 < chunk_s < np.inf,
            "chunk_s",
            chunk_s,
            "a positive number of seconds",
        )
        self.model, self.card, self.chunk_s = model, card, chunk_s

    @classmethod
    def load(
        cls,
        task: str | None = None,
        model: str | Path | None = None,
        device: str | torch.device = "auto",
        *,
        chunk_s: float | None = None,
        pitch: PitchSettings | None = None,
    ) -> Self:
        """Load the folder ``model``, or else the bundled model of ``task`` (``unvoiced``).

        ``pitch`` replaces the tracker that the model was trained with.
        """
        if task is not None:
            require_choice("task", task, TASKS)
        target = resolve_device(device)
        stored = read_model(PRETRAINED / (task or DEFAULT_TASK) if model is None else Path(model))
        if task not in (None, stored.settings.task):
            raise ConfigError(f"{model}: is a model for task={stored.settings.task}, not {task}.")
        settings = stored.settings if pitch is None else replace(stored.settings, pitch=pitch)
        return cls(load_model(settings, stored.parts).to(target), stored.card, chunk_s)

    @property
    def device(self) -> torch.device:
        """Where the model and its results are."""
        return next(self.model.buffers()).device

    @property
    def source_names(self) -> tuple[str, ...]:
        """The keys of a result's ``sources``."""
        return (*self.model.source_names, "rest")

    def each(
        self,
        waveforms: Sequence[Tensor],
        sample_rate: int,
        *,
        pitch_hz: Sequence[Tensor] | None = None,
    ) -> list[Separation]:
        """Separate recordings ``(samples,)`` of different lengths in batches; unpad each result."""
        results: dict[int, Separation] = {}
        limit = batch_samples(self.device) * sample_rate // SAMPLE_RATE
        for batch in batches(range(len(waveforms)), lambda index: len(waveforms[index]), limit):
            lengths = [len(waveforms[index]) for index in batch]
            given = None if pitch_hz is None else pad_together([pitch_hz[index] for index in batch])
            padded = pad_together([waveforms[index] for index in batch])
            joint = self(padded, sample_rate, lengths=lengths, pitch_hz=given)
            for row, (index, samples) in enumerate(zip(batch, lengths, strict=True)):
                frames = frame_count(resampled_length(samples, sample_rate, SAMPLE_RATE))
                results[index] = Separation(
                    sources={name: source[row, :samples] for name, source in joint.sources.items()},
                    masks={name: mask[row, :, :frames] for name, mask in joint.masks.items()},
                    center_hz=joint.center_hz,
                    pitch_hz=joint.pitch_hz[row, :, :frames],
                    times_s=joint.times_s[:frames],
                    event_times_s={
                        n: t[row][~t[row].isnan()] for n, t in joint.event_times_s.items()
                    },
                )
        return [results[index] for index in range(len(waveforms))]

    @torch.no_grad()
    def __call__(
        self,
        waveform: Tensor | ArrayLike,
        sample_rate: int,
        *,
        lengths: Tensor | ArrayLike | None = None,
        pitch_hz: Tensor | ArrayLike | None = None,
    ) -> Separation:
        """Separate ``(..., samples)``. Leading axes are a batch, never audio channels.

        Args:
            waveform: At any level.
            sample_rate: In Hz.
            lengths: Valid samples of each recording, ``(...)``. The padding is ignored.
            pitch_hz: Replaces the tracker's: ``(..., 2, frames)``, with 0 for none.
        """
        if not isinstance(sample_rate, Real) or sample_rate % 1:
            raise AudioError(f"sample_rate must be a whole number of Hz, not {sample_rate!r}.")
        rate = check_rate(int(sample_rate))
        audio, sizes, shape = _checked_audio(_tensor(waveform).to(self.device), lengths)
        valid = within(sizes, audio.shape[1])
        with true_float32(self.device):
            analysed = to_analysis_rate(audio, rate, sizes)
            frames = frame_count(analysed.shape[1])
            given = None if pitch_hz is None else _checked_pitch(pitch_hz, shape, frames).to(audio)
            counts = [resampled_length(size, rate, SAMPLE_RATE) for size in sizes.tolist()]
            estimate = run_in_chunks(
                self.model, analysed, counts, given, self.chunk_s, self.show_progress
            )
            sources = {
                name: resample(source, SAMPLE_RATE, rate)[:, : audio.shape[1]] * valid
                for name, source in estimate.sources.items()
            }
        sources["rest"] = audio - sum(sources[name] for name in self.model.extracted_names)
        return Separation(
            sources={name: source.reshape(*shape, -1) for name, source in sources.items()},
            masks={name: mask.reshape(*shape, -1, frames) for name, mask in estimate.masks.items()},
            center_hz={name: self.model.bank.center_hz.clone() for name in estimate.masks},
            pitch_hz=estimate.pitch_hz.reshape(*shape, 2, frames),
            times_s=frame_times_s(frames, self.device),
            event_times_s={
                name: _event_times(offsets, sizes / rate, shape)
                for name, offsets in estimate.events.items()
            },
        )


def _event_times(offset_s: Tensor, duration_s: Tensor, shape: torch.Size) -> Tensor:
    times_s = frame_times_s(offset_s.shape[1], offset_s.device) + offset_s
    most = int((~offset_s.isnan()).sum(1).max())
    return (
        times_s.clamp_min(0)
        .minimum(duration_s[:, None])
        .sort()
        .values[:, :most]
        .reshape(*shape, most)
    )


def _tensor(values: Tensor | ArrayLike) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))


def _checked_audio(
    waveform: Tensor, lengths: Tensor | ArrayLike | None
) -> tuple[Tensor, Tensor, torch.Size]:
    """Give float32 ``(batch, samples)`` with zeroed padding, the lengths and the batch shape."""
    if waveform.ndim == 0 or waveform.numel() == 0 or waveform.is_complex():
        raise AudioError(f"The waveform, of shape {tuple(waveform.shape)}, has no real samples.")
    shape, samples = waveform.shape[:-1], waveform.shape[-1]
    if samples <= 8 and shape and shape[-1] >= 1600 and lengths is None:
        raise AudioError(
            f"The waveform's shape {tuple(waveform.shape)} looks like (samples, channels). "
            "Time must be the last axis; average the channels first."
        )
    sizes = torch.full(shape, samples) if lengths is None else _tensor(lengths)
    if sizes.shape != shape or not ((sizes >= 1) & (sizes <= samples) & (sizes % 1 == 0)).all():
        raise AudioError(
            f"lengths must have the shape {tuple(shape)}, and hold whole numbers of samples "
            f"from 1 to {samples}."
        )
    sizes = sizes.to(waveform.device, torch.long).flatten()
    audio = waveform.reshape(-1, samples).float().where(within(sizes, samples), 0.0)
    if not audio.isfinite().all():
        raise AudioError("The waveform has NaN or infinite samples.")
    return audio, sizes, shape


def _checked_pitch(pitch_hz: Tensor | ArrayLike, shape: torch.Size, frames: int) -> Tensor:
    pitch = _tensor(pitch_hz)
    if pitch.shape != (*shape, 2, frames):
        raise AudioError(
            f"pitch_hz must have the shape {(*shape, 2, frames)}, not {tuple(pitch.shape)}: two "
            "rows, and a frame every 10 ms from time 0 to the end, rounded up."
        )
    if not (pitch.isfinite() & (pitch >= 0)).all():
        raise AudioError("pitch_hz has NaN, infinite or negative values. Use 0 for no pitch.")
    return pitch.reshape(-1, 2, frames)
