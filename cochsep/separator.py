"""The Python entry point: a loaded model that takes waveforms at any rate."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cochsep.errors import AudioError, ConfigError
from cochsep.inference.arguments import (
    as_tensor,
    check_samples,
    check_shape,
    checked_pitch,
    checked_rate,
    frames_of,
)
from cochsep.inference.model import Model
from cochsep.inference.runner import Runner
from cochsep.inference.separation import Separation
from cochsep.inference.streaming import separate_each
from cochsep.outputs.separated import Separated
from cochsep.runtime.devices import resolve_device
from cochsep.runtime.nested import moved
from cochsep.runtime.precision import usual_defaults
from cochsep.settings import ModelSettings, PitchSettings
from cochsep.sweeps.best import chosen_model
from cochsep.tasks.stored import build_model, find_model

__all__ = ["Separation", "Separator"]

_NEEDS = {
    "talkers": "follows voices: task=talkers with recipe=default, trained with voices.enabled=true",
    "max_attenuation_db": "gives speech, such as task=speech",
}


class Separator(Runner):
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
        task = card.get("settings", {}).get("task")
        super().__init__(model, {"task": task, "model_id": card.get("id", "")}, chunk_s)
        self.card = card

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
        for name, value in {"talkers": talkers, "max_attenuation_db": max_attenuation_db}.items():
            if value is not None and not built.choose(name, value):
                raise ConfigError(f"{name}= needs a model that {_NEEDS[name]}.")
        return cls(built.to(target), stored.card, chunk_s)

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
        rate = checked_rate(sample_rate)
        audio = [as_tensor(waveform) for waveform in waveforms]
        if any(waveform.ndim != 1 + channels for waveform in audio):
            raise AudioError(
                "each takes recordings of the shape (samples,), or (channels, samples) with "
                "channels=True."
            )
        for waveform in audio:
            check_shape(waveform, channels, has_lengths=False)
        audio = [moved(waveform, self.device).float() for waveform in audio]
        check_samples(audio)
        if pitch_hz is not None:
            if len(pitch_hz) != len(audio):
                raise AudioError(
                    f"pitch_hz has {len(pitch_hz)} tracks for {len(audio)} recordings."
                )
            pitch_hz = [
                checked_pitch(given, (), frames_of(waveform.shape[-1], rate))[0].to(waveform)
                for waveform, given in zip(audio, pitch_hz, strict=True)
            ]
        results = separate_each(self.model, audio, rate, pitch_hz, self.chunking)
        return [self._with_input(*pair, rate) for pair in zip(results, audio, strict=True)]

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
        result, mixture = self.run(waveform, sample_rate, lengths, pitch_hz, channels)
        return self._with_input(result, mixture, checked_rate(sample_rate))

    def _with_input(self, result: Separation, mixture: Tensor, rate: int) -> Separated:
        return Separated(
            **vars(result),
            mixture=mixture.detach(),
            sample_rate=rate,
            model_id=self.identity["model_id"],
        )
