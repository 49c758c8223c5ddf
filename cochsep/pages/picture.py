"""The picture of a separation: cochleagram, pitch and masks over one time axis."""

import io
from functools import cache

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.auditory.gammatone import GammatoneBank
from cochsep.auditory.resampling import to_analysis_rate
from cochsep.inference.separation import Separation
from cochsep.pages.example import Example, shown_masks
from cochsep.scoring.figures import BLUE, GREY, ORANGE, show_units

LEFT, RIGHT = 0.07, 0.87
"""Where the time axis starts and ends, as shares of the width. A page's playhead runs there."""

_RANGE_DB = 70
_OUTCOMES = {"rejected": "white", "miss": "#f0c54a", "false alarm": ORANGE, "hit": BLUE}
_bank = cache(GammatoneBank)


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, where pyplot may not have been imported."""
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


def draw_example(example: Example) -> Figure:
    """Draw an example that is on the CPU."""
    result, truth = example.result, example.truth or Separation({})
    masks = shown_masks(result.sources, result.masks)
    heights = [2.2, *[1.5] * bool(result.pitch_hz.numel()), *[2.2] * len(masks)]
    top_inches = 0.7 if example.title else 0.35
    inches = top_inches + sum(heights) + 0.5
    figure = _Picture((11, inches))
    figure.suptitle(example.title.encode(errors="replace").decode(), parse_math=False)
    margins = {"left": LEFT, "right": RIGHT, "top": 1 - top_inches / inches, "bottom": 0.5 / inches}
    panels = figure.subplots(
        len(heights),
        sharex=True,
        squeeze=False,
        height_ratios=heights,
        gridspec_kw=margins | {"hspace": 0.25},
    )[:, 0]
    _draw_cochleagram(panels[0], example)
    if result.pitch_hz.numel():
        _draw_pitch(panels[1], result.pitch_hz, truth.pitch_hz)
    for axes, name in zip(panels[len(panels) - len(masks) :], masks, strict=True):
        _draw_mask(axes, name, result, truth)
    _draw_stops(panels[-1], result, truth)
    panels[-1].set(xlabel="Time (s)", xlim=(0, example.duration_s))
    return figure


def _colour_bar(axes: Axes) -> Axes:
    bar = axes.inset_axes((1.012, 0, 0.018, 1))
    axes.figure.colorbar(axes.images[0], bar)
    return bar


def _legend_above(axes: Axes) -> None:
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3, frameon=False, borderaxespad=0
    )


def _draw_cochleagram(axes: Axes, example: Example) -> None:
    waveform = to_analysis_rate(example.mixture - example.mixture.mean(), example.sample_rate)
    energy = _bank().cochleagram(waveform)
    level_db = 10 * torch.log10(energy / energy.max().clamp_min(1e-30) + 1e-12)
    show_units(axes, level_db, _bank().center_hz, "magma", -_RANGE_DB, 0)
    axes.set_title("Cochleagram of the mixture", loc="left")
    _colour_bar(axes).set_ylabel("dB below the peak")


def _draw_pitch(axes: Axes, pitch_hz: Tensor, true_hz: Tensor) -> None:
    def dots(tracks: Tensor, label: str, colour: str, size: float) -> None:
        pitch = tracks.numpy().reshape(-1, tracks.shape[-1])
        rows, frames = np.nonzero(pitch)
        if len(frames):
            axes.plot(frames / FRAME_RATE, pitch[rows, frames], ".", c=colour, ms=size, label=label)

    if true_hz.numel():
        dots(true_hz, "true", "#c8c8c8", 10)
    for track, label, colour in zip(pitch_hz, ("first", "second"), (BLUE, ORANGE), strict=True):
        dots(track, label, colour, 3.5)
    axes.set(yscale="log", ylim=(65, 550), ylabel="Pitch (Hz)")
    axes.set_yticks([75, 150, 300, 500], ["75", "150", "300", "500"])
    axes.minorticks_off()
    axes.set_title("Pitch tracks", loc="left")
    if axes.lines:
        _legend_above(axes)


def _draw_mask(axes: Axes, name: str, result: Separation, truth: Separation) -> None:
    mask, center_hz = result.masks[name].float(), result.center_hz[name]
    if name not in truth.masks:
        show_units(axes, mask, center_hz, "Greys", 0, 1)
        axes.set_title(f"Mask: {name}", loc="left")
        _colour_bar(axes).set_ylabel("Share kept")
        return
    outcomes = 2 * (mask > 0.5) + (truth.masks[name] > 0.5)
    show_units(axes, outcomes, center_hz, ListedColormap(list(_OUTCOMES.values())), -0.5, 3.5)
    axes.images[0].set_interpolation("nearest")
    axes.set_title(f"Mask: {name}, against the ideal one", loc="left")
    _colour_bar(axes).set_yticks(range(len(_OUTCOMES)), list(_OUTCOMES))


def _draw_stops(axes: Axes, result: Separation, truth: Separation) -> None:
    kinds = ((truth, "true stop", "^", GREY, 0.04), (result, "detected stop", "v", "black", 0.96))
    for source, label, marker, colour, height in kinds:
        if len(times_s := source.event_times_s.get("stop", ())):
            heights, place = [height] * len(times_s), axes.get_xaxis_transform()
            axes.plot(
                list(map(float, times_s)), heights, marker, c=colour, label=label, transform=place
            )
            _legend_above(axes)
