"""One separated recording, with what is known to be true of it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE
from cochsep.inference.separation import Separation


class Example(NamedTuple):
    """A recording ``(samples,)`` and its result. ``truth`` is the result that would be ideal."""

    title: str
    mixture: Tensor
    result: Separation
    truth: Separation | None = None
    sample_rate: int = SAMPLE_RATE

    @property
    def duration_s(self) -> float:
        """The recording's length."""
        return len(self.mixture) / self.sample_rate

    def start(self, seconds: float, whole_s: float | None = None) -> "Example":
        """Keep the first seconds, on the CPU. ``whole_s`` is the length before any earlier cut."""
        samples, frames = round(seconds * self.sample_rate), round(seconds * FRAME_RATE) + 1
        whole_s = whole_s or self.duration_s
        cut = f" (the first {seconds:.0f} s of {whole_s:.0f})" if whole_s > seconds else ""

        def first(group: Mapping[str, Tensor], size: int | None) -> dict[str, Tensor]:
            return {name: values[..., :size].detach().cpu() for name, values in group.items()}

        def shortened(result: Separation) -> Separation:
            events = first(result.event_times_s, None).items()
            return Separation(
                first(result.sources, samples),
                first(result.masks, frames),
                first(result.center_hz, None),
                result.pitch_hz[..., :frames].cpu(),
                event_times_s={name: times_s[times_s < seconds] for name, times_s in events},
            )

        truth = self.truth and shortened(self.truth)
        mixture = self.mixture[:samples].detach().cpu()
        return Example(self.title + cut, mixture, shortened(self.result), truth, self.sample_rate)


def shown_masks(sources: Iterable[str], masks: Iterable[str]) -> list[str]:
    """Name the masks worth a panel: those that make a source, or all if none is at hand."""
    return [name for name in masks if name in set(sources)] or list(masks)
