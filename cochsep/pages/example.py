"""One separated recording, with what is known to be true of it."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE, SAMPLE_RATE
from cochsep.inference.separation import Separation


class Example(NamedTuple):
    """A recording and its result.

    Attributes:
        mixture: ``(samples,)``, or ``(audio channels, samples)``.
        truth: The result that would be ideal.
        id: The id of its row in a page's table.
        kind: The text of that row's link to it.
    """

    title: str
    mixture: Tensor
    result: Separation
    truth: Separation | None = None
    sample_rate: int = SAMPLE_RATE
    id: str = ""
    kind: str = "Listen"

    @property
    def duration_s(self) -> float:
        """The recording's length."""
        return self.mixture.shape[-1] / self.sample_rate

    def start(self, seconds: float, whole_s: float | None = None) -> "Example":
        """Keep the first seconds, on the CPU, but all turns and events.

        ``whole_s`` is the length before any earlier cut.
        """
        samples, frames = round(seconds * self.sample_rate), round(seconds * FRAME_RATE) + 1
        whole_s = whole_s or self.duration_s
        cut = f" (the first {seconds:.0f} s of {whole_s:.0f})" if whole_s > seconds else ""

        def first(group: Mapping[str, Tensor], size: int | None) -> dict[str, Tensor]:
            return {name: values[..., :size].detach().cpu() for name, values in group.items()}

        def shortened(result: Separation) -> Separation:
            return Separation(
                first(result.sources, samples),
                first(result.masks, frames),
                first(result.center_hz, None),
                result.pitch_hz[..., :frames].cpu(),
                event_times_s=first(result.event_times_s, None),
                speaking=first(result.speaking, None),
                findings=result.findings,
                doubts=result.doubts,
            )

        return self._replace(
            title=self.title + cut,
            mixture=self.mixture[..., :samples].detach().cpu(),
            result=shortened(self.result),
            truth=self.truth and shortened(self.truth),
        )

    @property
    def shown_masks(self) -> list[str]:
        """The masks to draw: those that make a source, or all if none does.

        A conversation's masks could be mistaken for its turns, so they are drawn only against ideal
        masks.
        """
        result = self.result
        if result.speaking and not (self.truth and self.truth.masks):
            return []
        return [name for name in result.masks if name in result.sources] or list(result.masks)
