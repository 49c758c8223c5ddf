"""Keep each talker on one track, from one chunk of a recording to the next."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from cochsep.auditory.frames import HOP_SAMPLES
from cochsep.inference.separation import Separation
from cochsep.tasks.talkers.streams import swap_where

TALKERS = ("talker1", "talker2")


class TalkerAligner:
    """Swap a chunk's tracks if they then agree better with all the chunks before.

    Similarity of the voices counts most, so that one wrong chunk does not swap all the later ones.
    When the two voices are alike, the overlap between neighbouring chunks decides.
    """

    def __init__(self, likeness: Callable[[Tensor, Tensor], Tensor], context_frames: int) -> None:
        """``likeness`` gives the log odds that two summaries list the voices in the same order."""
        self._likeness, self._context_frames = likeness, context_frames
        self._memory: tuple[Tensor, Tensor] | None = None

    def __call__(self, result: Separation, kept: slice) -> Separation:
        """See ``ChunkAligner``."""
        voices, (first, second) = result.notes["voices"][0], (result.sources[n][0] for n in TALKERS)
        contrast, total, sign = first - second, torch.zeros_like(voices), voices.new_ones(())
        if self._memory is not None:
            total, tail = self._memory
            shared = torch.cosine_similarity(contrast[: len(tail)], tail[: len(contrast)], 0, 1e-20)
            sign = sign.copysign(self._likeness(voices, total) + shared + 1e-9)
        tail = contrast[max(0, kept.stop - self._context_frames) * HOP_SAMPLES :]
        self._memory = total + voices.where(sign > 0, voices.flip(0)), sign * tail

        def ordered(pair: dict[str, Tensor]) -> dict[str, Tensor]:
            others = zip(TALKERS, reversed(TALKERS), strict=True)
            return {name: pair[name].where(sign > 0, pair[other]) for name, other in others}

        return replace(
            result,
            sources=ordered(result.sources),
            masks=ordered(result.masks),
            pitch_hz=swap_where(result.pitch_hz, sign < 0),
            frame_notes={n: swap_where(pair, sign < 0) for n, pair in result.frame_notes.items()},
        )
