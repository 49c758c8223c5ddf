"""Pictures of a separation and of an evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.store.atomic import replacing

_RANGE_DB = 70
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format of the path's suffix."""
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)


def show_units(
    axes: Axes, values: Tensor, center_hz: Tensor, colours: str, low: float, high: float
) -> None:
    """Show ``(channels, frames)`` against seconds and centre frequency."""
    channels, frames = values.shape
    extent = (-0.5 / FRAME_RATE, (frames - 0.5) / FRAME_RATE, -0.5, channels - 0.5)
    axes.imshow(
        values.numpy(force=True),
        colours,
        aspect="auto",
        origin="lower",
        extent=extent,
        vmin=low,
        vmax=high,
    )
    hz = center_hz.numpy(force=True)
    ticks = [
        tick for tick in (100, 250, 500, 1000, 2000, 4000, 8000) if hz[0] <= tick <= hz[-1] + 1
    ]
    axes.set_yticks(np.interp(ticks, hz, np.arange(channels)), map(str, ticks))
    axes.set_ylabel("Centre frequency (Hz)")


def _legend_above(axes: Axes) -> None:
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 0.98), ncols=2, frameon=False, borderaxespad=0
    )


def draw_separation(
    path: Path,
    title: str,
    energy: Tensor,
    center_hz: Tensor,
    pitch_hz: Tensor,
    masks: Mapping[str, Tensor],
    stops_s: Sequence[float],
) -> None:
    """Draw the cochleagram, the pitch tracks and each mask over one time axis."""
    figure = Figure((11, 5 + 2.6 * len(masks)), layout="constrained")
    figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    top, middle, *bottom = figure.subplots(
        2 + len(masks), sharex=True, height_ratios=[3, 2, *[3] * len(masks)]
    )
    level_db = 10 * torch.log10(energy / energy.max().clamp_min(1e-30) + 1e-12)
    show_units(top, level_db, center_hz, "magma", -_RANGE_DB, 0)
    top.set_title(f"Cochleagram of the mixture (top {_RANGE_DB} dB)", loc="left")
    pitch = pitch_hz.numpy(force=True)
    if "talker1" in masks:
        kinds = {name: np.arange(2)[:, None] == row for row, name in enumerate(masks)}
    else:
        kinds = {"one pitch": (pitch > 0).sum(0) == 1, "two pitches": (pitch > 0).all(0)}
    for (label, chosen), colour in zip(kinds.items(), (ORANGE, BLUE), strict=True):
        rows, frames = np.nonzero((pitch > 0) & chosen)
        middle.plot(
            frames / FRAME_RATE, pitch[rows, frames], ".", color=colour, markersize=4, label=label
        )
    middle.set(yscale="log", ylim=(65, 550), ylabel="Pitch (Hz)")
    middle.set_yticks([75, 100, 150, 200, 300, 500], ["75", "100", "150", "200", "300", "500"])
    middle.minorticks_off()
    middle.set_title("Pitch tracks", loc="left")
    _legend_above(middle)
    for axes, (name, mask) in zip(bottom, masks.items(), strict=True):
        show_units(axes, mask, center_hz, "Greys", 0, 1)
        axes.set_title(f"Mask: {name} (black is kept)", loc="left")
    if stops_s:
        bottom[-1].plot(
            stops_s, [len(center_hz) - 4] * len(stops_s), "v", color=ORANGE, label="detected stop"
        )
        _legend_above(bottom[-1])
    bottom[-1].set_xlabel("Time (s)")
    save_figure(figure, path)
