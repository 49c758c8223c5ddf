"""The two kinds of refiner, which differ in the layers before and after the trunk."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cochsep.auditory.gammatone import GammatoneBank
from cochsep.network.layers import Linear, Stack
from cochsep.network.refiner import PLACES, TRUNK_REACH_FRAMES, Refiner, RefinerOutput
from cochsep.network.refiner_cues import MIXTURE_CUES, PITCH_CUES, Cells, cell_count
from cochsep.runtime.compute import block_size, product
from cochsep.settings.refiner import RefinerSettings

_OUTPUTS = 3  # For each cell: log odds, and a correction's two parts.
_LAYERS_BEFORE, _LAYERS_AFTER = 1, 3
_CELL_REACH = _LAYERS_BEFORE + _LAYERS_AFTER
# A source's initial log odds against the rest. If it were much higher, the rest would get almost no
# share of a cell, and so no gradient.
_SPEECH_LOG_ODDS = 1.0
_OUTPUT_SCALE = 4.0

REACH_FRAMES = TRUNK_REACH_FRAMES + 2 * _CELL_REACH
"""No mask depends on cues further away than this."""


class PatchRefiner(Refiner):
    """Maps each patch to its masks with dense layers. That is cheap, and enough for denoising."""

    def __init__(
        self,
        bank: GammatoneBank,
        settings: RefinerSettings,
        pitch_hz: Tensor,
        conditioning: int,
        sources: int,
    ) -> None:
        super().__init__(bank, settings, pitch_hz, sources)
        band, cells = settings.band_width, 2 * cell_count(settings.window_samples) // PLACES
        patch = cells * (MIXTURE_CUES + PITCH_CUES + conditioning)
        self.input = Linear(patch, band)
        self.detail = Linear(patch, 2 * band)
        self.context = Linear(band, 2 * band, bias=False)
        self.output = Linear(2 * band, cells * _OUTPUTS)

    def forward(self, cues: Cells, valid_frames: Tensor | None = None) -> RefinerOutput:
        """See ``Refiner``."""
        rows, frames = cues.sources.shape[:2].numel(), cues.sources.shape[2]
        # The widest layers see one patch at a time, so they run on spans that stay in the cache.
        pairs = block_size(4 * rows * PLACES * self.output.in_features, cues.sources.device)
        read = self._read(cues.mixture.split(2 * pairs, 1), cues.sources.split(2 * pairs, 2))
        coarse, details = zip(*read, strict=True)
        bands = self._trunk(torch.cat(coarse, 2), self._valid_pairs(valid_frames))
        cells = torch.cat([*map(self._answer, bands.split(pairs, 2), details)], 2)[:, :, :frames]
        return RefinerOutput(cells[..., 0, :], cells[..., 1:, :])

    def _read(self, mixture: Sequence[Tensor], sources: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """Apply ``input`` and ``detail`` to each span. The mixture's part is computed only once."""
        layers, counts = (self.input, self.detail), [MIXTURE_CUES, sources[0].shape[3]]
        weight = torch.cat([layer.weight for layer in layers]).unflatten(1, (2, sum(counts), -1))
        # The weights have a patch's cells innermost, and are cheaper to reorder than the patches.
        shared, own = (part.movedim(3, 1).flatten(1).T for part in weight.split(counts, 2))
        bias = torch.cat([layer.bias for layer in layers])
        for span, conditioning in zip(mixture, sources, strict=True):
            both = product(_as_patches(_in_pairs(conditioning)), own)
            both += product(_as_patches(_in_pairs(span[:, None])), shared, bias)
            yield list(both.split_with_sizes([layer.out_features for layer in layers], -1))

    def _answer(self, bands: Tensor, detail: Tensor) -> Tensor:
        patches = self.output(F.silu(self.context(bands).add_(detail), inplace=True))
        rows = patches.unflatten(-1, (2 * _OUTPUTS, -1)).transpose(3, 4).flatten(4)
        return torch.unflatten(rows, 3, (2, _OUTPUTS)).flatten(2, 3)


class _Span(NamedTuple):
    """Pairs of frames that are convolved together, and those of them that are kept."""

    pairs: slice
    own: slice


def _spans(pairs: int, size: int) -> list[_Span]:
    """Cut a recording into overlapping spans that fit the CPU's cache. No result changes."""
    size = max(size, 8 * _CELL_REACH)
    firsts = ((start, max(0, start - _CELL_REACH)) for start in range(0, pairs, size))
    return [
        _Span(slice(first, start + size + _CELL_REACH), slice(start - first, start - first + size))
        for start, first in firsts
    ]


class CellRefiner(Refiner):
    """Convolves the cells, so that what it learns of one harmonic holds for all of them.

    Its output adds each source's first conditioning cue, as log odds, with a learned weight.
    """

    def __init__(
        self,
        bank: GammatoneBank,
        settings: RefinerSettings,
        pitch_hz: Tensor,
        conditioning: int,
        sources: int,
    ) -> None:
        super().__init__(bank, settings, pitch_hz, sources)
        width, inputs = settings.cell_width, 2 * (PITCH_CUES + conditioning)
        patch = width * cell_count(settings.window_samples) // PLACES
        # The mixture's cues, and the conditioning. Stored weights are found by these names.
        self.heard_input = Linear(2 * MIXTURE_CUES, width)
        self.told_input = Linear(2 * inputs, width, bias=False)
        self.before, self.after = Stack(width, _LAYERS_BEFORE), Stack(width, _LAYERS_AFTER)
        self.input = Linear(patch, settings.band_width)
        self.context = Linear(settings.band_width, patch)
        self.from_others = Linear(width, width, bias=False)
        self.output = Linear(width, 2 * (_OUTPUTS + 1))
        for layer in (self.context, self.output):
            layer.weight.data *= 0.05
            layer.bias.data.zero_()

    def forward(self, cues: Cells, valid_frames: Tensor | None = None) -> RefinerOutput:
        """See ``Refiner``."""
        valid, frames = self._valid_pairs(valid_frames), cues.sources.shape[2]
        pairs = (frames + 1) // 2
        size = cues.sources[:, :, 0, 0].numel() * self.output.in_features
        # In training, each batch norm must see the whole batch.
        spans = _spans(pairs, pairs if self.training else block_size(size, cues.sources.device))
        masks = [None if valid is None else valid[:, span.pairs] for span in spans]
        cells = [self._read(cues, span, mask) for span, mask in zip(spans, masks, strict=True)]
        patches = [
            self.input(_as_patches(part[:, :, span.own].relu()))
            for span, part in zip(spans, cells, strict=True)
        ]
        bands = self._trunk(torch.cat(patches, 2), valid)
        answers = [
            self._answer(part, bands[:, :, span.pairs], mask)[:, :, span.own].mT
            for span, part, mask in zip(spans, cells, masks, strict=True)
        ]
        rows = torch.cat(answers, 2).reshape(*bands.shape[:2], 2 * pairs, _OUTPUTS + 1, -1)
        rows = rows[:, :, :frames]
        trust, outputs = 1 + rows[..., 0, :], _OUTPUT_SCALE * rows[..., 1:, :]
        log_odds = outputs[..., 0, :] + trust * cues.sources[:, :, :, PITCH_CUES] + _SPEECH_LOG_ODDS
        return RefinerOutput(log_odds, outputs[..., 1:, :])

    def _read(self, cues: Cells, span: _Span, valid: Tensor | None) -> Tensor:
        """Give ``(batch, sources, pairs, cells, width)``. Each source sees the other's cues too."""
        frames = slice(2 * span.pairs.start, 2 * span.pairs.stop)
        sources = _in_pairs(cues.sources[:, :, frames])
        cells = self.told_input(torch.cat([sources, sources.roll(1, 1)], -1))
        cells += self.heard_input(_in_pairs(cues.mixture[:, None, frames]).contiguous())
        read: Tensor = self.before(cells.flatten(0, 1), valid)
        return read.view_as(cells)

    def _answer(self, cells: Tensor, bands: Tensor, valid: Tensor | None) -> Tensor:
        cells = self.context(bands).view_as(cells).add_(cells)
        cells += self.from_others(cells.mean(1, True))
        state = self.after(cells.flatten(0, 1), valid).view_as(cells)
        outputs: Tensor = self.output(state)
        return outputs


def build_refiner(
    bank: GammatoneBank,
    settings: RefinerSettings,
    pitch_hz: Tensor,
    *,
    conditioning: int,
    sources: int = 1,
) -> Refiner:
    """Make a refiner for ``Conditioning`` with so many values per unit, and these pitches."""
    kind = CellRefiner if settings.cell_width else PatchRefiner
    return kind(bank, settings, pitch_hz, conditioning, sources).eval()


def _in_pairs(cells: Tensor) -> Tensor:
    """Turn ``(batch, sources, frames, values, cells)`` into ``(..., pairs, cells, 2 values)``."""
    if cells.shape[2] % 2:
        cells = F.pad(cells, (0, 0, 0, 0, 0, 1))
    return torch.unflatten(cells, 2, (-1, 2)).flatten(3, 4).mT


def _as_patches(pairs: Tensor) -> Tensor:
    return pairs.reshape(*pairs.shape[:3], PLACES, -1)
