"""What all figures share."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from torch import Tensor

from cochsep.auditory.frames import FRAME_RATE
from cochsep.store.atomic import replacing

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format of the path's suffix."""
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)


def show_units(
    axes: Axes, values: Tensor, center_hz: Tensor, colours: str | Colormap, low: float, high: float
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
    axes.set_ylabel("Frequency (Hz)")
