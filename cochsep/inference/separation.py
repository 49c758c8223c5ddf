"""What a model gives for a batch, a recording or a stretch of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cochsep.errors import ModelError


@dataclass(frozen=True)
class Separation:
    """A result. Leading axes are the input's, and past a length everything is zero, or NaN.

    Attributes:
        sources: Each extracted signal, and ``rest``: float32 ``(..., samples)`` at the input's
            rate and level. ``rest`` is the input minus all that was extracted. A model
            that keeps audio channels gives ``(..., audio channels, samples)``.
        masks: For each extracted signal, float32 ``(..., channels, frames)``.
        center_hz: For each mask, ``(channels,)``.
        pitch_hz: ``(..., 2, frames)``, with 0 for none. ``talkers`` has a row for each talker.
        times_s: The centre of each frame, ``(frames,)``.
        event_times_s: For ``stops``, the ``stop`` and ``candidate`` times: ascending
            ``(..., events)``, filled out with NaN where a recording has fewer than another.
        decisions: For each mask that SVMs decide, their outputs less their thresholds, shaped
            like it. Frames that were not classified hold NaN.
        speaking: For each of the ``talkers``, the frames of their turns: boolean ``(..., frames)``.
        talkers: How many people were found: ``(...)``. None unless the model
            follows voices.
        doubts: Boolean ``(...)`` for each reason to distrust that.
        traits: For a model's ``second_pass`` alone: ``(..., sources, size, frames)``.
        voices: For a model's ``chunk_aligner`` alone: what is known of each source's voice.
        features: Only from a ``FeatureExtractor``: ``(..., channels, frames)``, or that by a size.

    Example:
        >>> from cochsep import Separator
        >>> waveform = torch.randn(3200)
        >>> result = Separator.load("unvoiced", device="cpu")(waveform, 16_000)
        >>> torch.allclose(sum(result.sources.values()), waveform, atol=1e-5)
        True
        >>> tuple(result.masks["unvoiced"].shape), tuple(result.pitch_hz.shape)
        ((128, 21), (2, 21))
        >>> result.times_s[:3].tolist()
        [0.0, 0.01, 0.02]
    """

    sources: dict[str, Tensor]
    masks: dict[str, Tensor] = field(default_factory=dict)
    center_hz: dict[str, Tensor] = field(default_factory=dict)
    pitch_hz: Tensor = field(default_factory=lambda: torch.empty(0))
    times_s: Tensor = field(default_factory=lambda: torch.empty(0))
    event_times_s: dict[str, Tensor] = field(default_factory=dict)
    decisions: dict[str, Tensor] = field(default_factory=dict)
    voices: Tensor | None = None
    features: dict[str, Tensor] = field(default_factory=dict)
    speaking: dict[str, Tensor] = field(default_factory=dict)
    talkers: Tensor | None = None
    doubts: dict[str, Tensor] = field(default_factory=dict)
    traits: Tensor | None = None

    @property
    def samples(self) -> int:
        """The length of the sources."""
        return self.sources["rest"].shape[-1]

    @property
    def stop_times_s(self) -> Tensor:
        """The detected stops, for ``task=stops``."""
        return self.event_times_s["stop"]


def require_finite(results: Sequence[Separation]) -> None:
    """Refuse sources that hold NaN or infinity. A GPU is waited for once, for them all."""
    sums = [source.sum() for result in results for source in result.sources.values()]
    if sums and not torch.stack(sums).isfinite().all():
        raise ModelError(
            "The model gave NaN or infinite audio, so its weights are unusable. Train it again."
        )


def from_arrays(arrays: Mapping[str, Tensor]) -> Separation:
    """Give the result, without its audio, that arrays named as in ``analysis.npz`` hold."""

    def named(prefix: str = "", suffix: str = "") -> dict[str, Tensor]:
        names = (name for name in arrays if name.startswith(prefix) and name.endswith(suffix))
        return {name.removeprefix(prefix).removesuffix(suffix): arrays[name] for name in names}

    pitch_hz, events = arrays.get("pitch_hz", torch.empty(0)), named(suffix="_times_s")
    masks, center_hz, speaking = named("mask_"), named("center_hz_"), named("speaking_")
    return Separation({}, masks, center_hz, pitch_hz, event_times_s=events, speaking=speaking)


def concatenate(parts: Sequence[Separation]) -> Separation:
    """Join consecutive stretches of one recording."""

    def join(groups: list[dict[str, Tensor]], axis: int = -1) -> dict[str, Tensor]:
        return {name: torch.cat([group[name] for group in groups], axis) for name in groups[0]}

    return Separation(
        sources=join([part.sources for part in parts]),
        masks=join([part.masks for part in parts]),
        center_hz=parts[0].center_hz,
        pitch_hz=torch.cat([part.pitch_hz for part in parts], -1),
        times_s=torch.cat([part.times_s for part in parts]),
        event_times_s=join([part.event_times_s for part in parts]),
        decisions=join([part.decisions for part in parts]),
        features=join([part.features for part in parts], 1),
        speaking=join([part.speaking for part in parts]),
        talkers=parts[0].talkers,
        doubts=parts[0].doubts,
    )
