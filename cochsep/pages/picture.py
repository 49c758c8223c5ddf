"""The picture of a separation: cochleagram, pitch, masks, turns and stops over one time axis."""

import io
from collections.abc import Callable
from functools import cache, partial
from itertools import cycle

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
from cochsep.pages.example import Example
from cochsep.pages.turns import COLOURS, runs
from cochsep.scoring.figures import BLUE, ORANGE, show_units
from cochsep.scoring.metrics import match_times

LEFT, RIGHT = 0.075, 0.88
"""Where the time axis starts and ends, as shares of the width. A page's playhead runs there."""

WIDTH_INCHES = 11

_RANGE_DB = 70
_GAP_INCHES = 0.45  # Between panels, for a title and a legend.
_MISS = "#e6ab02"
_OUTCOMES = {"rejected": "white", "miss": _MISS, "false alarm": ORANGE, "hit": BLUE}
_bank = cache(GammatoneBank)


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Show in a notebook, where pyplot may not have been imported."""
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


def _panels(example: Example) -> list[tuple[float, Callable[[Axes], None]]]:
    """Give each panel's height in inches, and what draws it."""
    result, truth = example.result, example.truth or Separation({})
    panels: list[tuple[float, Callable[[Axes], None]]] = [
        (1.7, partial(_draw_cochleagram, example))
    ]
    if result.speaking:
        panels.append((0.28 * len(result.speaking), partial(_draw_turns, result)))
    if result.pitch_hz.any() or truth.pitch_hz.any():
        panels.append((1.1, partial(_draw_pitch, result, truth.pitch_hz)))
    panels += [(1.7, partial(_draw_mask, name, result, truth)) for name in example.shown_masks]
    if "stop" in result.event_times_s:
        panels.append((0.75 if example.truth else 0.3, partial(_draw_stops, example)))
    return panels


def draw_example(example: Example) -> Figure:
    """Draw an example that is on the CPU."""
    heights, draws = zip(*_panels(example), strict=True)
    top_inches = 0.7 if example.title else 0.35
    inches = top_inches + sum(heights) + _GAP_INCHES * (len(heights) - 1) + 0.5
    figure = _Picture((WIDTH_INCHES, inches))
    figure.suptitle(example.title.encode(errors="replace").decode(), parse_math=False)
    margins = {"left": LEFT, "right": RIGHT, "top": 1 - top_inches / inches, "bottom": 0.5 / inches}
    panels = figure.subplots(
        len(heights),
        sharex=True,
        squeeze=False,
        height_ratios=heights,
        gridspec_kw=margins | {"hspace": _GAP_INCHES * len(heights) / sum(heights)},
    )[:, 0]
    for axes, draw in zip(panels, draws, strict=True):
        draw(axes)
    panels[-1].set(xlabel="Time (s)", xlim=(0, example.duration_s))
    return figure


def _colour_bar(axes: Axes) -> Axes:
    bar = axes.inset_axes((1.012, 0, 0.018, 1))
    axes.figure.colorbar(axes.images[0], bar)
    return bar


def _draw_cochleagram(example: Example, axes: Axes) -> None:
    channels = torch.atleast_2d(example.mixture)  # Their energies add, since waves could cancel.
    waveforms = to_analysis_rate(channels - channels.mean(1, keepdim=True), example.sample_rate)
    energy = torch.stack([_bank().cochleagram(waveform) for waveform in waveforms]).sum(0)
    level_db = 10 * torch.log10(energy / energy.max().clamp_min(1e-30) + 1e-12)
    show_units(axes, level_db, _bank().center_hz, "magma", -_RANGE_DB, 0)
    axes.set_title("Cochleagram of the mixture", loc="left")
    _colour_bar(axes).set_ylabel("dB below the peak")


def _draw_turns(result: Separation, axes: Axes) -> None:
    for row, (frames, colour) in enumerate(zip(result.speaking.values(), cycle(COLOURS))):
        turns = [((first - 0.5) / FRAME_RATE, count / FRAME_RATE) for first, count in runs(frames)]
        axes.broken_barh(turns, (row - 0.35, 0.7), color=colour, linewidth=0)
    axes.set_yticks(range(len(result.speaking)), list(result.speaking))
    axes.set_ylim(len(result.speaking) - 0.5, -0.5)
    axes.set_title("Who speaks when", loc="left")


def _draw_pitch(result: Separation, true_hz: Tensor, axes: Axes) -> None:
    def dots(tracks: Tensor, label: str, colour: str, size: float) -> None:
        pitch = tracks.numpy().reshape(-1, tracks.shape[-1])
        rows, frames = np.nonzero(pitch)
        if len(frames):
            axes.plot(frames / FRAME_RATE, pitch[rows, frames], ".", c=colour, ms=size, label=label)

    if true_hz.numel():
        dots(true_hz, "reference", "#c8c8c8", 10)
    names = [f"pitch {row + 1}" for row in range(len(result.pitch_hz))]
    names = list(result.speaking) if len(result.speaking) == len(names) else names
    for track, label, colour in zip(result.pitch_hz, names, cycle(COLOURS)):
        dots(track, label, colour, 3.5)
    axes.set(yscale="log", ylim=(65, 550), ylabel="Pitch (Hz)")
    axes.set_yticks([75, 150, 300, 500], ["75", "150", "300", "500"])
    axes.minorticks_off()
    axes.set_title("Pitch tracks", loc="left")
    spacing = {"borderaxespad": 0, "handletextpad": 0, "columnspacing": 0.2, "markerscale": 1.5}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=9, frameon=False, **spacing)


def _draw_mask(name: str, result: Separation, truth: Separation, axes: Axes) -> None:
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


def sorted_stops(example: Example) -> dict[str, list[float]]:
    """Give the times of the stops that were found, missed and false, as the scores match them.

    Without true stops, all are just ``detected``. Those past the example's end are left out.
    """
    detected_s = example.result.stop_times_s.tolist()
    kinds = {"detected": detected_s}
    if example.truth and "stop" in example.truth.event_times_s:
        true_s = example.truth.stop_times_s.tolist()
        pairs = dict(match_times(true_s, detected_s))
        kinds = {
            "found": [true_s[place] for place in pairs],
            "missed": [time_s for place, time_s in enumerate(true_s) if place not in pairs],
            "false": [t for place, t in enumerate(detected_s) if place not in pairs.values()],
        }
    last_s = example.duration_s + 1 / FRAME_RATE  # The last frame's centre may be past the end.
    return {kind: [t for t in times_s if t <= last_s] for kind, times_s in kinds.items()}


def _draw_stops(example: Example, axes: Axes) -> None:
    styles = {"missed": ("X", _MISS), "false": ("v", ORANGE)}
    kinds = sorted_stops(example)
    for row, (kind, times_s) in enumerate(kinds.items()):
        marker, colour = styles.get(kind, ("o", BLUE))
        axes.plot(times_s, [row] * len(times_s), marker, c=colour, mec="black", ms=9, label=kind)
    for panel in axes.figure.axes[-2:]:  # A missed stop may have no unit in the mask above.
        for time_s in kinds.get("missed", ()):
            panel.axvline(time_s, color="black", linestyle=":", linewidth=1, zorder=1)
    axes.set_yticks(range(len(kinds)), list(kinds))
    axes.set_ylim(len(kinds) - 0.4, -0.6)
    counts = ", ".join(f"{len(times_s)} {kind}" for kind, times_s in kinds.items())
    axes.set_title(f"Stops: {counts}", loc="left")
