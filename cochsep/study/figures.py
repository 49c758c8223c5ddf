"""Figure 1, and tables as pictures."""

from itertools import accumulate, cycle

from matplotlib.figure import Figure
from torch import Tensor

from cochsep.scoring.intervals import interval
from cochsep.study import paper
from cochsep.study.paper import HMM, IDEAL, NOTHING, PROPOSED
from cochsep.study.tables import Measured, Table, figure_conditions

_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#56b4e9", "#cc79a7", "#e69f00", "#8c6d31")
_TICKS_HZ = (50, 125, 250, 500, 1000, 2000, 4000, 8000)
_CHARACTER_IN, _ROW_IN = 0.082, 0.28


def figure_1(measured: Measured, center_hz: Tensor) -> Figure:
    """Draw each feature set's accuracy by channel, with HMM pitch and with ideal pitch."""
    figure, hz = Figure((12, 6), layout="constrained"), center_hz.numpy()
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, pitch in zip(panels, (HMM, IDEAL), strict=True):
        lines = [*zip(figure_conditions(measured, pitch), cycle(_COLOURS)), (NOTHING, "#777777")]
        for condition, colour in lines:
            value, low, high = interval(measured[condition]["channel_accuracy"])
            label = f"{condition.system}: {measured[condition]['accuracy'][0]:.1f}"
            if condition in paper.FIGURE:
                label += f" (paper: {paper.FIGURE[condition]['accuracy']})"
            ours, style = condition.system == PROPOSED, "--" if condition == NOTHING else "-"
            width, order = (1.8, 3) if ours else (1.1, 2)
            axes.plot(hz, value, style, color=colour, linewidth=width, zorder=order, label=label)
            if ours:
                axes.fill_between(hz, low, high, color=colour, alpha=0.1, linewidth=0)
        axes.set(xscale="log", xlabel="Centre frequency (Hz)", title=f"{pitch} pitch")
        ticks = [tick for tick in _TICKS_HZ if hz[0] - 1 <= tick <= hz[-1] + 1]
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.12), "ncols": 2}
        axes.legend(title="Mean over channels (%)", frameon=False, **below)
    panels[0].set_ylabel("Accuracy in the reference UV frames (%)")
    figure.suptitle("Figure 1. Accuracy by channel. The band is the proposed set's 95 % interval")
    return figure


def table_picture(table: Table, note: str) -> Figure:
    """Set a table's text under its title, with rules around the header and above a note."""
    widths = [_CHARACTER_IN * (max(map(len, cells)) + 3) for cells in zip(*table.text, strict=True)]
    width, rows = sum(widths) + 0.3, len(table.text)
    figure = Figure((width, _ROW_IN * (rows + 3)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.15, width - 0.15), ylim=(rows + 1.1, -1.9))
    axes.axis("off")
    axes.text(0, -1.1, table.title, va="center", fontsize=11, weight="bold")
    for row, cells in enumerate(table.text):
        for left, cell in zip(accumulate(widths, initial=0.0), cells, strict=False):
            axes.text(left, row, cell, va="center", fontsize=10, parse_math=False)
    axes.hlines([-0.5, 0.5, rows - 0.5], 0, width - 0.3, color="black", linewidth=0.8)
    axes.text(0, rows + 0.2, note, va="center", fontsize=8)
    return figure
