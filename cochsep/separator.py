"""The Python entry point: a loaded model that takes waveforms at any rate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from cochsep.auditory.frames import SAMPLE_RATE, frame_count, frame_times_s, within
from cochsep.auditory.resampling import check_rate, resampled_length
from cochsep.errors import AudioError, ConfigError
from cochsep.formats.decoding import MOST_CHANNELS
from cochsep.inference.model import Model
from cochsep.inference.separation import Separation
from cochsep.inference.streaming import separate_each
from cochsep.outputs.separated import Separated
from cochsep.runtime.devices import resolve_device
from cochsep.runtime.nested import moved
from cochsep.runtime.precision import usual_defaults
from cochsep.settings import ModelSettings, PitchSettings
from cochsep.settings.checks import require
from cochsep.sweeps.best import chosen_model
from cochsep.tasks.stored import build_model, find_model

__all__ = ["Separation", "Separator"]

_LARGEST_SAMPLE = 1e30  # Leaves the filters' sums eight orders of magnitude within float32.
_MOST_MICROPHONES = 256  # As a recording, this many samples would not fill one frame.


class Separator:
    """Separate recordings with a trained model.

    Get one from ``load``. Several threads may call it at once.

    Attributes:
        model: The ``torch.nn.Module`` that does the work.
        card: The model's ``model.json``: its id, settings, training data and scores.
        chunk_s: Longer recordings are analysed in overlapping pieces of this length, which bounds
            memory. It is rounded to 0.5 s, and is 30, or 12 for models that hold correlograms.

    Example:
        >>> separator = Separator.load("unvoiced", device="cpu")
        >>> separator.source_names, separator.chunk_s, separator.device.type
        (('unvoiced', 'rest'), 30.0, 'cpu')
    """

    def __init__(self, model: Model, card: dict[str, Any], chunk_s: float | None = None) -> None:
        self.model, self.card = model, card
        self.chunking = model.chunking(chunk_s)
        self.chunk_s = self.chunking.chunk_s

    @classmethod
    @usual_defaults()
    def load(
        cls,
        task: str | None = None,
        model: str | Path | None = None,
        device: str | torch.device = "auto",
        *,
        recipe: str | None = None,
        chunk_s: float | None = None,
        pitch: PitchSettings | None = None,
        talkers: int | None = None,
        max_attenuation_db: float | None = None,
    ) -> Self:
        """Load a bundled model, or one that ``cochsep train`` wrote.

        Args:
            task: ``unvoiced``, ``speech``, ``stops`` or ``talkers``. By default the model's, or
                ``unvoiced``.
            model: A model's folder, or ``SWEEP/best`` for a sweep's best job. Without it, the
                bundled model of ``task`` and ``recipe``.
            device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
            recipe: ``default`` or ``paper``.
            chunk_s: The length of the pieces in which long recordings are analysed.
            pitch: Replaces the tracker that the model was trained with.
            talkers: For ``task=talkers``, how many people talk, if you know.
            max_attenuation_db: For a model that gives ``speech``, the most by which any sound is
                turned down. That much of the input is mixed back in, and ``rest`` is what remains.

        Returns:
            The separator, on ``device``.

        Raises:
            CochsepError: If the model is missing or damaged, or a choice cannot be met.

        Example:
            >>> Separator.load("talkers", device="cpu").source_names
            ('talker1', 'talker2', 'rest')
        """
        target = resolve_device(device)
        settings, stored = find_model(
            task, recipe, None if model is None else chosen_model(Path(model))
        )
        if pitch is not None:
            if not isinstance(settings, ModelSettings):
                raise ConfigError(f"task={settings.task} keeps the tracker that it was built on.")
            settings = replace(settings, pitch=pitch)
        built = build_model(settings, stored.parts)
        if talkers is not None:
            built.require_voices("talkers=")
            most = len(built.source_names + built.optional_names)
            fits = talkers in range(1, most + 1) and talkers is not True
            require(fits, "talkers", talkers, f"a whole number from 1 to {most}")
            built.talkers = int(talkers)
        if max_attenuation_db is not None:
            built.max_attenuation_db = _checked_limit(max_attenuation_db, built)
        return cls(built.to(target), stored.card, chunk_s)

    @property
    def device(self) -> torch.device:
        """Where the model and its results are."""
        return self.model.device

    @property
    def source_names(self) -> tuple[str, ...]:
        """The keys that every result's ``sources`` has. More than two talkers add their own."""
        return (*self.model.source_names, "rest")

    @torch.no_grad()
    @usual_defaults()
    def each(
        self,
        waveforms: Sequence[Tensor | ArrayLike],
        sample_rate: int,
        *,
        pitch_hz: Sequence[Tensor] | None = None,
        channels: bool = False,
    ) -> list[Separated]:
        """Separate recordings of different lengths, in batches.

        Args:
            waveforms: Tensors or arrays, each ``(samples,)``.
            sample_rate: Of them all, in Hz.
            pitch_hz: Replaces the tracker's: ``(2, frames)`` for each recording, with 0 for none.
            channels: Each recording is ``(audio channels, samples)`` instead. See ``__call__``.

        Returns:
            A result for each recording, of its own length.

        Raises:
            CochsepError: If a recording, the rate or a pitch track cannot be used.

        Example:
            >>> separator = Separator.load("unvoiced", device="cpu")
            >>> results = separator.each([torch.randn(800), torch.randn(1600)], 8000)
            >>> [len(result.sources["unvoiced"]) for result in results]
            [800, 1600]
        """
        rate = _checked_rate(sample_rate)
        audio = [_tensor(waveform) for waveform in waveforms]
        if any(waveform.ndim != 1 + channels for waveform in audio):
            raise AudioError(
                "each takes recordings of the shape (samples,), or (channels, samples) with "
                "channels=True."
            )
        for waveform in audio:
            _check_shape(waveform, channels, has_lengths=False)
        audio = [moved(waveform, self.device).float() for waveform in audio]
        _check_samples(audio)
        if pitch_hz is not None:
            if len(pitch_hz) != len(audio):
                raise AudioError(
                    f"pitch_hz has {len(pitch_hz)} tracks for {len(audio)} recordings."
                )
            pitch_hz = [
                _checked_pitch(given, (), _frames(waveform.shape[-1], rate))[0].to(waveform)
                for waveform, given in zip(audio, pitch_hz, strict=True)
            ]
        results = separate_each(self.model, audio, rate, pitch_hz, self.chunking)
        return [self._with_input(*pair, rate) for pair in zip(results, audio, strict=True)]

    @usual_defaults()
    def __call__(
        self,
        waveform: Tensor | ArrayLike,
        sample_rate: int,
        *,
        lengths: Tensor | ArrayLike | None = None,
        pitch_hz: Tensor | ArrayLike | None = None,
        channels: bool = False,
    ) -> Separated:
        """Separate ``(..., samples)``. Leading axes are a batch, unless ``channels`` is true.

        Args:
            waveform: A tensor or an array, of integers or floats, at any level up to 1e30.
            sample_rate: In Hz, a whole number from 4,000 to 384,000.
            lengths: Valid samples of each recording, ``(...)``. The padding is ignored.
            pitch_hz: Replaces the tracker's: ``(..., 2, frames)``, with 0 for none.
            channels: The waveform is ``(..., audio channels, samples)``, and is treated as a file's
                channels are. The sources of ``speech`` keep that axis, ``talkers`` uses it to tell
                people apart, and other models separate the channels' mean.

        Returns:
            The sources, masks and pitch, with the waveform's leading axes, on ``device``.

        Raises:
            CochsepError: If the waveform, rate, lengths or pitch cannot be used.

        Example:
            >>> separator = Separator.load("unvoiced", device="cpu")
            >>> batch = torch.randn(2, 3200)
            >>> result = separator(batch, 16_000, lengths=[3200, 1600])
            >>> result.sources["unvoiced"].shape
            torch.Size([2, 3200])
            >>> bool(result.sources["rest"][1, 1600:].any())
            False
        """
        rate = _checked_rate(sample_rate)
        audio, sizes, shape = _checked_audio(_tensor(waveform).to(self.device), lengths, channels)
        samples, frames = audio.shape[-1], _frames(audio.shape[-1], rate)
        given = None if pitch_hz is None else [*_checked_pitch(pitch_hz, shape, frames).to(audio)]
        rows = [audio[row, ..., :size] for row, size in enumerate(sizes.tolist())]
        results = separate_each(self.model, rows, rate, given, self.chunking)
        stacked = _stack(results, shape, samples, frames)
        return self._with_input(stacked, audio.reshape(*shape, *audio.shape[1:]), rate)

    def _with_input(self, result: Separation, mixture: Tensor, rate: int) -> Separated:
        return Separated(
            **vars(result),
            mixture=mixture.detach(),
            sample_rate=rate,
            model_id=self.card.get("id", ""),
        )


def _stack(
    results: Sequence[Separation], shape: Sequence[int], samples: int, frames: int
) -> Separation:
    """Pad the results of single recordings, and give them the batch's axes.

    A recording with fewer talkers than another gets silent ones.
    """

    def stack(rows: list[Tensor], size: int | None, fill: float) -> Tensor:
        size = max(row.shape[-1] for row in rows) if size is None else size
        padded = torch.stack([F.pad(row, (0, size - row.shape[-1]), value=fill) for row in rows])
        return padded.reshape(*shape, *padded.shape[1:])

    def each(groups: list[dict[str, Tensor]], size: int | None, fill: float) -> dict[str, Tensor]:
        return {
            name: stack([group.get(name, like[..., :0]) for group in groups], size, fill)
            for name, like in max(groups, key=len).items()
        }

    def features(name: str) -> Tensor:
        rows = [result.features[name] for result in results]
        padded = rows[0].new_zeros(len(rows), len(rows[0]), frames, *rows[0].shape[2:])
        for target, row in enumerate(rows):
            padded[target, :, : row.shape[1]] = row
        return padded.reshape(*shape, *padded.shape[1:])

    def whole(values: list[Tensor]) -> Tensor:
        return torch.stack(values).reshape(tuple(shape))

    counts = [result.talkers for result in results if result.talkers is not None]
    fullest = max(results, key=lambda result: len(result.sources))
    rows = max(len(result.pitch_hz) for result in results)
    pitch_hz = [F.pad(one.pitch_hz, (0, 0, 0, rows - len(one.pitch_hz))) for one in results]
    return Separation(
        sources=each([result.sources for result in results], samples, 0.0),
        masks=each([result.masks for result in results], frames, 0.0),
        center_hz=fullest.center_hz,
        pitch_hz=stack(pitch_hz, frames, 0.0),
        times_s=frame_times_s(frames, results[0].times_s.device),
        event_times_s=each([result.event_times_s for result in results], None, torch.nan),
        decisions=each([result.decisions for result in results], frames, torch.nan),
        features={name: features(name) for name in results[0].features},
        speaking=each([result.speaking for result in results], frames, 0.0),
        talkers=whole(counts) if counts else None,
        doubts={name: whole([one.doubts[name] for one in results]) for name in results[0].doubts},
    )


def _frames(samples: int, sample_rate: int) -> int:
    return frame_count(resampled_length(samples, sample_rate, SAMPLE_RATE))


def _checked_rate(sample_rate: object) -> int:
    if not isinstance(sample_rate, Real) or sample_rate % 1:
        raise AudioError(f"sample_rate must be a whole number of Hz, not {sample_rate!r}.")
    return check_rate(int(float(sample_rate)))


def _tensor(values: Tensor | ArrayLike) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))


def _checked_limit(limit_db: object, model: Model) -> float:
    if "speech" not in model.extracted_names:
        raise ConfigError(
            "max_attenuation_db needs a model that gives speech, such as task=speech."
        )
    is_number = isinstance(limit_db, Real) and not isinstance(limit_db, bool)
    value = float(limit_db) if is_number else math.nan  # type: ignore[arg-type]
    require(0 <= value < math.inf, "max_attenuation_db", limit_db, "0 or more decibels, such as 12")
    return value


def _check_shape(waveform: Tensor, channels: bool, has_lengths: bool) -> None:
    shape = tuple(waveform.shape)
    if waveform.ndim == 0 or waveform.numel() == 0 or waveform.is_complex():
        raise AudioError(f"The waveform, of shape {shape}, has no real samples.")
    if shape[-1] <= _MOST_MICROPHONES < max(shape[:-1], default=0) and not has_lengths:
        raise AudioError(
            f"The waveform's shape {shape} looks like (samples, channels). Time must be the last "
            "axis: transpose it and give channels=True, or average the channels first. For a batch "
            "of such short recordings, give lengths."
        )
    if channels and not (len(shape) > 1 and shape[-2] <= MOST_CHANNELS):
        raise AudioError(
            f"With channels=True, the waveform must be (..., channels, samples), with at most "
            f"{MOST_CHANNELS} channels. Its shape is {shape}."
        )


def _check_samples(waveforms: Sequence[Tensor]) -> None:
    """Look at them all at once, so that a GPU is waited for once."""
    peaks = [waveform.abs().max() for waveform in waveforms]
    if peaks and not torch.stack(peaks).max() <= _LARGEST_SAMPLE:
        raise AudioError(
            f"The waveform has NaN or infinite samples, or some beyond {_LARGEST_SAMPLE:g}. "
            "Full scale is usually 1."
        )


def _checked_audio(
    waveform: Tensor, lengths: Tensor | ArrayLike | None, channels: bool
) -> tuple[Tensor, Tensor, torch.Size]:
    """Give float32 ``(batch, ..., samples)`` with zeroed padding, the lengths and batch shape."""
    _check_shape(waveform, channels, lengths is not None)
    shape, samples = waveform.shape[: -1 - channels], waveform.shape[-1]
    sizes = torch.full(shape, samples) if lengths is None else _tensor(lengths)
    if sizes.shape != shape or not ((sizes >= 1) & (sizes <= samples) & (sizes % 1 == 0)).all():
        raise AudioError(
            f"lengths must have the shape {tuple(shape)}, and hold whole numbers of samples "
            f"from 1 to {samples}."
        )
    sizes = sizes.to(waveform.device, torch.long).flatten()
    valid = within(sizes[:, None] if channels else sizes, samples)
    audio = waveform.reshape(-1, *waveform.shape[len(shape) :]).float().where(valid, 0.0)
    _check_samples([audio])
    return audio, sizes, shape


def _checked_pitch(pitch_hz: Tensor | ArrayLike, shape: Sequence[int], frames: int) -> Tensor:
    pitch = _tensor(pitch_hz)
    if pitch.shape != (*shape, 2, frames):
        raise AudioError(
            f"pitch_hz must have the shape {(*shape, 2, frames)}, not {tuple(pitch.shape)}: two "
            "rows, and a frame every 10 ms from time 0 to the end, rounded up."
        )
    if not (pitch.isfinite() & (pitch >= 0)).all():
        raise AudioError("pitch_hz has NaN, infinite or negative values. Use 0 for no pitch.")
    return pitch.reshape(-1, 2, frames)
